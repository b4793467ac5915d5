"""A site's dictionary, from its file to the samples."""

import numpy as np
import pandas as pd
import pytest
from hospital import hospital, write_site
from patients import SHORT, patient_visits, write_sites
from real_sites import RealSites

import fedgen
from fedgen.config.settings import DataSettings
from fedgen.data.source import source_of
from fedgen.errors import FedgenError
from fedgen.tables.kinds import CATEGORY, NUMBER, Spelling
from fedgen.tables.read import cell_by_cell
from fedgen.tables.read.dictionary import read_dictionary

FILE = (
    "nr,months,gender,Weight (lb),extra\n1,600,1,154,a\n1,606,1,176,b\n2,240,2,,c\n3,1500,9,220,d\n"
)
DICTIONARY = """
person: nr
unlisted: drop
columns:
  age: {from: months / 12, max: 110}
  sex: {from: gender, codes: {1: M, 2: F, 9: null}}
  weight: {from: "`Weight (lb)` / 2.2"}
"""
KINDS = {"age": NUMBER, "sex": CATEGORY, "weight": NUMBER}


def site(tmp_path, dictionary, *, is_private=False, **data):
    (path := tmp_path / "north.csv").write_text(FILE)
    (tmp_path / "north.site.yaml").write_text(dictionary)
    source = source_of(DataSettings(name="table", modality="tables", path=path, **data))
    return source.load_each_row() if is_private else source.load_train()


@pytest.mark.parametrize("is_private", [False, True])
def test_names_codes_and_units_are_translated(tmp_path, is_private):
    table = site(tmp_path, DICTIONARY, is_private=is_private)
    assert table.people.tolist() == [0, 0, 1, 2]
    assert [name for name, kind in table.kinds.items() if kind != "drop"] == list(KINDS)
    frame = cell_by_cell.read(table, KINDS, Spelling()) if is_private else table.frame
    assert frame["age"].tolist() == [50, 50.5, 20, 110]
    assert frame["sex"].tolist() == ["M", "M", "F", None]
    np.testing.assert_array_equal(frame["weight"], [70, 80, np.nan, 100])


def test_a_run_can_withhold_more_and_never_less(tmp_path):
    asked = {
        "extra": {"kind": "category"},
        "gender": {"kind": "drop"},
        "months": {"kind": "integer"},
    }
    said = "unlisted: drop\ncolumns: {months: id, gender: category}"
    kinds = site(tmp_path, said, columns=asked).kinds
    assert [kinds[name] for name in asked] == ["drop", "drop", "id"]


@pytest.mark.parametrize(
    ("dictionary", "cause"),
    [
        ("persons: nr", "persons: no such setting"),
        ("person: number", "no column 'number'"),
        ("person: nr\none_row_per_person: true", "not both"),
        ("columns: {age: {from: month / 12}}", "no column 'month'. Did you mean 'months'"),
        ("columns: {age: {from: 'open(months)'}}", "cannot compute 'age'"),
        ("columns: {age: {from: extra * 2}}", "cannot be read as a number"),
        ("columns: {pulse: {absent: true, from: nr}}", "absent column has no"),
        ("columns: [nr]", "columns"),
        ("- nr", "north.site.yaml"),
    ],
)
def test_a_mistake_is_named(tmp_path, dictionary, cause):
    with pytest.raises(FedgenError, match=cause):
        site(tmp_path, dictionary)


def test_a_dictionary_that_belongs_to_no_site_is_refused(tmp_path, cli):
    write_sites(tmp_path, [patient_visits(20, 0)])
    (tmp_path / "eats.site.yaml").write_text("person: patient_id")
    code, printed = cli("schema", tmp_path)
    assert code == 1 and "eats.site.yaml is the dictionary of no file" in printed


def test_the_draft_holds_no_value_and_reads_as_no_dictionary_does(tmp_path, cli):
    frame = patient_visits(40, 0).rename(columns={"pulse": "pulse: #1"})
    path = write_sites(tmp_path, [frame]) / "east.csv"
    before = cli("schema", path)
    assert cli("schema", path, "--dictionary")[0] == 0
    draft = tmp_path / "east.site.yaml"
    assert read_dictionary(draft).person == "patient_id" and "asthma" not in draft.read_text()
    assert cli("schema", path) == before
    assert "exists already" in cli("schema", path, "--dictionary")[1]


def ward(seed, rows=500, shift=0):
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 11, rows).round()
    pulse = (30 + age + rng.normal(0, 4, rows)).round()
    sex = rng.choice(["F", "M"], rows)
    return pd.DataFrame(
        {"pulse": pulse, "age": age, "sex": sex, "stay": rng.poisson(5 + shift, rows)}
    )


@pytest.mark.slow
def test_an_absent_column_is_learned_from_the_sites_that_record_it(tmp_path):
    write_sites(
        tmp_path, [ward(0), ward(1), ward(2).drop(columns="pulse"), ward(3).drop(columns="pulse")]
    )
    for name in ("south", "west"):
        (tmp_path / f"{name}.site.yaml").write_text("columns: {pulse: {absent: true}}")
    run = fedgen.run("data=table", f"data.path={tmp_path}", f"output_dir={tmp_path / '_run'}")
    rows = fedgen.load(run.path).sample(4000, seed=0)
    assert list(rows) == list(ward(0)) and rows["pulse"].notna().all()
    assert rows["pulse"].corr(rows["age"]) == pytest.approx(0.94, abs=0.04)
    assert run.metrics["verdict.fidelity"] == "pass"


@pytest.mark.slow
def test_the_site_column_keeps_the_sites_differences(tmp_path):
    sites = RealSites(tmp_path, dict.fromkeys(["east", "north", "south"], 1))
    write_sites(sites.data, [ward(0), ward(1), ward(2, shift=4)])
    files = sorted(sites.data.iterdir())
    model = fedgen.fit(files, "data.site_column=hospital")
    stays = model.sample(6000, seed=0).groupby("hospital")["stay"].mean()
    assert stays.to_dict() == pytest.approx({"site 1": 5, "site 2": 5, "site 3": 9}, abs=0.7)
    for privacy in ("none", "dp"):
        run = sites.run("data.site_column=hospital", f"privacy={privacy}", folder=privacy)
        assert set(fedgen.load(run.path).sample(300)["hospital"]) == set(sites.names)


@pytest.mark.slow
def test_related_tables_have_one_dictionary(tmp_path):
    for seed, name in enumerate(["east", "north", "south"], 1):
        tables = hospital(60, seed)
        if name == "south":
            tables["patients"]["months"] = 12 * tables["patients"].pop("age")
            del tables["stays"]["weight"]
        write_site(tmp_path / name, tables)
    said = "columns: {age: {from: months / 12}, stays.weight: {absent: true}}"
    (tmp_path / "south.site.yaml").write_text(said)
    job = ["data=tables", f"data.path={tmp_path}", "data.site_column=site", *SHORT]
    tables = fedgen.load(fedgen.run(*job, f"output_dir={tmp_path / '_run'}").path).sample(300)
    assert tables["patients"]["age"].max() < 95 and tables["stays"]["weight"].notna().all()
    assert set(tables["patients"]["site"]) == {"east", "north", "south"}


@pytest.mark.slow
@pytest.mark.parametrize("privacy", ["none", "dp"])
def test_a_site_in_months_stops_the_run_until_its_dictionary_converts_them(tmp_path, privacy):
    frames = [ward(0), ward(1), ward(2).assign(age=lambda rows: 12 * rows["age"])]
    files = sorted(write_sites(tmp_path, frames).iterdir())
    with pytest.raises(FedgenError, match=r"At .*south.csv, the column 'age' .* another scale"):
        fedgen.fit(files, f"privacy={privacy}")
    (tmp_path / "south.site.yaml").write_text("columns: {age: {from: age / 12}}")
    assert fedgen.fit(files, f"privacy={privacy}", *SHORT).sample(1000)["age"].max() < 130
