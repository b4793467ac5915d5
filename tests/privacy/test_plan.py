"""What a site's budget holds against: a coordinator that departs from the run's plan."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
from hospital import hospital, write_site
from messages import query_of, round_of, with_query
from real_sites import RealSites

import fedgen
from fedgen.config.settings import PrivacySettings
from fedgen.coordinator.pipeline import run_pipeline
from fedgen.coordinator.transport import GridTransport
from fedgen.errors import FedgenError
from fedgen.privacy.accountant import Release
from fedgen.privacy.descent import PrivateDescent
from fedgen.privacy.ledger import Ledger
from fedgen.protocol.federation import Federation
from fedgen.protocol.messages import Client
from fedgen.runs.folder import RunFolder
from fedgen.site.queries.hello import Hello
from fedgen.tables.read import typed_files
from fedgen.tables.read.line_by_line import read_site_table

BUDGET = PrivacySettings(name="dp", epsilon=1, delta=1e-5)


def greet(sites, *overrides):
    settings = sites.settings("privacy=dp", *overrides)
    federation = Federation(GridTransport(sites.grid, settings.runtime), settings, "0" * 32)
    federation.clients = [Client(0, "north", *sites.grid.get_node_ids())]
    return federation.each(Hello(), everyone=True)


@pytest.mark.parametrize(
    ("override", "what"),
    [
        ("data.person=ward", "data."),
        ("privacy.epsilon=4", "privacy.epsilon"),
        ("privacy.sample_rate=0.5", "privacy.sample_rate"),
        ("data.min_count=6", "data.min_count"),
        ("generator=tvae", "a model"),
    ],
)
def test_a_message_that_differs_from_the_greeting_is_refused(tmp_path, override, what):
    sites = RealSites(tmp_path, {"north": 50})
    assert greet(sites, "data.min_count=9") == greet(sites, "data.min_count=9")
    with pytest.raises(FedgenError, match=f"differs in {what}"):
        greet(sites, "data.min_count=9", override)


def test_under_a_cap_only_the_site_names_the_person(tmp_path):
    sites = RealSites(tmp_path, {"north": 50})
    sites.flags["north"] = {"max-epsilon": 5.0}
    with pytest.raises(FedgenError, match="needs --person"):
        greet(sites, "data.person=ward")
    sites.flags["north"]["person"] = "age"
    with pytest.raises(FedgenError, match="cannot overrule"):
        greet(sites, "data.person=ward")
    assert greet(sites, "data.person=age")


def serve_related(sites, people, **flags):
    """The first site has a database, and the others folders."""
    for seed, name in enumerate(sites.names):
        tables = hospital(people, seed)
        tables = {"patients": tables["patients"], "stays": tables["stays"].iloc[:, [0, 1, -1]]}
        if seed:
            write_site(path := sites.data / name, tables)
        else:
            with closing(sqlite3.connect(path := sites.data / f"{name}.db")) as connection:
                for table, rows in tables.items():
                    rows.to_sql(table, connection, index=False)
        sites.flags[name] = {"data-kind": "tables", "data-path": str(path), **flags}


@pytest.mark.parametrize(
    ("person", "override", "why"),
    [
        (None, "seed=0", "needs --person"),
        ("patient_id", "data.person=age", "differs in data.person"),
        ("patient_id", "data.keys={stays.patient_id: patients.patient_id}", "not from data.keys"),
        ("patient_id", "data.columns={stay_id: {kind: drop}}", "cannot drop 'stay_id'"),
        ("patient_id", "privacy.max_rows=3", "differs in privacy.max_rows"),
    ],
)
def test_under_a_cap_only_the_site_joins_related_tables(tmp_path, person, override, why):
    sites = RealSites(tmp_path, {"north": 1})
    serve_related(sites, 20, **{"max-epsilon": 5.0, "person": "patient_id"})
    assert greet(sites, "data=tables")
    sites.flags["north"]["person"] = person
    with pytest.raises(FedgenError, match=why):
        greet(sites, "data=tables", override)


@pytest.mark.slow
def test_a_run_on_related_tables_is_charged_to_the_cap(tmp_path):
    sites = RealSites(tmp_path, dict.fromkeys("abc", 1))
    serve_related(sites, 300, **{"max-epsilon": 9.0, "person": "patient_id", "allow-plain": False})
    job = ["data=tables", "privacy=dp", "privacy.epsilon=8", "evaluation.generator=false"]
    settings = sites.settings(*job, folder="first")
    (run := RunFolder(settings.output_dir)).start(settings, requested=settings)
    run_pipeline(sites.grid, run)
    assert 7.5 < run.metrics()["privacy.epsilon_spent"] <= 8
    assert set(fedgen.load(run.path).sample(20)) == {"patients", "stays"}
    with pytest.raises(FedgenError, match="--max-epsilon"):
        greet(sites, "data=tables", "privacy.epsilon=8")


@pytest.mark.slow
def test_no_gradient_is_computed_that_is_not_charged(run_with_mod, monkeypatch):
    steps, backward = [], PrivateDescent.backward
    monkeypatch.setattr(PrivateDescent, "backward", lambda *a: steps.append(1) or backward(*a))

    def ask_for_more(request, context, call_next):
        reply = call_next(request, context)
        if round_of(request) == 2:
            more = query_of(request).model_copy(update={"round": 3})
            assert call_next(with_query(request, more), context).has_error()
        return reply

    job = ["privacy=dp", "generator=cvae", "generator.rounds=2", "downstream=none"]
    run_with_mod(ask_for_more, *job, "partition=centralized", "evaluation.generator=false")
    assert len(steps) == 2


def test_the_deltas_of_all_runs_share_one_cap(tmp_path):
    def run(name):
        with (ledger := Ledger(tmp_path, name, BUDGET, cap=100)).opened():
            ledger.record("values", [Release(50, delta=1.9e-6)])

    for name in "abcde":
        run(name)
    with pytest.raises(FedgenError, match="above the 0 that"):
        run("f")


def test_two_runs_that_each_fit_cannot_pass_the_cap_together(tmp_path):
    first, second = (Ledger(tmp_path, name, BUDGET, cap=1.2) for name in "ab")
    for ledger in (first, second):
        with ledger.opened():
            ledger.record("hello", [Release(100)])
    with first.opened():
        first.charge("sums", Release(4))
    with second.opened(), pytest.raises(FedgenError, match="past its --max-epsilon"):
        second.charge("sums", Release(4))


def test_a_reply_that_a_crash_cut_short_is_charged_once(tmp_path):
    for _ in range(2):
        with (ledger := Ledger(tmp_path, "run", BUDGET)).opened():
            ledger.begin("sums")
            ledger.charge("sums", Release(4))
    with ledger.opened():
        ledger.record("sums", [Release(4)])
        assert ledger.replies == {"sums": [Release(4)]}
        with pytest.raises(FedgenError, match="no longer stored"):
            ledger.begin("sums")


def test_an_arrays_labels_pass_no_exact_threshold():
    labels = np.repeat([0, 1, 2], [300, 300, 5])
    images = np.zeros((len(labels), 4, 4), np.uint8)
    model = fedgen.fit([(images, labels)], "privacy=dp", "data.image_size=4")
    assert model.module.schema.classes == (0, 1)


@pytest.mark.parametrize(
    ("kind", "far"),
    [
        (pa.date32(), 4_000_000),
        (pa.timestamp("ms"), 2**62),
        (pa.timestamp("us", "Asia/Tokyo"), -(2**62)),
        (pa.duration("s"), 2**62),
        (pa.time32("ms"), 2**30),
    ],
)
def test_a_time_out_of_reach_is_an_empty_cell(tmp_path, kind, far):
    def read(last):
        ticks = pa.array([1000, last], pa.int32() if kind.bit_width == 32 else pa.int64())
        table = pa.table({"seen": ticks.cast(kind), "ward": ["a", "b"]})
        pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
        return read_site_table(tmp_path / "a.parquet", None).frame

    assert read(far).equals(read(None)) and read(far)["seen"].count() == 1


@pytest.mark.parametrize(
    ("suffix", "write", "formats"),
    [
        (".dta", pyreadstat.write_dta, ["%td", "%tc", "%tcHH:MM:SS", "%10.0g"]),
        (".sav", pyreadstat.write_sav, ["ADATE10", "DATETIME20", "TIME8", "F8.2"]),
        (".xpt", pyreadstat.write_xport, ["YYMMDD10.", "DATETIME.", "TIME.", "BEST12."]),
    ],
)
def test_a_far_time_in_a_statistics_file_is_an_empty_cell(tmp_path, suffix, write, formats):
    path, names = tmp_path / f"a{suffix}", ["day", "moment", "hour", "dose"]

    def read(last):
        frame = pd.DataFrame([[90_000.0] * 4, [last, last, last, 1.0]], columns=names)
        write(frame, str(path), variable_format=dict(zip(names, formats, strict=True)))
        return read_site_table(path, None).frame

    assert read(1e15).equals(read(-1e15)) and read(1e15).equals(read(np.nan))
    exact = typed_files.READERS[suffix](path.read_bytes(), "")
    assert list(typed_files.read_each_cell(suffix, path.read_bytes(), "").iloc[0]) == list(
        exact.iloc[0]
    )
