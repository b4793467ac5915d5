import numpy as np
import pandas as pd
import pytest
from hospital import hospital, write_site
from hypothesis import given
from hypothesis import strategies as st

from fedgen.api.sites import staged
from fedgen.config.settings import DataSettings
from fedgen.errors import FedgenError
from fedgen.related.aggregates import aggregated
from fedgen.related.keys import parent_rows
from fedgen.related.layout import LACKING, MAX_CHILDREN, Aggregate
from fedgen.related.sources.tables import read_people
from fedgen.tables.read.dictionary import Dictionary

TABLES = hospital(40, 1)


def people_of(tables, keys=None, person=None):
    data = DataSettings(name="tables", modality="related", keys=keys, person=person)
    return read_people(tables, data, Dictionary())


def test_keys_are_found_from_names_and_uniqueness():
    layout = people_of(TABLES).layout
    assert layout.tree == ["patients", "stays", "doses"]
    assert [
        [str(link) for link in of_one_sort]
        for of_one_sort in (layout.links, layout.repeated, layout.lookups)
    ] == [
        ["stays.patient_id: patients.patient_id", "doses.stay_id: stays.stay_id"],
        ["doses.patient_id: patients.patient_id"],
        ["doses.drug_code: drugs.drug_code"],
    ]


def test_a_table_above_the_people_is_a_lookup_unless_it_is_named_the_person():
    wards = pd.DataFrame({"ward_id": range(4), "floor": [1, 1, 2, 2]})
    tables = TABLES | {
        "wards": wards,
        "patients": TABLES["patients"].assign(ward_id=[*range(4)] * 10),
    }
    assert people_of(tables).layout.top == "patients"
    assert people_of(tables, person="ward_id").layout.tree[:2] == ["wards", "patients"]


def test_a_declared_key_joins_columns_with_other_names():
    tables = {
        "a": pd.DataFrame({"id": [1, 2], "x": 0}),
        "b": pd.DataFrame({"owner": [2, 2], "id": [1, 2]}),
    }
    with pytest.raises(FedgenError, match="No key joins"):
        people_of(tables)
    assert people_of(tables, {"b.owner": "a.id"}).owners["b"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("changes", "keys", "message"),
    [
        (
            {"stays": pd.concat([TABLES["stays"], TABLES["stays"][:2]])},
            None,
            "stay_id is a key, but 2",
        ),
        (
            {"patients": TABLES["patients"].assign(first=0)},
            {"patients.first": "stays.stay_id"},
            "circle",
        ),
        (
            {
                "patients": pd.concat([TABLES["patients"], TABLES["patients"][:1]]),
                "plans": TABLES["patients"][["patient_id"]][:25].assign(plan="basic"),
            },
            None,
            "patients.patient_id is a key, but 1",
        ),
        ({"notes": pd.DataFrame({"text": ["a"]})}, None, "No key joins notes"),
        ({}, {"stay.patient_id": "patients.patient_id"}, "is not TABLE.COLUMN"),
    ],
)
def test_keys_that_make_no_tree_are_refused_with_the_cause(changes, keys, message):
    with pytest.raises(FedgenError, match=message):
        people_of(TABLES | changes, keys)


def test_keys_match_though_one_table_lost_its_leading_zeros_or_has_floats():
    patients, stays = TABLES["patients"], TABLES["stays"]
    changed = {
        "patients": patients.assign(patient_id=patients.patient_id.map("{:09d}".format)),
        "stays": stays.astype({"patient_id": float}),
    }
    people = people_of(TABLES | changed)
    assert set(people.joined(people.layout).strays.values()) == {(0, 0, 0)}


def test_keys_that_differ_only_in_their_zeros_stay_apart():
    tables = {
        "people": pd.DataFrame({"person_id": ["07", "7", "8"]}),
        "events": pd.DataFrame({"person_id": ["7", "7", "07", "08"], "x": 0}),
    }
    people = people_of(tables)
    assert parent_rows(people.tables, people.layout.links[0]).tolist() == [1, 1, 0, -1]


def test_a_copied_date_of_birth_and_a_row_counter_are_no_keys_but_a_second_id_is():
    def with_copies(frame):
        born = pd.Timestamp("1950-01-01") + pd.to_timedelta(frame.patient_id % 1000, "D")
        return frame.assign(dob=born, mrn=frame.patient_id + 7, row_id=range(len(frame)))

    layout = people_of({name: with_copies(TABLES[name]) for name in ("patients", "stays")}).layout
    assert layout.keys("stays") == {"patient_id", "mrn"}


@pytest.mark.parametrize("person", [None, "patient_id", "stay_id"])
def test_a_top_table_whose_people_repeat_counts_them_once(person):
    people = people_of({name: TABLES[name] for name in ("stays", "doses")}, person=person)
    assert people.layout.top == "stays"
    assert len(set(people.people)) == TABLES["stays"]["patient_id"].nunique()


@pytest.mark.parametrize(("name", "is_known"), [("patients", True), ("patient_visits", False)])
def test_the_id_of_a_table_of_patients_is_the_person(name, is_known):
    tables = {
        name: pd.DataFrame({"id": [1, 2], "x": 0}),
        "notes": pd.DataFrame({"owner": [2, 2], "y": 0}),
    }
    assert people_of(tables, {"notes.owner": f"{name}.id"}).identity.is_known == is_known


def with_events(keys, people=(1, 2)):
    tables = {
        "people": pd.DataFrame({"person_id": people}),
        "events": pd.DataFrame({"person_id": keys, "x": 0}),
    }
    found = people_of(tables)
    return found.joined(found.layout)


def test_a_long_history_stays_whole_up_to_the_limit_and_is_refused_past_it():
    assert np.bincount(with_events([1] * 5_000 + [2]).people["events"]).tolist() == [5_000, 1]
    with pytest.raises(FedgenError, match="More than 50,000 rows of the table events"):
        with_events([1] * (MAX_CHILDREN + 1))


def test_the_rows_of_a_deleted_person_still_count_as_one_persons():
    joined = with_events([*range(20)] + [99] * 8, range(20))
    assert joined.strays["events"] == (8, 8, 0)
    assert np.bincount(joined.people["events"]).max() == 9


def test_two_lists_that_are_numbered_from_one_are_not_each_others_parent():
    stays = TABLES["stays"][["stay_id"]]
    lists = {
        name: pd.concat([stays.assign(seq_num=n + 1, x=0) for n in range(length)])
        for name, length in (("diagnoses", 4), ("procedures", 2))
    }
    layout = people_of(TABLES | lists).layout
    assert layout.link_of("procedures").parent == "stays"
    assert {unique.table for unique in layout.unique if unique.is_counter} == lists.keys()


def test_a_key_of_several_columns_can_be_declared():
    tables = {
        "patients": pd.DataFrame({"patient": [1, 2]}),
        "visits": pd.DataFrame({"patient": [1, 1, 2], "n": [1, 2, 1]}),
        "tests": pd.DataFrame({"patient": [2, 1, 1], "at": [1, 2, 2], "x": 0}),
    }
    people = people_of(tables, {"tests.(patient, at)": "visits.(patient, n)"})
    assert people.joined(people.layout).places["tests"].parents.tolist() == [1, 1, 2]
    with pytest.raises(FedgenError, match="same number of columns"):
        people_of(tables, {"tests.(patient, at)": "visits.n"})


PEOPLE = people_of(TABLES)


@given(st.lists(st.integers(0, 39), unique=True))
def test_people_are_taken_with_all_their_rows(chosen):
    taken = PEOPLE.take(np.array(chosen, int))
    ids = TABLES["patients"].patient_id[chosen]
    joined = taken.joined(PEOPLE.layout)
    for name in ("stays", "doses"):
        assert len(joined.data_table(name)) == TABLES[name].patient_id.isin(ids).sum()
        assert joined.strays[name] == (0, 0, 0)


@pytest.mark.parametrize(
    ("name", "key", "is_listed"),
    [("doctors", "id", False), ("crew", "physician_id", False), ("wards", "id", True)],
)
def test_people_whom_many_columns_name_are_no_vocabulary(name, key, is_listed):
    stays = TABLES["stays"].assign(first=1, second=2, third=1)
    tables = TABLES | {"stays": stays, name: pd.DataFrame({key: [1, 2], "title": ["a", "b"]})}
    keys = {f"stays.{column}": f"{name}.{key}" for column in ("first", "second", "third")}
    assert (name in people_of(tables, keys).layout.vocabularies) == is_listed
    tables[name], tables["nurses"] = tables[name].assign(head=7), pd.DataFrame({"id": [7]})
    assert not people_of(tables, keys | {f"{name}.head": "nurses.id"}).layout.vocabularies


def test_a_row_without_a_parent_is_in_no_total():
    lines = pd.DataFrame({"amount": [1.0, 20, 300], LACKING: ["0", "1", "0"]})
    total = Aggregate(function="sum", table="lines", column="amount")
    assert aggregated(total, lines, np.array([0, 0, 1]), 2).tolist() == [1, 300]


def test_a_folder_of_related_tables_can_be_a_site_in_python(tmp_path):
    parts = dict.fromkeys("ab", TABLES["stays"])
    for name, tables in {"tables": TABLES, "table": parts}.items():
        with staged([write_site(tmp_path / name, tables)]) as overrides:
            assert f"data={name}" in overrides
