import json
import shutil

import pandas as pd
import pytest
import yaml
from scipy import stats

from fedgen.report.table import ScoreTable
from fedgen.report.trials import Trials
from fedgen.runs.folder import RunFolder


@pytest.fixture
def sweep(quick_run, tmp_path):
    """Copies of one real run, edited to have known settings and scores."""

    def add(name, accuracy, **changes):
        folder = shutil.copytree(quick_run.path, tmp_path / name)
        config = yaml.safe_load((folder / "config.yaml").read_text())
        for key, value in changes.items():
            config[key] = config[key] | value if isinstance(value, dict) else value
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        scores = {"downstream.accuracy": accuracy, "generator.cas": None}
        (folder / "metrics.json").write_text(json.dumps(scores))
        return folder

    return add


def test_trials_of_one_setting_give_a_mean_and_a_deviation(sweep, cli, tmp_path):
    plain = {"generator": None, "downstream": {"synthetic": "none"}}
    sweep("2_a", 0.6, seed=0)
    sweep("3_b", 0.8, seed=1)
    sweep("10_c", 0.3, **plain)
    sweep("11_d", 0.5, partition={"alpha": 9.0}, **plain)
    (sweep("12_e", 0.0, seed=2) / "metrics.json").unlink()
    sweep("13_b", 0.8, seed=1)
    code, printed = cli("report", tmp_path)
    assert code == 0
    assert "13_b, which has the settings and seed of" in printed
    assert "12_e, which is not finished" in printed

    summary = pd.read_csv(tmp_path / "summary.csv")
    assert (tmp_path / "summary.png").read_bytes().startswith(b"\x89PNG")
    assert summary.iloc[:, :3].to_dict("list") == {
        "generator": ["cvae", "none", "none"],
        "partition.alpha": [0.5, 0.5, 9.0],
        "trials": [2, 1, 1],
    }
    assert summary["downstream.accuracy.mean"].tolist() == pytest.approx([0.7, 0.3, 0.5])
    assert summary["downstream.accuracy.std"][0] == pytest.approx(0.1 * 2**0.5)
    assert pd.read_csv(tmp_path / "runs.csv")["run"].tolist() == ["2_a", "3_b", "10_c", "11_d"]
    assert "0.7\N{NBSP}±\N{NBSP}0.14" in (tmp_path / "report.html").read_text()


def test_a_table_pairs_the_seeds_and_mixes_no_settings(sweep, cli, tmp_path):
    scores = {"fedavg": (0.5, 0.7), "fedprox": (0.51, 0.73)}
    for name, accuracies in scores.items():
        stage = {"strategy": {"name": name}, "batch_size": len(name)}
        for seed, accuracy in enumerate(accuracies):
            sweep(f"{name}{seed}", accuracy, seed=seed, downstream=stage)
        sweep(f"{name}9", accuracies[0] / 3, partition={"alpha": 9.0}, downstream=stage)
    code, printed = cli("report", tmp_path, "--rows", "strategy.name", "--columns", "alpha")
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert code == 0 and "strategy alpha=0.5 alpha=9.0" in lines
    assert {"fedavg 60.0 ± 14.1 16.7", "fedprox +2.0 ± 1.4 +0.3"} <= set(lines)
    assert r"fedprox & 62.0 $\pm$ 15.6 & 17.0 \\" in (tmp_path / "table.tex").read_text()
    table = pd.read_csv(tmp_path / "table.csv", index_col=0)
    assert table["partition.alpha=0.5.mean"].tolist() == pytest.approx([0.6, 0.62])

    paired = pd.read_csv(tmp_path / "paired.csv").query("pairs == 2").iloc[0]
    interval = stats.ttest_rel(scores["fedprox"], scores["fedavg"]).confidence_interval()
    assert paired["against"] == "downstream.strategy=fedavg"
    assert (paired["low"], paired["high"]) == pytest.approx(tuple(interval))
    assert "<td>downstream.batch_size</td>" in (tmp_path / "report.html").read_text()
    for axis in ("round", "exchanges", "megabytes"):
        plot = tmp_path / "plots" / f"downstream-accuracy-by-{axis}-alpha=0.5.pdf"
        assert plot.read_bytes().startswith(b"%PDF")

    trials = Trials(tmp_path)
    assert ScoreTable(trials, "strategy", None, None).row_keys[1] == "partition.alpha"
    assert "They differ in: downstream.strategy" in cli("report", tmp_path, "--rows", "beta")[1]


def test_a_users_text_stays_text(sweep, cli, tmp_path):
    sweep("a", 0.5, partition={"by": "=1+1"})
    sweep("b", 0.5, partition={"by": "<b>$x^$</b>"})
    sweep("c", 0.5, partition={"by": "[1]\\input{a_b}\n%"})
    assert cli("report", tmp_path, "--rows", "by")[0] == 0
    assert pd.read_csv(tmp_path / "summary.csv")["partition.by"][0] == "'=1+1"
    assert "&lt;b&gt;$x^$" in (tmp_path / "report.html").read_text()
    latex = (tmp_path / "table.tex").read_text()
    assert r"\textless{}b\textgreater{}\$x\textasciicircum{}\$" in latex
    assert "\n{[}1]\\textbackslash{}input\\{a\\_b\\} \\% & 50.0 \\\\\n" in latex


def test_one_run_keeps_its_report_and_an_unfinished_one_gets_its_curves(sweep, cli):
    folder = RunFolder(sweep("run", 0.25))
    before = folder.report.read_bytes()
    assert "0.25" in cli("report", folder.path)[1]
    assert folder.report.read_bytes() == before
    (folder.path / "metrics.json").unlink()
    folder.report.unlink()
    assert cli("report", folder.path)[0] == 0
    assert "<h2>Rounds" in folder.report.read_text()


def test_a_folder_without_runs_is_refused(cli, tmp_path):
    assert cli("report", tmp_path) == (1, f"Error: There is no finished run in {tmp_path}.\n")
