"""What holds for every query, as whole runs ask it. A new query must be asked here too."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from hospital import hospital, visits
from patients import SHORT
from real_sites import RealSites
from sklearn.datasets import load_digits

import fedgen
from fedgen.data.identity import people_of
from fedgen.data.split import SiteRows
from fedgen.protocol.guards import ByValue, NamedValues, Noised, OnlyInTotal, guards_of
from fedgen.registry import QUERIES
from fedgen.site.policy import ReleasePolicy

# Four people at each site have these, one fewer than `min_count`.
RARE_TEXT, RARE_NUMBER, RARE_PEOPLE = "kuru", 987_653, 4
PLAIN, PRIVATE = ["aggregation=plain"], ["privacy=dp", "privacy.epsilon=8", "privacy.max_rows=4"]
PEOPLE = ["data.person=patient_id"]


def with_rare_people(frame, key):
    rng = np.random.default_rng(len(frame))
    person = pd.factorize(frame[key])[0]
    is_rare = person < RARE_PEOPLE
    return frame.assign(
        disease=np.where(is_rare, RARE_TEXT, rng.choice(["flu", "gout"], person.max() + 1)[person]),
        income=np.where(is_rare, RARE_NUMBER, rng.integers(900, 4000, person.max() + 1)[person]),
    )


def flat(seed):
    rng = np.random.default_rng(seed)
    frame = with_rare_people(visits(150, seed), "patient_id")
    grades = pd.Categorical(rng.choice(["low", "high"], len(frame)), ["low", "high"], ordered=True)
    products = [f"P{number:03}" for number in rng.integers(0, 60, len(frame))]
    return frame.assign(grade=grades, product_id=products)


def related(seed):
    tables = hospital(150, seed)
    return tables | {"patients": with_rare_people(tables["patients"], "patient_id")}


def images(seed):
    digits = load_digits()
    return (digits.images[seed::3] * 15).astype(np.uint8), digits.target[seed::3] % 2


ANALYSES = ["linear: weight ~ age + sex", "describe: age + disease ~ sex"]
QUICK_CLASSIFIER = ["downstream.rounds=1", "downstream.synthetic_size=100"]
EVERY_JOB = ["evaluation.samples=100", "evaluation.accept_disclosure=true"]
JOBS = [
    (flat, [*PLAIN, *SHORT, "data.target=grade", *QUICK_CLASSIFIER]),
    (related, [*PLAIN, *SHORT]),
    (images, [*PLAIN, "generator.rounds=2", "generator.local_epochs=1", *QUICK_CLASSIFIER]),
    (flat, PRIVATE),
    (flat, [*PRIVATE, *PEOPLE]),
    (related, PRIVATE),
    (images, PRIVATE),
]
# Work that asks no site, and that decides no question's kind, is left out or cut short.
SKIPPED = [
    "coordinator.pipeline.write_report",
    "images.scores.scoring.train",
    "related.calibration.match_numbers_of_children",
    "related.private.model.RelatedMarginals.fit",
    "tables.agree.alone.train",
    "tables.generators.marginals.Marginals._fit_head",
    "tables.site_files._rehearse",
]
SAMPLE_SIZES = [
    "coordinator.dead_columns._ROWS_DRAWN",
    "related.private.scoring.SAMPLES",
    "tables.generators.marginals.SYNTHETIC_ROWS",
    "tables.report.scoring.SAMPLES",
]


def check_nothing_rare_leaves(query, site, reply):
    payload, min_count = reply.to_payload(), site.policy.min_count
    unguarded = cache(lambda: query.answer(site))
    text = json.dumps(payload.fields)
    assert RARE_TEXT not in text and str(RARE_NUMBER) not in text
    assert not any((tensor == RARE_NUMBER).any() for tensor in payload.tensors.values())
    for field, guard in guards_of(type(reply)).items():
        assert not isinstance(guard, OnlyInTotal)
        if isinstance(guard, ByValue):
            people = unguarded().people_behind(field)
            for name, cells in getattr(reply, field).items():
                assert not (cells * (people[name] < min_count)).any()
        if isinstance(guard, NamedValues):
            columns = getattr(reply, field).values()
            assert all(people >= min_count for c in columns for _, people in c.frequent)


def check_one_person_stays_within_the_bound(query, site):
    fields = [n for n, guard in guards_of(query.reply_type()).items() if isinstance(guard, Noised)]
    if not fields:
        return
    rows, charge = site.rows, site.policy.noise.charge
    site.policy.noise.charge = lambda release: None  # A handler may charge thresholds itself.
    whole, people = query.answer(site), people_of(rows.train)
    assert len(set(people)) == len(people)
    for person in np.random.default_rng(0).choice(people, 3):
        others = SiteRows(rows.train.take(np.flatnonzero(people != person)), rows.holdout)
        without = query.answer(replace(site, cache={"rows": others}))
        moves = [
            (sums - getattr(without, field)[name]).flatten().double()
            for field in fields
            for name, sums in getattr(whole, field).items()
        ]
        assert torch.cat([torch.zeros(1), *moves]).norm() <= 1 + 1e-5
    site.policy.noise.charge = charge


@pytest.mark.parametrize("name", QUERIES.built_in)
def test_every_field_of_a_reply_has_a_guard(name):
    reply_type = QUERIES.find(name).reply_type()
    assert guards_of(reply_type).keys() == reply_type.model_fields.keys()


@pytest.fixture
def less_work(monkeypatch):
    for name in SKIPPED:
        monkeypatch.setattr(f"fedgen.{name}", lambda *arguments: None)
    for name in SAMPLE_SIZES:
        monkeypatch.setattr(f"fedgen.{name}", 200)


@pytest.mark.slow
@pytest.mark.usefixtures("less_work")
def test_no_reply_tells_of_a_few_people(monkeypatch, tmp_path):
    asked, faults, release = set(), [], ReleasePolicy.release

    def checked(policy, query, site):
        reply = release(policy, query, site)
        if policy.min_count == 1:  # A site asks itself, to train on its rows alone.
            return reply
        asked.add(query.name())
        try:  # A run would go on without a site that raises.
            if policy.settings.is_private:
                check_one_person_stays_within_the_bound(query, site)
            elif not policy.is_secure:
                check_nothing_rare_leaves(query, site, reply)
        except Exception as error:
            faults.append((query.name(), error))
        return reply

    monkeypatch.setattr(ReleasePolicy, "release", checked)
    for number, (make, job) in enumerate(JOBS):
        folder = f"output_dir={tmp_path / str(number)}"
        fedgen.run(*job, *EVERY_JOB, folder, sites=[*map(make, range(3))])
    for text in ANALYSES:
        fedgen.analyze([*map(flat, range(3))], text, *PLAIN, *PEOPLE)
    fedgen.analyze([*map(related, range(3))], "survival: age, sex == M ~ 1", *PLAIN)
    real = RealSites(tmp_path, dict.fromkeys(["east", "north", "south"], 600))
    real.run("evaluation.generator=true", *EVERY_JOB)
    assert not faults
    assert asked == set(QUERIES.built_in)
