import numpy as np
import pandas as pd
import pytest
from clinic_keys import clinic

import fedgen
from fedgen.config.settings import DataSettings
from fedgen.related import synthesizer
from fedgen.related.joined import Joined
from fedgen.related.lineage import nearest_rows
from fedgen.related.scores.structure import broken_structure, lost_forms
from fedgen.related.sources.tables import read_people, read_tables
from fedgen.tables.read.dictionary import Dictionary

pytestmark = pytest.mark.slow
SITES = [clinic(80, seed) for seed in (1, 2)]
QUICK = [
    "generator.rounds=12",
    "generator.strategy.name=soap",
    "generator.model.depth=2",
    "generator.learning_rate=0.05",
    "generator.model.hidden=16",
    "generator.model.shrinkage=2",
    "data.find_rules=false",
]


@pytest.fixture(scope="module")
def model():
    return fedgen.fit(SITES, *QUICK)


@pytest.fixture(scope="module")
def sample(model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(synthesizer, "_CHUNK_ROWS", 4_000)
        return model.sample(500, seed=1)


def faults(model, tables):
    joined = Joined(read_tables(tables, None), model.module.schema.layout)
    return " ".join(fault.sentence for fault in broken_structure(joined))


def test_keys_are_new_unique_and_of_their_type_across_chunks(model, sample):
    assert not faults(model, sample)
    for table, key in [("patients", "patient_id"), ("visits", "visit_id"), ("bills", "billid")]:
        keys = sample[table][key]
        assert keys.dtype == "int64" and keys.is_unique and keys.between(10**8, 2**31).all()
    assert sample["patients"].token.str.len().eq(36).all() and sample["patients"].token.is_unique


def test_rows_without_a_visit_or_a_patient_stay_and_keep_their_character(sample):
    bills = sample["bills"]
    assert bills.visit_id.isna().mean() == pytest.approx(1 / 3, abs=0.05)
    assert bills.patient_id.isna().mean() == pytest.approx(0.1, abs=0.04)
    assert bills.amount[bills.visit_id.isna()].median() < 20 < bills.amount.median()
    linked = bills.dropna(subset="visit_id")
    assert len(linked.merge(sample["visits"], on=["patient_id", "visit_id"])) == len(linked)


def test_a_key_of_two_columns_and_a_unique_pair_hold(sample):
    findings, notes = sample["findings"], sample["notes"]
    assert (findings.finding_no == findings.groupby("visit_id").cumcount() + 1).all()
    assert not findings.duplicated(["visit_id", "code_id"]).any()
    assert len(findings) / len(sample["visits"]) == pytest.approx(1.5, abs=0.2)
    assert len(notes.merge(findings, on=["visit_id", "finding_no"])) == len(notes) > 0


def test_a_visit_names_the_one_before_and_a_gift_another_patient(sample):
    visits, gifts = sample["visits"], sample["gifts"]
    named = visits.preceding_visit_id.dropna()
    assert named.eq(visits.groupby("patient_id").visit_id.shift()[named.index]).all()
    assert len(named) == visits.patient_id.duplicated().sum()
    assert gifts.to_patient_id.isin(sample["patients"].patient_id).all()
    assert (gifts.patient_id != gifts.to_patient_id).all() and not gifts.duplicated().any()


def test_providers_are_new_and_shared_and_no_ones_own_detail_is_learned(sample):
    providers, visits = sample["providers"], sample["visits"]
    assert visits.provider_id.isin(providers.provider_id).all()
    assert providers.provider_id.min() >= 10**8 and 10 < len(visits) / len(providers) < 25
    assert set(providers.specialty) == {"heart", "lung"} and providers.born.isna().all()
    assert set(providers.ward_code) == set(sample["wards"].ward_code) == {"east", "west"}


@pytest.mark.parametrize(
    ("table", "change", "fault"),
    [
        ("findings", {"code_id": 100}, "repeat a value of findings.(visit_id, code_id)"),
        ("bills", {"billid": 7}, "repeat a value of bills.billid"),
        ("notes", {"finding_no": 9}, "have no parent"),
        ("visits", {"preceding_visit_id": lambda rows: rows.visit_id}, "name themselves"),
        ("visits", {"preceding_visit_id": lambda rows: rows.visit_id.shift(9)}, "another row"),
        ("visits", {"preceding_visit_id": lambda rows: rows.preceding_visit_id[:3]}, "have no"),
        ("gifts", {"to_patient_id": 1}, "gifts.to_patient_id that is not in patients"),
        ("visits", {"provider_id": 1}, "not in providers"),
    ],
)
def test_broken_structure_is_a_fault(model, table, change, fault):
    assert fault in faults(model, SITES[0] | {table: SITES[0][table].assign(**change)})


def test_a_key_of_another_type_is_a_fault(model, sample):
    schema = model.module.schema

    def lost(tables):
        return list(lost_forms(schema, Joined(read_tables(tables, None), schema.layout)))

    bills = sample["bills"].assign(billid="x" + sample["bills"].billid.astype(str))
    assert not lost(sample) and not faults(model, sample)
    assert "bills.billid holds numbers" in lost(sample | {"bills": bills})[0].sentence


def test_the_verdict_fails_on_one_repeated_key():
    real, other = ({name: site[name] for name in ("patients", "visits")} for site in SITES)
    other["visits"] = pd.concat([other["visits"], other["visits"][:1]])
    metrics = fedgen.evaluate(real, other).metrics
    assert metrics["verdict.fidelity"] == "fail"
    assert "repeat a value of visits.visit_id" in metrics["verdict.fidelity.reason"]


def test_a_person_without_a_visit_keeps_their_rows():
    tables = {name: SITES[0][name] for name in ("patients", "visits", "bills")}
    patient = tables["bills"].patient_id.dropna().iloc[0]
    visits, bills = tables["visits"], tables["bills"]
    tables["visits"] = visits[visits.patient_id != patient]
    tables["bills"] = bills.assign(visit_id=bills.visit_id.mask(bills.patient_id.eq(patient)))
    people = read_people(tables, DataSettings(name="tables", modality="related"), Dictionary())
    assert len(people.joined(people.layout).people["bills"]) == len(bills)
    sample = fedgen.fit([tables], "generator.rounds=1", "data.find_rules=false").sample(99, seed=1)
    linked = sample["bills"].dropna(subset="visit_id")
    assert len(linked.merge(sample["visits"], on=["patient_id", "visit_id"])) == len(linked) > 0


def test_the_nearest_row_is_the_latest_that_is_not_after():
    theirs = np.array([1, 0, 0, -1]), np.array([5.0, 20, 10, 0])
    rows = nearest_rows(np.array([0, 0, 0, 1, 2, -1]), np.array([3.0, 10, 25, 1, 1, 1]), *theirs)
    assert rows.tolist() == [2, 2, 1, 0, -1, -1]
