import uuid

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from hospital import DRUGS, hospital, write_site

import fedgen
from fedgen.config.compose import compose
from fedgen.config.urls import as_path, shown, with_password
from fedgen.databases.connection import Database
from fedgen.databases.definition import Definition, Field, ForeignKey
from fedgen.databases.reading import read_database
from fedgen.databases.writing import write_database
from fedgen.errors import FedgenError

pytestmark = pytest.mark.slow
pytest.importorskip("duckdb_engine")
# No name says what a key refers to, and one needs quotes.
TABLES = """
CREATE TABLE "drug list" (code VARCHAR(4) PRIMARY KEY, label TEXT, price SMALLINT);
CREATE TABLE patients (id INTEGER PRIMARY KEY, age SMALLINT NOT NULL, sex CHAR(1) NOT NULL,
    token UUID UNIQUE, insured BOOLEAN, initials VARCHAR(8));
CREATE TABLE stays (id BIGINT PRIMARY KEY, whose INTEGER NOT NULL REFERENCES patients (id),
    admitted DATE NOT NULL, "weight; %(kg)s :""x" NUMERIC(5, 1), diagnosis VARCHAR(9),
    follows BIGINT REFERENCES stays (id));
CREATE TABLE doses (stay BIGINT NOT NULL REFERENCES stays (id), line SMALLINT NOT NULL,
    given TIMESTAMP, what VARCHAR(4) REFERENCES "drug list" (code), PRIMARY KEY (stay, line));
CREATE TABLE unused (id INTEGER PRIMARY KEY);
CREATE TABLE version (name TEXT)
"""
QUICK = ["generator.rounds=2", "data.find_rules=false"]


def created(place):
    with Database.at(as_path(place)).opened(writable=True) as connection:
        for statement in TABLES.split(";\n"):
            connection.execute(sa.text(statement.replace(":", r"\:")))
    return place


def filled(place, seed):
    rng, tables = np.random.default_rng(seed), hospital(60, seed)
    patients = tables["patients"].rename(columns={"patient_id": "id"})
    patients["token"] = [str(uuid.UUID(bytes=rng.bytes(16))) for _ in patients.index]
    patients["insured"] = rng.random(len(patients)) < 0.5
    patients["initials"] = [f"x{rng.bytes(3).hex()}" for _ in patients.index]
    old = tables["stays"].sort_values("stay_id")
    stays = pd.DataFrame({"id": old.stay_id, "whose": old.patient_id, "admitted": old.admitted})
    stays['weight; %(kg)s :"x'] = old.weight
    stays["diagnosis"] = rng.choice(["428.1", "250", "401.9", "V89.03"], len(old))
    stays["follows"] = old.groupby("patient_id").stay_id.shift().astype("Int64")
    old = tables["doses"].sort_values("given")
    doses = pd.DataFrame({"stay": old.stay_id, "line": old.groupby("stay_id").cumcount() + 1})
    doses = doses.assign(given=old.given + pd.Timedelta(hours=8), what=old.drug_code)
    frames = {"patients": patients, "stays": stays, "doses": doses}
    frames |= {"drug list": DRUGS.rename(columns={"drug_code": "code"})}
    frames |= {"version": pd.DataFrame({"name": ["one"]})}
    write_database(as_path(created(place)), dict.fromkeys(frames, Definition()), [frames])
    return place


@pytest.fixture(scope="module")
def sites(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    places = postgres("north"), folder / "south.sqlite", folder / "east.duckdb"
    return [filled(place, seed) for seed, place in enumerate(places, start=1)]


@pytest.fixture(scope="module")
def run(sites, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    before = [site.read_bytes() for site in sites[1:]]
    fedgen.fit(sites, f"output_dir={folder}", "evaluation.generator=false", *QUICK)
    assert before == [site.read_bytes() for site in sites[1:]]
    return folder


def outline(definition):
    required = {name: field.is_required for name, field in definition.fields.items()}
    return required, definition.primary_key, definition.unique, {*definition.foreign_keys}


@pytest.mark.parametrize("target", ["new", "prepared", "out.sqlite", "out.duckdb"])
def test_samples_load_under_the_sites_constraints(target, run, sites, postgres, cli, tmp_path):
    place = tmp_path / target if "." in target else postgres(target)
    if target == "prepared":
        created(place)
    code, said = cli("sample", run, "-n", 80, "--seed", 1, "-o", place)
    assert code == 0 and "cret" not in said, said
    (frames, found), real = read_database(as_path(place)), read_database(as_path(sites[0]))
    assert {n: outline(d) for n, d in found.items()} == {
        name: outline(definition) for name, definition in real.definitions.items()
    }
    assert found["stays"].fields["admitted"].type == "date"
    assert len(frames["patients"]) == 80 and frames["patients"].insured.nunique() == 2
    assert not frames["patients"].id.isin(real.frames["patients"].id).any()
    assert frames["stays"].follows.dropna().isin(frames["stays"].id).all()
    assert frames["stays"].follows.count() == frames["stays"].whose.duplicated().sum()
    assert set(frames["stays"].diagnosis) == {"428.1", "250", "401.9", "V89.03"}
    assert frames["doses"].stay.isin(frames["stays"].id).all()
    assert frames["doses"].what.isin(frames["drug list"].code).all()
    assert "holds rows" in cli("sample", run, "-n", 5, "-o", place)[1]
    assert len(read_database(as_path(place)).frames["patients"]) == 80


def test_a_url_as_data_path_is_read_and_its_password_is_in_no_file(sites, cli, tmp_path, caplog):
    job = ["data=tables", f"data.path={sites[0]}", "partition.num_clients=2", "runtime=local"]
    code, said = cli("run", *job, *QUICK, f"output_dir={tmp_path}")
    assert code == 0, said
    assert "postgresql://me@/north" in (tmp_path / "config.yaml").read_text()
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"cret" in text for text in (*written, said.encode(), caplog.text.encode()))


def test_schema_begins_with_a_short_view(sites, cli):
    code, said = cli("schema", sites[1].parent, "data.find_rules=false", "--short")
    assert code == 0 and "Rows of stays belong to patients by whose" in said
    assert "placeholders: patients.initials" not in said and len(said.splitlines()) < 30


def test_a_site_is_opened_read_only(sites):
    for site in sites:
        with (
            pytest.raises(FedgenError, match=r"(?i)read.?only"),
            Database.at(as_path(site)).opened() as connection,
        ):
            connection.exec_driver_sql("DELETE FROM version")


def test_a_wrong_password_and_a_missing_file_are_named(postgres, cli, tmp_path):
    code, said = cli("schema", postgres("locked").replace("word", "ive"))
    assert code == 1 and "authentication failed" in " ".join(said.split()) and "cret" not in said
    assert "There is no file" in cli("schema", tmp_path / "none.sqlite")[1]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("target", ["failed", "a.sqlite", "a.duckdb"])
def test_a_write_that_fails_leaves_nothing(target, postgres, tmp_path):
    place = as_path(created(tmp_path / target if "." in target else postgres(target)))
    definition = Definition(fields={"id": Field(type="integer")}, primary_key=("id",))
    with pytest.raises(FedgenError, match="Cannot write to"):
        write_database(place, {"t": definition}, [{"t": pd.DataFrame({"id": [1]})}] * 2)
    with Database.at(place).opened() as connection:
        assert "t" not in sa.inspect(connection).get_table_names()


@pytest.mark.parametrize("target", ["both_ways", "out.sqlite", "out.duckdb"])
def test_rows_may_name_each_other_and_any_word_is_a_name(target, postgres, tmp_path):
    place = as_path(tmp_path / target if "." in target else postgres(target))
    frame = pd.DataFrame(
        {"at": [1, 2, 3], "last": [None, 1, 2], "next": [2, 3, None]}, dtype="Int64"
    )
    links = [ForeignKey(columns=[c], parent="by", parent_columns=["at"]) for c in ("last", "next")]
    fields = dict.fromkeys(frame, Field(type="integer"))
    definition = Definition(fields=fields, primary_key=["at"], foreign_keys=links)
    write_database(place, {"by": definition}, [{"by": frame}])
    assert read_database(place).frames["by"].equals(frame)


def test_files_go_to_a_database_with_their_marks_codes_and_own_keys(cli, tmp_path):
    tables = hospital(60, 1)
    ages = tables["patients"].age
    tables["patients"] = tables["patients"].assign(age=ages.astype(str).mask(ages > 75, "> 75"))
    tables["doses"] = tables["doses"].assign(dose_id=range(len(tables["doses"])))
    for name in ("doses", "drugs"):
        tables[name] = tables[name].assign(drug_code=tables[name].drug_code.str[1])
    site, run, out = write_site(tmp_path / "site", tables), tmp_path / "run", tmp_path / "o.duckdb"
    fedgen.fit([site], f"output_dir={run}", "evaluation.generator=false", *QUICK)
    for place in (out, tmp_path / "folder"):
        assert cli("sample", run, "-n", 50, "--seed", 0, "-o", place)[0] == 0
    frames, found = read_database(out)
    assert "> 75" in {*frames["patients"].age}
    assert found["doses"].primary_key == ("dose_id",)
    assert found["doses"].fields["drug_code"].type == "bigint"


def test_one_table_goes_to_a_database_and_comes_back_as_a_site(cli, tmp_path):
    model, database = tmp_path / "model.safetensors", tmp_path / "rows.db"
    fedgen.fit([hospital(60, 1)["patients"]], *QUICK).save(model)
    assert cli("sample", model, "-n", 70, "-o", database)[0] == 0
    rows = fedgen.fit([database], *QUICK).sample(5)
    assert list(rows) == ["patient_id", "age", "sex"] and rows.patient_id.dtype == "int64"


@pytest.mark.parametrize(
    ("given", "public"),
    [
        ("postgresql://me:a@b:c,d@127.0.0.1:1/x", "postgresql://me@127.0.0.1:1/x"),
        ("postgresql://me@/x?password=a&host=/none", "postgresql://me@/x?host=/none"),
    ],
)
def test_a_password_leaves_the_settings_and_is_found_again(given, public):
    path = compose(["data=tables", f"data.path={given}"]).data.path
    url = sa.make_url(with_password(shown(path)))
    assert shown(path) == public and (url.password or url.query["password"]) in ("a", "a@b:c,d")
    with pytest.raises(FedgenError) as error:
        compose([given])
    assert "a@b" not in str(error.value) and "password=a" not in str(error.value)


def test_a_key_of_several_columns_can_be_typed():
    keys = compose(["data=tables", 'data.keys={"a.(x, y)": "b.(x, y)", a.z: null}']).data.keys
    assert keys == {"a.(x, y)": "b.(x, y)", "a.z": None}
