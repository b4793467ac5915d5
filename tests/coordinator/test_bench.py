"""Whole runs with attacks, a script's own classes, trackers and `clients.csv`."""

import sys
from importlib.metadata import EntryPoint

import numpy as np
import pandas as pd
import pytest
import torch
from real_sites import RealSites, write_tables
from sklearn.datasets import load_digits

import fedgen
from fedgen import FedgenError, extend
from fedgen.config.compose import compose
from fedgen.coordinator.pipeline import run_pipeline
from fedgen.coordinator.preflight import preflight
from fedgen.registry import STRATEGIES, passing
from fedgen.runs.folder import RunFolder

PLAIN = [
    "strategy.name=fedavg",
    "downstream.noise=0",
    "generator=none",
    "partition=iid",
    "partition.num_clients=5",
    "downstream.rounds=2",
]
PLAIN += ["downstream.local_epochs=1", "downstream.learning_rate=0.01"]


@pytest.fixture
def run(tmp_path_factory):
    def call(*overrides, **keywords):
        return fedgen.run(*overrides, f"output_dir={tmp_path_factory.mktemp('run')}", **keywords)

    return call


def clients(result):
    return pd.read_csv(result.path / "clients.csv")


@pytest.mark.slow
@pytest.mark.parametrize("attack", ["scale", "noise"])
def test_the_median_withstands_an_attack_that_ruins_the_mean(run, attack):
    mean, median = (
        run(*PLAIN, "screen=false", f"attack.name={attack}", f"strategy.name={name}")
        for name in ("fedavg", "median")
    )
    assert mean.metrics["downstream.accuracy"] < 0.4 < 0.6 < median.metrics["downstream.accuracy"]
    assert clients(mean)["attacker"].sum() == 1
    assert not clients(mean)["rounds_missed"].any()


@pytest.mark.slow
def test_flipped_labels_are_learned(run):
    result = run(*PLAIN, "attack.name=label_flip", "attack.share=0.99")
    digits = load_digits()
    model = fedgen.load(result.path / "downstream.safetensors")
    images = (digits.images * 255 / 16).astype(np.uint8)
    assert (model.predict(images) == 9 - digits.target).mean() > 0.4
    chances = model.predict_proba(images)
    assert np.allclose(chances.sum(1), 1)
    assert (model.classes[chances.argmax(1)] == model.predict(images)).all()
    assert isinstance(model.module, torch.nn.Module)


def test_a_robust_strategy_needs_plain_aggregation(tmp_path):
    write_tables(tmp_path, dict.fromkeys("abc", 20))
    job = ["data=table", f"data.path={tmp_path}", "strategy.name=median"]
    assert preflight(compose(job)).aggregation == "plain"
    with pytest.raises(FedgenError, match="hides the single updates that generator"):
        preflight(compose([*job, "aggregation=secure"]))


@pytest.mark.slow
def test_a_real_site_follows_flowers_strategy_but_no_attack(tmp_path):
    sites = RealSites(tmp_path, {"north": 60})
    flower = "strategy.name=flwr.serverapp.strategy.FedProx"
    pulled = sites.run(flower, "strategy.proximal_mu=1", "generator.batch_size=8", folder="a")
    ours = sites.run("strategy.name=fedprox", "strategy.mu=1", "generator.batch_size=8", folder="b")
    weights = [fedgen.load(run.path).module.state_dict() for run in (pulled, ours)]
    torch.testing.assert_close(*weights)
    with pytest.raises(FedgenError, match="for simulations"):
        sites.settings("attack.name=scale")
    folder = sites.start()
    folder.write_settings(folder.settings().changed("attack", name="scale"))
    with pytest.raises(FedgenError, match="no part in a simulated attack"):
        run_pipeline(sites.grid, folder)


class Wards(extend.TableSource):
    class Options(extend.Options):
        rows: int = 50

    def train(self):
        age = np.arange(self.options.rows) % 60
        return pd.DataFrame({"age": age, "ward": np.where(age > 30, "old", "young")})


class Halves(extend.Partitioner):
    def deal(self, rng):
        return np.array_split(np.arange(self.rows), 2)


class Frozen(extend.Strategy):
    class Options(extend.Options):
        momentum: float = 0.25
        after: int

    def step(self, state, total):
        assert self.options.momentum == 0.25
        return state if total.number > self.options.after else super().step(state, total)


def own_strategy(**members):
    return {"mine": type("Mine", (extend.Strategy,), members)}


OWN = {"wards": Wards, "halves": Halves, "frozen": Frozen}


@pytest.mark.slow
def test_a_script_passes_its_own_classes_and_hears_of_each_round(run):
    job = ["data=wards", "data.rows=240", "data.target=ward", "data.holdout=0.2", "generator=none"]
    job += ["partition=halves", "strategy.name=frozen", "strategy.after=1", "downstream.rounds=2"]
    result = run(*job, plugins=OWN, callback=(lines := []).append)
    start, *rounds = RunFolder(result.path).history()
    assert lines == rounds
    assert (start["stage"], start["round"]) == ("initial", 0) and 0 <= start["accuracy"] <= 1
    assert start["exchanges"] < lines[0]["exchanges"] <= result.metrics["run.exchanges"]
    assert lines[0]["accuracy"] == lines[1]["accuracy"]
    table = clients(result)
    assert table[["size", "classes", "scored_on"]].to_numpy().tolist() == [[96, 2, "holdout"]] * 2
    assert result.metrics["downstream.worst_client_accuracy"] == table["accuracy"].min()
    assert "The worst client is client" in (result.path / "report.html").read_text()
    with pytest.raises(FedgenError, match="no such choice"):
        compose(["data=wards"])


@pytest.mark.parametrize(
    ("typed", "plugins", "message"),
    [
        ("strategy.name=frozen", OWN, "strategy.after: must be set"),
        ("data=wards data.row=1", OWN, "data.row: no such setting"),
        ("", {"median": Frozen}, "no built-in has"),
        ("", {"mine": dict}, "must be a class that derives"),
        ("strategy.name=mine", {"mine": extend.RobustStrategy}, "must define combine"),
        ("strategy.name=mine", own_strategy(combine=min), "derive from extend.RobustStrategy"),
        ("strategy.name=mine", own_strategy(Options=dict), "must derive from extend.Options"),
        ("attack.name=scale privacy=dp privacy.epsilon=1", None, "they train none"),
    ],
)
def test_a_mistake_in_a_passed_class_is_named(run, typed, plugins, message):
    with pytest.raises(FedgenError, match=message):
        run(*typed.split(), plugins=plugins)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (lambda mean: mean, "a ServerState, not a dict"),
        (lambda mean: extend.ServerState({}), "all of state.weights"),
        (lambda mean: extend.ServerState(mean, {"count": 1}), "memory as a dict of torch tensors"),
        (lambda mean: extend.ServerState({k: v[None] for k, v in mean.items()}), "the shape of"),
    ],
)
def test_a_mistake_in_what_a_strategy_returns_is_named(run, returned, message):
    plugins = own_strategy(step=lambda self, state, total: returned(total.mean))
    with pytest.raises(FedgenError, match=message):
        run(*PLAIN, "data.validation=0.9", "strategy.name=mine", plugins=plugins)


def test_a_strategy_draws_from_the_seed_and_may_remember_the_weights(run):
    drawn = []

    def step(self, state, total):
        drawn.append(float(torch.rand(())))
        return extend.ServerState(total.mean, total.mean)

    for _ in range(2):
        run(*PLAIN, "data.validation=0.9", "strategy.name=mine", plugins=own_strategy(step=step))
    assert drawn[:2] == drawn[2:] and drawn[0] != drawn[1]


@pytest.mark.parametrize(
    ("parts", "message"),
    [([[0], []], "without rows"), ([[0], [0]], "twice"), ([[-1]], "outside"), ([[0.5]], "numbers")],
)
def test_a_partitioners_mistake_is_named(parts, message):
    faulty = type("Faulty", (extend.Partitioner,), {"deal": lambda self, rng: parts})
    with passing({"faulty": faulty}), pytest.raises(FedgenError, match=message):
        preflight(compose(["partition=faulty"]))


def test_a_plug_in_that_fails_to_import_gives_one_line(cli, tmp_path, monkeypatch):
    (tmp_path / "broken.py").write_text("import absent_library")
    monkeypatch.syspath_prepend(tmp_path)
    entry = EntryPoint("broken", "broken:Broken", "fedgen.strategies")
    monkeypatch.setitem(STRATEGIES.installed, "broken", entry)
    code, printed = cli("run", "strategy.name=broken")
    assert code == 1 and printed.count("\n") == 1
    assert "broken:Broken. ModuleNotFoundError: No module named 'absent_library'" in printed


@pytest.mark.parametrize("name", ["tensorboard", "mlflow"])
def test_a_missing_extra_gives_one_line(cli, tmp_path, monkeypatch, name):
    monkeypatch.setitem(sys.modules, name, None)
    said = f"Error: tracker={name} needs an extra. Run: pip install 'fedgen[{name}]'\n"
    assert cli("run", f"tracker={name}", f"output_dir={tmp_path}") == (1, said)


@pytest.mark.slow
def test_tensorboard_has_each_round_and_each_client_its_own_rotation(run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    result = run(*PLAIN, "tracker=tensorboard", "partition=features", "partition.rotation=180")
    events = EventAccumulator(str(result.path / "tensorboard")).Reload()
    logged = [event.value for event in events.Scalars("downstream/accuracy")]
    assert logged == pytest.approx([x["accuracy"] for x in RunFolder(result.path).history()[1:]])
    table = clients(result)
    assert set(table["scored_on"]) == {"test"} and np.ptp(table["accuracy"]) > 0.05


@pytest.mark.slow
def test_mlflow_has_one_run_also_after_a_resume(cli, tmp_path, monkeypatch):
    def stop(line):
        raise InterruptedError

    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with pytest.raises(InterruptedError):
        fedgen.run(*PLAIN, "tracker=mlflow", f"output_dir={tmp_path}", callback=stop)
    assert cli("resume", tmp_path)[0] == 0

    # Only now, when fedgen has turned its telemetry off.
    from mlflow import MlflowClient
    from mlflow.telemetry.utils import is_telemetry_disabled

    assert is_telemetry_disabled()
    client = MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}")
    (tracked,) = client.search_runs([client.get_experiment_by_name("fedgen").experiment_id])
    assert (tracked.info.status, tracked.data.params["downstream.rounds"]) == ("FINISHED", "2")
    history = client.get_metric_history(tracked.info.run_id, "downstream/loss")
    assert [metric.step for metric in history] == [1, 2]
