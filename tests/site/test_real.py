"""Whole runs at real sites, in this process: the masks, and the operator's limits."""

import json

import pandas as pd
import pytest
import torch
from real_sites import SHORT, RealSites
from safetensors.torch import load_file

import fedgen
from fedgen.site.limits import allowed_holdout
from fedgen.site.operator import Operator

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
    own = json.loads(next(tmp_path.glob("east/*/0/scores.json")).read_text())
    assert own["alone"]["shape_error"] == expected["site.east.csv.alone.shape_error"]
    trained = next(entry for entry in sites.log("east") if entry["message"] == "train")
    assert "rows." in trained["masked"]["tensors"]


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
    sites.is_late = is_late
    history = sites.run().history()
    assert [(line["clients"], list(line["missed"])) for line in history] == [(4, []), (3, ["a"])]


@pytest.mark.parametrize(
    ("flags", "overrides", "why"),
    [
        ({"require-secure": True}, [], "--require-secure"),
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


def test_a_run_cannot_lower_the_sites_min_count(site):
    wards = ["common"] * 85 + ["rare"] * 15
    pd.DataFrame({"ward": wards, "floor": [1, 2] * 50}).to_csv(site.data / "north.csv", index=False)
    site.flags["north"] = {"min-count": 20}
    site.run("data.min_count=1")
    assert "common" in str(site.log("north")) and "rare" not in str(site.log("north"))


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


@pytest.mark.parametrize(
    ("sites", "overrides", "outcome"),
    [
        (2, [], "plain"),
        (3, [], "secure"),
        (3, ["aggregation=plain"], "plain"),
        (4, ["generator.fraction=0.5"], "plain"),
        (2, ["aggregation=secure"], "at least 3 sites"),
        (4, ["aggregation=secure", "generator.fraction=0.5"], "generator.fraction=0.5"),
    ],
)
def test_the_default_adapts_and_a_conflict_is_refused(tmp_path, sites, overrides, outcome):
    federation = RealSites(tmp_path, dict.fromkeys("abcd"[:sites], 1))
    if outcome in ("plain", "secure"):
        assert federation.settings(*overrides).aggregation == outcome
    else:
        with pytest.raises(fedgen.FedgenError, match=outcome):
            federation.settings(*overrides)
