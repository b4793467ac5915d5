"""A row agrees with its ancestors, with the tables beside it, and with its own children."""

import numpy as np
import pandas as pd
import pytest
import torch
from histories import CONCEPTS, histories
from hypothesis import given, settings
from hypothesis import strategies as st

import fedgen
from fedgen.related.codes.history import CodeSets, unpacked
from fedgen.related.declared_rules import place_rules
from fedgen.related.scores.scoring import read_like
from fedgen.related.summary import Summary
from fedgen.tables.columns import CategoryColumn

REAL = histories(300, 1)


@pytest.fixture(scope="module")
def model():
    return fedgen.fit([REAL], "generator.rounds=20", "evaluation.generator=false")


@pytest.fixture(scope="module")
def samples(model):
    return model.sample(600, seed=0)


def test_nobody_visits_after_their_death(samples):
    last = samples["visits"].groupby("patient_id").seen.max()
    deaths = samples["deaths"]
    assert len(deaths) > 100 and (deaths.died >= deaths.patient_id.map(last)).all()


def test_a_parents_category_fixes_its_childs(samples):
    both = samples["scores"].merge(samples["patients"])
    assert ((both.status == "dead") == (both.mortality == "EXPIRED")).all()


def test_a_total_is_the_sum_of_its_children(samples, model):
    patients, sums = samples["patients"], samples["visits"].groupby("patient_id").cost.sum()
    assert patients.billed.tolist() == pytest.approx(patients.patient_id.map(sums).tolist())
    rich = model.sample(20, where={"billed": slice(300, None)}, seed=0)["patients"]
    assert len(rich) == 20 and rich.billed.min() >= 300


def test_a_person_keeps_to_the_codes_that_they_have_had(samples):
    doses = samples["doses"].merge(samples["visits"])
    # Drawn afresh in each visit, a person would have about five.
    assert doses.groupby("patient_id").drug.nunique().mean() < 2.6
    assert doses.milligrams.corr(doses.drug.str[-2:].astype(int)) > 0.9


def test_a_vocabulary_lists_the_codes_that_people_have_and_no_others(samples):
    pd.testing.assert_frame_equal(samples["concept"][:-1], CONCEPTS[:6])
    assert samples["visits"].source_concept_id.isin(CONCEPTS.concept_id).all()


def test_a_code_that_the_vocabulary_lacks_gets_an_entry_without_gaps(samples):
    assert samples["concept"].iloc[-1].tolist() == [9999, "unlisted", "1970-01-01"]


@pytest.mark.parametrize(
    ("text", "table", "rule"),
    [
        ("billed = sum(visits.cost)", "patients", "billed = `sum(visits.cost)`"),
        ("billed >= count(visits)", "patients", "`count(visits)` <= billed"),
        ("status = any(scores.risk)", "patients", "`any(scores.risk)` -> status"),
        ("visits.seen <= deaths.died", "deaths", "`max(visits.seen)` <= died"),
        ("patients.status -> mortality", "scores", "patients.status -> mortality"),
    ],
)
def test_a_declared_rule_finds_its_table(model, text, table, rule):
    _, rules = place_rules(model.module.schema.layout, [text])
    assert rule in map(str, rules[table])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("billed = sum(visits.seen)", "cannot take the kind date"),
        ("billed = sum(visits.price)", "names no column"),
        ("visits.cost = doses.drug + deaths.died", "No table has all"),
    ],
)
def test_a_rule_that_no_row_can_keep_is_refused(model, text, message):
    with pytest.raises(fedgen.FedgenError, match=message):
        place_rules(model.module.schema.layout, [text])


def test_the_verdict_names_each_planted_fault():
    other, rng = histories(300, 2), np.random.default_rng(0)
    assert fedgen.evaluate(REAL, other).metrics["verdict.fidelity"] == "pass"
    patients, scores, deaths = other["patients"], other["scores"], other["deaths"]
    revived = scores.mortality.mask(rng.random(len(scores)) < 0.25, "ALIVE")
    planted = {
        "patients": patients.assign(billed=(patients.billed * rng.normal(1, 0.02, 300)).round(2)),
        "scores": scores.assign(mortality=revived),
        "deaths": deaths.assign(died=deaths.died - pd.Timedelta(days=150)),
    }
    metrics = fedgen.evaluate(REAL, other | planted).metrics
    assert metrics["verdict.fidelity"] == "fail"
    for words in ("'billed' equals", "is 'dead', 'mortality' is 'ALIVE'", "'max(visits.seen)'"):
        assert words in metrics["verdict.fidelity.reason"]


def test_series_that_are_shuffled_within_each_person_fail():
    def series(seed):
        steps = np.random.default_rng(seed).normal(size=(100, 20))
        levels = pd.DataFrame(steps).T.ewm(alpha=0.25).mean().T.to_numpy().ravel().round(2)
        return pd.DataFrame({"who": np.arange(100).repeat(20), "load": levels})

    real, other, mix = series(0), series(1), np.random.default_rng(0).permutation
    shuffled = other.assign(load=other.groupby("who").load.transform(mix))
    good, bad = (fedgen.evaluate(real, rows, person="who").metrics for rows in (other, shuffled))
    assert (good["verdict.fidelity"], bad["verdict.fidelity"]) == ("pass", "fail")
    assert "From one row to the next, 'load'" in bad["verdict.fidelity.reason"]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 69)), max_size=40))
def test_a_set_holds_exactly_the_earlier_codes_of_its_group(rows):
    rows.sort(key=lambda row: row[0])
    column = CategoryColumn(name="", values=tuple(map(str, range(68))), counts=(1,) * 70)
    groups, codes = np.array(rows, np.int64).reshape(-1, 2).T
    bits = unpacked(CodeSets(column).before(torch.tensor(codes), groups))
    for place, (group, _) in enumerate(rows):
        earlier = {code for other, code in rows[:place] if other == group}
        assert set(bits[place].nonzero()[:, 0].tolist()) == earlier


def test_a_sites_sums_do_not_tell_of_the_one_person_in_a_category(model):
    def sums(cost):
        tables = histories(40, 3)
        only = tables["patients"].patient_id[0]
        tables["patients"]["status"] = ["dead", *["alive"] * 39]
        tables["visits"].loc[tables["visits"].patient_id == only, "cost"] = cost
        summary = Summary(schema, read_like(schema.layout, tables, None))
        dead = 1 + summary.feature_names("patients").index("status")
        return summary.moments(5, are_seen=True)["ancestor:visits"][0, :, dead]

    schema = model.module.schema
    assert torch.equal(sums(20.0), sums(150.0))
