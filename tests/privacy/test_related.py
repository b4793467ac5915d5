"""With related tables, one person with all their rows in all tables is the unit."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
import torch
from hospital import write_site

import fedgen
from fedgen.config.compose import compose
from fedgen.data.source import source_of
from fedgen.data.split import own_rows
from fedgen.databases.reading import read_database
from fedgen.related.context import Context
from fedgen.related.joined import Places
from fedgen.related.private.rows import PersonRows
from fedgen.tables.columns import NumberColumn

JOB = ["privacy=dp", "privacy.epsilon=8", "privacy.max_rows=8"]


def clinic(people, seed):
    """The ill have more visits. A weight hardly changes, and heavy patients get high doses."""
    rng = np.random.default_rng(seed)
    ids, ill = seed * 100_000 + np.arange(people), rng.random(people) < 0.4
    owner = np.arange(people).repeat(np.where(ill, 4, 2))
    weight = (rng.normal(80, 12, people)[owner] + rng.normal(0, 2, len(owner))).round()
    visit_ids = seed * 100_000 + np.arange(len(owner))
    dose = (weight / 10 + rng.normal(0, 0.5, len(owner))).round()
    return {
        "patients": pd.DataFrame({"patient_id": ids, "ill": np.where(ill, "yes", "no")}),
        "visits": pd.DataFrame({"visit_id": visit_ids, "patient_id": ids[owner], "weight": weight}),
        "doses": pd.DataFrame({"dose_id": visit_ids + 7, "visit_id": visit_ids, "dose": dose}),
    }


def opened(path, *overrides):
    settings = compose(["data=tables", f"data.path={path}", *JOB, *overrides])
    return PersonRows.of(own_rows(settings, path), settings.privacy.max_rows)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = f"output_dir={tmp_path_factory.mktemp('private') / 'run'}"
    return fedgen.run(*JOB, "runtime=local", folder, sites=[clinic(2500, seed) for seed in (1, 2)])


def test_samples_keep_the_links_the_children_and_the_row_before(run):
    tables = fedgen.load(run.path).sample(2000, seed=0)
    visits = tables["visits"].merge(tables["patients"])
    doses = tables["doses"].merge(visits)
    assert len(visits) == len(tables["visits"]) and len(doses) == len(tables["doses"])
    assert tables["doses"].dose_id.is_unique and tables["visits"].visit_id.dtype == "int64"
    sizes = visits.groupby(["ill", "patient_id"]).size().groupby("ill").mean()
    assert sizes.tolist() == pytest.approx([2, 4], abs=0.3)
    assert visits.weight.corr(visits.groupby("patient_id").weight.shift()) > 0.85
    assert doses.dose.corr(doses.weight) > 0.7


def test_the_verdict_is_paid_from_the_same_budget(run):
    assert 7.9 < run.metrics["privacy.epsilon_spent"] <= 8
    assert run.metrics["verdict.fidelity"] is not None


def test_one_person_moves_all_tables_sums_by_one_at_most(run, tmp_path):
    tables = clinic(40, 1)
    many = {"visit_id": 900_000 + np.arange(500), "patient_id": 100_000, "weight": 999}
    tables["visits"] = pd.concat([tables["visits"], pd.DataFrame(many)])
    rows, model = opened(write_site(tmp_path / "site", tables)), fedgen.load(run.path).module
    assert np.bincount(rows.tables["visits"].people).max() == 8

    def sums(people):
        examples = model.schema.encode_each_row(rows.take(people), lambda count: 0 * count())
        return torch.cat(list(model.measure(examples, 0, {}).values()))

    assert (sums(np.arange(40)) - sums(np.arange(1, 40))).norm() == pytest.approx(1)


def test_no_row_has_a_say_in_the_layout(tmp_path):
    tables = clinic(30, 1)
    odd = tables | {"doses": tables["doses"].assign(visit_id="?")[:1]}
    layouts = [opened(write_site(tmp_path / str(n), t)).layout for n, t in enumerate((tables, odd))]
    assert layouts[0] == layouts[1] and layouts[0].tree == ["patients", "visits", "doses"]


def test_a_database_gives_its_constraints_and_an_empty_table_too(tmp_path):
    with sqlite3.connect(path := tmp_path / "site.db") as database:
        database.executescript(
            "create table a (k integer primary key, age integer);"
            "create table b (owner integer references a (k), pulse real);"
            "insert into a values (1, 40), (2, 'old');"
        )
    rows = opened(path)
    assert list(map(str, rows.layout.links)) == ["b.owner: a.k"]
    assert rows.frame["a.[number of b]"].tolist() == [0, 0]


def test_a_key_that_repeats_or_that_no_header_shows_is_refused(tmp_path):
    tables = clinic(30, 1)
    twice = tables | {"visits": tables["visits"].assign(visit_id=1)}
    with pytest.raises(fedgen.FedgenError, match=r"visits\.visit_id is a key"):
        opened(write_site(tmp_path / "twice", twice))
    apart = tables | {"doses": tables["doses"].rename(columns={"visit_id": "at"})}
    with pytest.raises(fedgen.FedgenError, match="none joins doses"):
        opened(folder := write_site(tmp_path / "apart", apart))
    assert opened(folder, "data.keys={doses.at: visits.visit_id}").layout.tree[-1] == "doses"


def test_a_private_run_on_one_table_fails_where_a_relation_is_lost(tmp_path):
    def verdict(name, *overrides):
        rng = np.random.default_rng(0)
        treated = rng.random(24_000) < 0.5
        cured = rng.random(24_000) < np.where(treated, 0.55, 0.44)
        table = pd.DataFrame({"treated": treated, "cured": cured})
        job = ["privacy=dp", "runtime=local", f"output_dir={tmp_path / name}", *overrides]
        return fedgen.run(*job, sites=[table[::2], table[1::2]]).metrics

    assert verdict("kept")["verdict.fidelity"] == "pass"
    untrained = ["generator=autoregressive", "generator.rounds=1", "generator.learning_rate=1e-6"]
    lost = verdict("lost", *untrained)
    assert lost["verdict.fidelity"] == "fail" and lost["privacy.epsilon_spent"] <= 3
    assert "'treated' and 'cured' have a correlation" in lost["verdict.fidelity.reason"]


KEYED = """
create table staff (id integer primary key);
create table people (k integer primary key, age integer, badge varchar(3) unique);
create table visits (who integer not null references people, visit_no smallint not null,
    doctor integer references staff, primary key (who, visit_no));
create table tests (id smallint primary key, whose integer not null references people,
    visit_no smallint, pulse integer, foreign key (whose, visit_no) references visits);
create table deaths (of integer primary key references people, died date);
"""


def keyed(path, people):
    with sqlite3.connect(path) as database:
        database.executescript(KEYED)
        for k in range(people):
            database.execute("insert into people values (?, ?, ?)", (k, 20 + k % 50, f"{k:x}"))
            for visit in (1, 2):
                database.execute("insert into visits values (?, ?, ?)", (k, visit, k % 2))
                row = 2 * k + visit, k, visit if k % 2 else None, 60 + k % 30
                database.execute("insert into tests values (?, ?, ?, ?)", row)
            if k % 2:
                database.execute("insert into deaths values (?, ?)", (k, f"2020-01-{10 + k % 20}"))
    return path


def test_private_samples_load_under_a_databases_keys(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("fedgen.tables.generators.marginals.SYNTHETIC_ROWS", 1000)
    site, out = keyed(tmp_path / "site.db", 1500), tmp_path / "out.db"
    folder = tmp_path / "run"
    fedgen.fit([site], *JOB, f"output_dir={folder}", "evaluation.generator=false")
    assert cli("sample", folder, "-n", 300, "-o", out)[0] == 0
    real, made = (read_database(path) for path in (site, out))
    for name, definition in real.definitions.items():
        assert made.definitions[name].keys == definition.keys
    assert not sqlite3.connect(out).execute("pragma foreign_key_check").fetchall()
    assert made.frames["visits"].doctor.min() > 1
    tests = made.frames["tests"]
    assert len(tests) == pytest.approx(600, rel=0.15)
    assert tests.visit_no.isna().mean() == pytest.approx(0.5, abs=0.15)


def test_a_database_can_be_dealt_to_simulated_private_sites(tmp_path):
    settings = compose(["data=tables", f"data.path={keyed(tmp_path / 'site.db', 40)}", *JOB])
    rows = PersonRows.of(source_of(settings.data).load_leniently(), 8)
    assert rows.frame["people.[number of tests]"].tolist() == [2] * 40


def test_a_run_cannot_drop_a_key_that_only_the_database_shows(tmp_path):
    site = keyed(tmp_path / "site.db", 3)
    with pytest.raises(fedgen.FedgenError, match="cannot drop 'who'"):
        opened(site, "data.columns={who: {kind: drop}}")
    assert len(opened(site, "data.columns={doctor: {kind: drop}}")) == 3


def test_no_rounding_error_of_others_reaches_a_persons_past():
    column = NumberColumn(name="x", kind="number", lows=(0,), highs=(1,), step=0, counts=(1, 1))
    context, parents = Context([], [column], 1), np.arange(100).repeat(3)
    rows = torch.from_numpy(np.random.default_rng(0).random((300, 1)))
    whole = context.past_of(rows, Places.of(parents))
    assert torch.equal(whole.sums[3:], context.past_of(rows[3:], Places.of(parents[3:])).sums)


def test_schema_says_beforehand_that_no_header_shows_a_key(cli, tmp_path):
    tables = clinic(30, 1)
    tables = {name: frame.rename(columns={"visit_id": "at"}) for name, frame in tables.items()}
    tables["doses"] = pd.concat([tables["doses"].drop(columns="dose_id")] * 2)
    folder = write_site(tmp_path / "site", tables)
    assert cli("schema", folder, "data=tables", "--short")[0] == 0
    code, printed = cli("schema", folder, "data=tables", "privacy=dp", "--short")
    assert code == 1 and "none joins doses" in printed
