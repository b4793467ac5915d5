"""Hydra's flags, a user's own experiments, and sweeps with Hydra's plug-ins."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from fedgen import FedgenError, extend
from fedgen.config.compose import compose
from fedgen.registry import passing

pytestmark = pytest.mark.usefixtures("no_sweep_plots")

GLOBAL = "# @package _global_\n"
SHORT = ["generator=none", "downstream.rounds=1", "downstream.local_epochs=1", "runtime=local"]
SHORT += ["partition.num_clients=2"]


@pytest.fixture
def own_file(tmp_path):
    def write(text, name="experiment/mine"):
        (file := tmp_path / "Süd (1)" / f"{name}.yaml").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file.parents[1]

    return write


def test_cfg_prints_the_adapted_settings_and_runs_nothing(cli, tmp_path):
    job = ["run", "generator=none", f"output_dir={tmp_path / 'Süd (1)'}"]
    code, printed = cli(*job, "--cfg", "job", "+note=hello")
    tree = yaml.safe_load(printed)
    assert (code, tree["downstream"]["synthetic"], tree["notes"]) == (0, "none", {"note": "hello"})
    assert cli(*job, "-c", "job", "-p", "partition.alpha") == (0, "0.1\n")
    assert "Joblib" in cli(*job, "hydra/launcher=joblib", "--cfg", "hydra")[1]
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_info_shows_hydras_view_and_the_typed_values():
    command = [sys.executable, "-m", "fedgen", "run", "data=mnist", "seed=7", "--info"]
    printed = subprocess.check_output(command, text=True)
    assert all(part in printed for part in ("data/mnist", "fedgen.strategies:", "seed: 7"))


def test_an_own_experiment_counts_as_typed_and_sees_typed_values(own_file):
    text = "rate: 0.1\nscreen: true\nattack: {name: scale}\nstrategy: {name: median}\n"
    folder = own_file(GLOBAL + text + "downstream: {learning_rate: '${rate}', noise: 0.2}")
    settings = compose(["+experiment=mine", "rate=0.5", "generator=none"], folder)
    stage = settings.downstream
    assert (stage.name, stage.learning_rate, stage.noise) == ("cnn", 0.5, 0.2)
    assert (stage.strategy.name, settings.screen) == ("median", True)
    assert "rate" not in settings.explicit


def test_an_own_experiment_builds_on_a_study_an_own_choice_and_a_plug_in(own_file):
    own_file("defaults: [cvae, _self_]\nmodel: {hidden: 7}", "generator/narrow")
    chosen = "[cho2024, {override /generator: narrow}, {override /partition: mine}]"
    folder = own_file(f"{GLOBAL}defaults: {chosen}\ndownstream: {{rounds: 3}}")
    with passing({"mine": type("Mine", (extend.Partitioner,), {"deal": None})}):
        settings = compose(["experiment=mine"], folder)
    assert (settings.data.name, settings.partition.name) == ("mnist", "mine")
    assert (settings.generator.rounds, settings.downstream.rounds) == (20, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1", "must be `# @package _global_`"),
        (GLOBAL + "partition: {alfa: 1}", "partition.alfa: no such setting"),
        (GLOBAL + "generator: {round: 1}", "generator.round: no such setting"),
        (GLOBAL + "seed: ${absent}", "absent"),
        (GLOBAL + "seed: [", "mine.yaml"),
        (GLOBAL + "defaults: [{override /data: mnsit}]", "data/mnsit"),
    ],
)
def test_a_mistake_in_an_own_experiment_is_named(own_file, text, message):
    with pytest.raises(FedgenError, match=message):
        compose(["experiment=mine"], own_file(text))


def test_strategy_stands_for_every_stage_without_a_value_of_its_own():
    settings = compose(["generator.strategy.name=krum", "strategy.name=median"])
    names = settings.generator.strategy.name, settings.downstream.strategy.name
    assert names == ("krum", "median")


def test_the_published_bench_composes():
    folder = Path(__file__).parents[2] / "examples" / "bench"
    assert compose(["experiment=median"], folder).generator is None
    assert compose(["experiment=default"], folder).downstream.synthetic == "replay"


@pytest.mark.slow
def test_a_sweep_skips_what_cannot_run_and_goes_on_after_a_failure(cli, tmp_path):
    grid = ["downstream.learning_rate=1e30,0.01", "downstream.synthetic=none,replay"]
    grid += ["strategy.name=fedavg"]
    code, printed = cli("run", "-m", *SHORT, *grid, f"output_dir={tmp_path}")
    assert code == 1 and "1 of the jobs failed" in printed
    assert [path.parent.name[0] for path in tmp_path.glob("*/metrics.json")] == ["2"]
    lines = map(json.loads, (tmp_path / "unfinished.jsonl").read_text().splitlines())
    assert [(x["job"][0], x["outcome"][0]) for x in lines] == [("1", "s"), ("3", "s"), ("0", "f")]
    assert "needs a generator" in (tmp_path / "report.html").read_text()
    grid[0] = "downstream.learning_rate=0.01"
    assert cli("run", "-m", *SHORT, *grid, f"output_dir={tmp_path}")[0] == 0


def test_a_plug_in_that_raises_before_training_fails_only_its_own_job(cli, tmp_path):
    faulty = type("Faulty", (extend.Partitioner,), {"deal": lambda self, rng: 1 / 0})
    job = [*SHORT, "data.validation=0.9", "partition=faulty,iid", f"output_dir={tmp_path}"]
    with passing({"faulty": faulty}):
        code, printed = cli("run", "-m", *job)
    assert code == 1 and "0_partition=faulty failed: ZeroDivisionError" in printed
    assert (tmp_path / "1_partition=iid" / "metrics.json").exists()


def test_a_sweep_in_which_nothing_can_run_is_an_error(cli, tmp_path):
    code, printed = cli("run", "-m", "seed=0,1", "partition.alfa=1", f"output_dir={tmp_path}")
    assert code == 1 and "Did you mean partition.alpha?" in printed
    assert "hydra/launcher/absent" in cli("run", "-m", "hydra/launcher=absent")[1]


@pytest.mark.slow
def test_joblib_launches_the_jobs(cli, tmp_path):
    # With one worker joblib stays in this process, which spares the test two starts of PyTorch.
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=1"]
    root = tmp_path / "Süd (1)"
    code, printed = cli("run", "-m", *SHORT, *launcher, "seed=0,1", f"output_dir={root}")
    assert code == 0 and "Joblib.Parallel" in printed
    assert pd.read_csv(root / "runs.csv")["seed"].tolist() == [0, 1]


@pytest.mark.slow
def test_optuna_finds_the_trial_with_the_best_score(cli, own_file, tmp_path):
    search = "{n_trials: 3, n_jobs: 1, sampler: {seed: 0}, params: {seed: 'choice(1,2)'}}"
    chosen = "defaults: [{override /hydra/sweeper: optuna}]"
    folder = own_file(f"{GLOBAL}{chosen}\nhydra: {{sweeper: {search}}}")
    job = [*SHORT, "strategy.learning_rate=tag(log,interval(1e-5,1e-2))", "experiment=mine"]
    root = tmp_path / "Nord (1)"
    assert cli("run", "-m", "--config-dir", folder, *job, f"output_dir={root}")[0] == 0
    best = yaml.safe_load((root / "optimization_results.yaml").read_text())
    scores = pd.read_csv(root / "runs.csv")["downstream.accuracy"]
    assert len(scores) == 3 and best["best_value"] == pytest.approx(scores.max())
    code, printed = cli(
        "run", "-m", "-cd", folder, *job, "objective=acc", f"output_dir={tmp_path / 'b'}"
    )
    assert code == 1 and "objective=acc is no key" in printed.splitlines()[-1]
