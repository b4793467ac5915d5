"""Whole runs at real sites, in this process: the masks, and the operator's limits."""

import json

import pandas as pd
import pytest
import torch
from real_sites import SHORT, RealSites
from safetensors.torch import load_file

import fedgen
from fedgen.coordinator.pipeline import run_pipeline
from fedgen.coordinator.transport import GridTransport
from fedgen.protocol.federation import Federation
from fedgen.protocol.messages import Client
from fedgen.site import real as real_site
from fedgen.site.limits import allowed_holdout
from fedgen.site.operator import Operator
from fedgen.site.queries.hello import Hello
from fedgen.tables.queries.frequent_values import FrequentValues
from fedgen.tables.queries.remaining_rows import RemainingRows
from fedgen.tables.site_table import ColumnSelection

pytestmark = pytest.mark.slow

CLASSIFIER = ["data.target=ward", "downstream.rounds=1", "downstream.synthetic_size=100"]


@pytest.fixture
def site(tmp_path):
    return RealSites(tmp_path, {"north": 100})


def test_a_secure_run_matches_its_simulation_and_keeps_each_sites_scores_there(tmp_path):
    sites = RealSites(tmp_path, {"east": 60, "north": 70, "south": 80})
    job = [*CLASSIFIER, "evaluation.generator=true"]
    real = sites.run(*job)
    files = ["data=table", f"data.path={sites.data}", "runtime=local"]
    simulated = fedgen.run(*files, *SHORT, *job, f"output_dir={tmp_path / 'simulated'}")
    for model in ("generator", "downstream"):
        weights = [load_file(run.path / f"{model}.safetensors") for run in (real, simulated)]
        torch.testing.assert_close(*weights, rtol=0, atol=0)
    metrics, expected = real.metrics(), simulated.metrics
    assert metrics["run.aggregation"] == expected["run.aggregation"] == "secure"
    for key in ("downstream.accuracy", "generator.shape_error", "generator.worst_pair_error"):
        assert metrics[key] == expected[key] is not None
    assert metrics["run.exchanges"] <= 2 * expected["run.exchanges"]

    sent = {name for _, _, reply in sites.sent for name in reply.tensors}
    assert sent == {"vector"}
    assert "shape_error" not in str([reply.fields for _, _, reply in sites.sent])
    kept_at_site = json.loads(next(tmp_path.glob("east/*/0/scores.json")).read_text())
    assert kept_at_site["alone"]["shape_error"] == expected["site.east.csv.alone.shape_error"]
    trained = next(entry for entry in sites.log("east") if entry["message"] == "train")
    assert "rows." in trained["masked"]["tensors"] and trained["sites"] == sites.names
    texts = next(entry for entry in sites.log("east") if entry["message"] == "frequent_texts")
    assert texts["question"]["blocks"]
    census = next(entry for entry in sites.log("east") if entry["message"] == "value_census")
    assert sum(census["masked"]["sums"]["histograms.age"]) > 0
    assert ["ward", "a"] in [value[:2] for value in texts["masked"]["values"]]
    # Each score in a mean is one that all three sites have.
    asked = {key for _, r, _ in sites.sent for key in r.fields["body"].get("keys", ())}
    for file in tmp_path.glob("*/*/*/scores.json"):
        assert asked and asked <= json.loads(file.read_text())["shared"].keys()


def test_private_runs_are_masked_too(tmp_path):
    sites = RealSites(tmp_path, dict.fromkeys("abc", 200))
    ages = "data.columns={age: {kind: number, min: 20, max: 90}}"
    metrics = sites.run("privacy=dp", "privacy.epsilon=8", ages).metrics()
    assert metrics["run.aggregation"] == "secure" and 0 < metrics["privacy.epsilon_spent"] <= 8


def test_rounds_go_on_without_a_site_that_drops_out_at_either_step(tmp_path):
    def is_late(index, request):
        """One site's second update is late, and so is each of another's shares until then."""
        body = request.fields["body"]
        return (index, body.get("round")) == (0, 2) or (index, body.get("covered")) == (1, everyone)

    everyone = [0, 1, 2, 3]
    sites = RealSites(tmp_path, dict.fromkeys("abcd", 30))
    sites.is_late, sites.flags = is_late, {name: {"min-sites": 3} for name in sites.names}
    history = sites.run().history()
    assert [(line["clients"], list(line["missed"])) for line in history] == [(4, []), (3, ["a"])]


@pytest.mark.parametrize(
    ("flags", "overrides", "why"),
    [
        ({"allow-plain": False}, [], "--allow-plain"),
        ({"min-sites": 4}, [], "--min-sites"),
        ({"max-epsilon": 1.0}, [], "privacy=dp"),
        ({"max-parameters": 100}, [], "--max-parameters"),
        ({"max-minutes": 0.01}, ["generator.local_epochs=1000000"], "--max-minutes"),
        ({}, ["data.holdout=0.99"], "data.holdout"),
        ({}, ["generator.strategy.name=fedsgd", "generator.batch_size=1"], "--min-count"),
    ],
)
def test_what_breaks_the_operators_limits_is_refused_and_logged(site, flags, overrides, why):
    site.flags["north"] = flags
    with pytest.raises(fedgen.FedgenError, match=why):
        site.run(*overrides)
    assert why in site.log("north")[-1]["error"]


def test_by_default_a_round_needs_every_site_and_scores_need_three(tmp_path):
    sites = RealSites(tmp_path, {"a": 80, "b": 80, "c": 80, "d": 20})
    with pytest.raises(fedgen.FedgenError, match="--min-sites 3"):
        sites.run("generator.fraction=0.75", "strategy.name=soap", folder="sampled")
    sites.is_deaf = lambda index, request: (index, request.fields["body"].get("round")) == (0, 2)
    run = sites.start(*CLASSIFIER, "evaluation.generator=true")
    with pytest.raises(fedgen.FedgenError, match="needs 4 sites"):
        run_pipeline(sites.grid, run)
    sites.is_deaf = lambda index, request: False
    run_pipeline(sites.grid, run)
    assert run.metrics()["downstream.accuracy"] and run.metrics()["generator.shape_error"]
    assert "unmask" not in {request.fields["query"] for _, request, _ in sites.sent}


def test_a_file_that_is_edited_in_mid_run_is_noticed(site):
    def edit(index, request):
        if request.fields["body"].get("round") == 2:
            path = site.data / "north.csv"
            path.write_text(path.read_text().replace(",a", ",b", 1))

    site.is_deaf = edit
    with pytest.raises(fedgen.FedgenError, match="changed during the run"):
        site.run()


def test_a_site_does_not_read_its_file_for_each_round(site, monkeypatch):
    reads, read = [], real_site.own_rows
    monkeypatch.setattr(real_site, "own_rows", lambda *a, **k: reads.append(1) or read(*a, **k))
    site.run("generator.rounds=6")
    assert len(reads) <= 2


def test_an_analysis_needs_the_operators_consent(site, monkeypatch):
    monkeypatch.setattr(Hello, "is_analysis", True)
    with pytest.raises(fedgen.FedgenError, match="--allow-analyses"):
        site.run(folder="unasked")
    site.flags["north"] = {"allow-analyses": True, "max-epsilon": 9.0}
    with pytest.raises(fedgen.FedgenError, match="have no noise"):
        site.run("privacy=dp", folder="capped")
    site.flags["north"] = {"allow-analyses": True}
    assert site.run().is_finished


def test_a_run_cannot_lower_the_sites_min_count(site):
    wards = ["common"] * 85 + ["rare"] * 15
    pd.DataFrame({"ward": wards, "floor": [1, 2] * 50}).to_csv(site.data / "north.csv", index=False)
    site.flags["north"] = {"min-count": 20}
    site.run("data.min_count=1")
    assert "common" in str(site.log("north")) and "rare" not in str(site.log("north"))


@pytest.mark.parametrize("overrides", [[], ["privacy=dp", "privacy.epsilon=1000"]])
def test_only_the_operator_can_make_data_of_an_identifier(site, overrides):
    frame = pd.read_csv(site.data / "north.csv").assign(surname=["Okafor", "Lindqvist"] * 50)
    frame.to_csv(site.data / "north.csv", index=False)
    declared = "data.columns={surname: {kind: category}}"
    with pytest.raises(fedgen.FedgenError, match="--not-identifier 'surname'"):
        site.run(declared, *overrides)
    site.run(*overrides, folder="undeclared")
    assert "Okafor" not in str(site.log("north"))
    site.flags["north"] = {"not-identifiers": "other\nSurname"}
    site.run(declared, *overrides, folder="allowed")
    assert "Okafor" in str(site.log("north"))


@pytest.mark.parametrize("overrides", [[], ["privacy=dp"]])
def test_naming_a_person_does_not_get_around_the_check_of_identifiers(site, overrides):
    people = {
        "patient_id": [f"P{n // 2}" for n in range(100)],
        "surname": ["Okafor", "Lindqvist"] * 50,
    }
    pd.read_csv(site.data / "north.csv").assign(**people).to_csv(
        site.data / "north.csv", index=False
    )
    job = ["data.person=patient_id", "data.columns={surname: {kind: category}}", *overrides]
    with pytest.raises(fedgen.FedgenError, match="--not-identifier 'surname'"):
        site.run(*job)
    assert "Okafor" not in str(site.log("north"))


def test_a_dropped_column_is_not_read_back_under_another_kind(site):
    settings = site.settings("data.columns={ward: {kind: drop}}")
    federation = Federation(GridTransport(site.grid, settings.runtime), settings, "0" * 32)
    federation.clients = [Client(0, "north", *site.grid.get_node_ids())]
    query = FrequentValues(selection=ColumnSelection(kinds={"ward": "category"}))
    with pytest.raises(fedgen.FedgenError, match="has no column"):
        federation.each(query)


def test_an_identifier_confirms_no_guess(tmp_path):
    site = RealSites(tmp_path, {"north": 1})
    people = pd.DataFrame({"surname": ["Okafor", "Lund"] * 20, "age": range(40)})
    people.to_csv(site.data / "north.csv", index=False)
    settings = site.settings()
    federation = Federation(GridTransport(site.grid, settings.runtime), settings, "0" * 32)
    federation.clients = [Client(0, "north", *site.grid.get_node_ids())]

    def rows_without(guess):
        selection = ColumnSelection(kinds={"surname": "category"})
        query = RemainingRows(selection=selection, columns={"surname": {"values": [guess]}})
        return federation.total(query, query.zero()).sum.counts["surname"].tolist()

    assert rows_without("Okafor") == rows_without("Nobody") == 0


def test_the_scores_of_the_only_site_with_a_holdout_stay_there(tmp_path):
    sites = RealSites(tmp_path, {"a": 200, "b": 50, "c": 50})
    metrics = sites.run("evaluation.generator=true", "data.holdout=0.06").metrics()
    assert metrics["generator.shape_error"] is None
    assert "table_scores" not in {entry["message"] for entry in sites.log("a")}


def test_a_refusal_under_masks_quotes_no_figure_of_the_reply(tmp_path):
    sites = RealSites(tmp_path, dict.fromkeys("abc", 30))
    with pytest.raises(fedgen.FedgenError, match="bad reply"):
        sites.run("generator=tvae", "generator.optimizer=sgd", "generator.learning_rate=1e6")
    assert not any(map(str.isdigit, sites.log("a")[-1]["error"]))


def test_a_few_labelled_rows_are_not_trained_on(site):
    frame = pd.read_csv(site.data / "north.csv")
    frame["ward"] = ["a", "b"] * 8 + [None] * 84
    frame.to_csv(site.data / "north.csv", index=False)
    site.flags["north"] = {"min-count": 20}
    declared = "data.columns={ward: {kind: category, values: [a, b]}}"
    with pytest.raises(fedgen.FedgenError, match="no examples"):
        site.run(*CLASSIFIER, declared)


def test_no_two_holdouts_differ_by_a_few_rows(tmp_path):
    operator = Operator(
        partition_id=0, site_name="n", data_path=tmp_path, data_kind="table", state_dir=tmp_path
    )
    asked = [(0.01, 7), (0.1, 3), (0.11, 4), (0.2, 5), (0.0, 6)]
    given = [allowed_holdout(operator, 100, share, seed) for share, seed in asked]
    assert given == [(0.0, 7), (0.1, 3), (0.1, 3), (0.2, 3), (0.0, 3)]


HALF_THE_SITES = ["generator.fraction=0.5", "strategy.name=soap"]


@pytest.mark.parametrize(
    ("sites", "overrides", "outcome"),
    [
        (2, [], "plain"),
        (3, [], "secure"),
        (3, ["aggregation=plain"], "plain"),
        (4, HALF_THE_SITES, "plain"),
        (2, ["aggregation=secure"], "at least 3 sites"),
        (4, ["aggregation=secure", *HALF_THE_SITES], "generator.fraction=0.5"),
    ],
)
def test_the_default_adapts_and_a_conflict_is_refused(tmp_path, caplog, sites, overrides, outcome):
    federation = RealSites(tmp_path, dict.fromkeys("abcd"[:sites], 1))
    if outcome in ("plain", "secure"):
        with caplog.at_level("INFO", "fedgen"):
            assert federation.settings(*overrides).aggregation == outcome
        is_unasked = outcome == "plain" and "aggregation=plain" not in overrides
        assert ("This run has aggregation=plain" in caplog.text) == is_unasked
    else:
        with pytest.raises(fedgen.FedgenError, match=outcome):
            federation.settings(*overrides)
