import numpy as np
import pandas as pd
import pytest
import torch
from clinics import SETTINGS, about
from hospital import hospital, visits

from fedgen.config.compose import compose
from fedgen.errors import FedgenError
from fedgen.related.agreement import agree
from fedgen.related.people import People
from fedgen.related.sources.tables import read_people
from fedgen.site.in_process import InProcess
from fedgen.site.policy import ReleasePolicy
from fedgen.tables.read import read_table
from fedgen.tables.read.dictionary import Dictionary


def sites_of(sites, *overrides):
    is_one = isinstance(sites[0], pd.DataFrame)
    job = ["data=table", "data.person=patient_id"] if is_one else ["data=tables"]
    people = {
        f"site {i}": People.of_one_table(read_table(item), "patient_id")
        if is_one
        else read_people(item, SETTINGS.data, Dictionary())
        for i, item in enumerate(sites)
    }
    settings = compose([*job, "data.find_rules=false", *overrides])
    return InProcess(people, ReleasePolicy(settings))


def agreed(sites, *overrides):
    return agree(sites_of(sites, *overrides).federation())


@pytest.mark.parametrize("aggregation", ["plain", "secure"])
def test_nothing_that_one_person_holds_in_many_rows_is_learned(aggregation):
    sites = [visits(60, seed) for seed in (1, 2, 3)]
    rare = (
        sites[0][:1]
        .loc[[0] * 40]
        .assign(outcome="abducted", weight=[777.7] * 20 + [*range(900, 920)])
    )
    asked = sites_of([pd.concat([sites[0], rare]), *sites[1:]], f"aggregation={aggregation}")
    columns = agree(asked.federation()).tables["rows"].by_name
    assert columns["outcome"].values == ("died", "home")
    assert columns["weight"].highs[-1] < 200
    said = " ".join(said.reply.to_payload().fields.__repr__() for said in asked.transcript)
    assert "abducted" not in said and "777.7" not in said


def test_fixed_columns_the_order_and_last_events_are_found():
    sites = [visits(100, seed) for seed in (1, 2)]
    schema = agreed(sites)
    assert schema.layout.data_columns("") == ["age", "sex"]
    assert schema.layout.order == {"rows": "admitted"}
    assert schema.endings["rows"]["outcome"] == (0,)
    outcomes = pd.concat(sites).outcome.value_counts().sort_index()
    assert list(schema.tables["rows"].by_name["outcome"].counts[:2]) == about(outcomes)


def test_the_past_is_the_same_in_training_and_in_sampling():
    schema, people = (
        agreed([hospital(60, 1)]),
        read_people(hospital(60, 1), SETTINGS.data, Dictionary()),
    )
    joined, context = people.joined(schema.layout), schema.contexts["stays"]
    rows, places = schema.own_features(joined)["stays"], joined.places["stays"]
    at_once = context.past_of(rows, places)
    for row in range(len(rows)):
        if not places.before[row]:
            past = context.no_past(1)
        for expected, found in zip(past, at_once, strict=True):
            assert torch.allclose(expected[0], found[row])
        past = context.after(past, rows[[row]])


def test_a_small_site_follows_the_keys_of_the_largest():
    small = hospital(30, 2)
    small["stays"] = small["stays"].drop_duplicates("patient_id")
    small["doses"] = small["doses"][small["doses"].stay_id.isin(small["stays"].stay_id)]
    small["doses"] = small["doses"].drop_duplicates("stay_id")
    assert agreed([small, hospital(60, 1)]).layout.tree == ["patients", "stays", "doses"]


def test_orphans_are_counted_in_a_warning_and_most_rows_as_orphans_stop_the_run(caplog):
    tables = hospital(60, 1)
    tables["doses"] = tables["doses"].astype({"stay_id": float})
    tables["doses"].loc[:2, "stay_id"] = [np.nan, 7, 7]
    tables["doses"].loc[3, "patient_id"] = 7
    agreed([tables])
    assert f"3 of the {len(tables['doses'])} rows of doses are orphans" in caplog.text
    tables["doses"]["stay_id"] += 100
    tables["doses"].loc[0, "stay_id"] = tables["doses"].stay_id[5]
    with pytest.raises(FedgenError, match=r"orphans.*right key"):
        agreed([tables])


def test_a_table_or_column_that_one_site_lacks_is_named():
    whole, other = hospital(30, 1), hospital(30, 2)
    with pytest.raises(FedgenError, match="table drugs is missing at site 1"):
        agreed([whole, {name: other[name] for name in other.keys() - {"drugs"}}])
    with pytest.raises(FedgenError, match="In stays: The column 'weight' is at site 0"):
        agreed([whole, other | {"stays": other["stays"].drop(columns="weight")}])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.order={stays: outcome}", "holds no numbers or dates"),
        ("data.order={patients: age}", "tables that have a parent"),
        ("data.order=admitted", "write data.order={TABLE: COLUMN}"),
        ("data.rules=['stays.weight <= nothing']", "No table has all the columns"),
    ],
)
def test_an_order_or_rule_that_does_not_fit_is_refused(override, message):
    with pytest.raises(FedgenError, match=message):
        agreed([hospital(30, 1)], override)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data=table", "data.order=day"], "Add data.person"),
        (["data=tables", "downstream=mlp"], "No classifier"),
        (["data=tables", "privacy=dp", "evaluation.every=2"], "privacy=dp cannot cover"),
    ],
)
def test_settings_that_people_rule_out(overrides, message):
    with pytest.raises(FedgenError, match=message):
        compose(overrides)


def test_a_dose_is_placed_in_an_interval_that_stays_have_and_stops_after_its_own_start():
    tables, rng = hospital(300, 1), np.random.default_rng(0)
    stays, doses = tables["stays"], tables["doses"]
    stays["triaged"] = (stays.admitted + pd.Timedelta(hours=1)).where(rng.random(len(stays)) < 0.8)
    last = doses.groupby("stay_id").given.transform("max") + pd.Timedelta(days=1)
    doses["stopped"] = last.where(rng.random(len(doses)) > 0.04, doses.given - pd.Timedelta(days=1))
    schema = agreed([tables], "data.find_rules=true").tables["doses"]
    by_kind = {item.kind: item for item in schema.recodings}
    assert (by_kind["within"].start, by_kind["within"].end) == (
        "stays.admitted",
        "stays.discharged",
    )
    assert by_kind["difference"].anchors[0] == "given"


def test_one_small_site_whose_keys_do_not_match_stops_the_run():
    small = hospital(20, 2)
    small["stays"]["patient_id"] += 500
    with pytest.raises(FedgenError, match="Most rows of stays are orphans"):
        agreed([hospital(60, 1), small])


def test_codes_that_the_lookup_lacks_are_counted_in_a_warning(caplog):
    tables = hospital(40, 1)
    agreed([tables | {"drugs": tables["drugs"][:2]}])
    rows = tables["doses"].drug_code.eq("C3").sum()
    assert f"{rows} rows of doses have a drug_code that is not in drugs" in caplog.text


def test_rows_whose_person_is_written_null_are_nobodys(caplog):
    table = visits(60, 1).astype({"patient_id": str})
    table.loc[:19, "patient_id"] = "NULL"
    agreed([table])
    assert f"20 of the {len(table)} rows have no patient_id" in caplog.text


def test_a_rare_event_is_no_fixed_column_but_a_typing_error_is_forgiven(caplog):
    table = visits(600, 1).assign(stroke=0)
    later = table.index[table.duplicated("patient_id")][0]
    table.loc[later, ["stroke", "age"]] = 1, 7
    assert agreed([table]).layout.data_columns("") == ["age", "sex"]
    assert "'age' changes for only 1 people" in caplog.text


@pytest.mark.parametrize(
    "changed",
    [
        lambda rows: rows.assign(admitted=rows.admitted.dt.to_period("Q").dt.start_time),
        lambda rows: rows.assign(admitted=rows.admitted.where(rows.index % 10 > 0)),
        lambda rows: rows.sort_values("admitted").drop(columns=["admitted", "discharged"]),
    ],
    ids=["ties", "empty cells", "the order of the file"],
)
def test_a_death_ends_a_person_where_the_order_is_not_all_known(changed):
    assert agreed([changed(visits(200, 1))]).endings["rows"]["outcome"] == (0,)


def test_no_rule_has_a_cut_that_one_person_placed():
    table = visits(100, 1)[["patient_id", "weight"]]
    table = pd.concat([table, table[:1].loc[[0] * 40].assign(weight=777.7)], ignore_index=True)
    table["size"] = pd.cut(table.weight, [0, 80, 300, 999], right=False, labels=[*"SML"]).astype(
        str
    )
    rules = agreed([table], "data.find_rules=true").tables["rows"].rules.texts
    assert not [rule for rule in rules if "band(weight, 80, " in rule]


def test_a_lookup_column_that_no_rule_ties_to_its_code_is_named(caplog):
    agreed([hospital(40, 1)], "data.rules=['drug_code -> `drugs.label [of drug_code]`']")
    assert "No rule ties drugs.price" in caplog.text
    assert "No rule ties drugs.label" not in caplog.text
