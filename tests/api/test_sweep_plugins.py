"""Sweeps with a user's own classes, from Python and from the command line."""

import pandas as pd
import pytest

import fedgen
from fedgen.config.plug_in_files import load_plug_ins

IDEA = """
from fedgen import extend


class Frozen(extend.Strategy):
    def step(self, state, total):
        return state
"""
JOB = ["generator=none", "downstream=linear", "downstream.rounds=1", "partition.num_clients=2"]


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "idea.py").write_text(IDEA)
    return f"frozen={tmp_path / 'idea.py'}:Frozen"


@pytest.mark.slow
@pytest.mark.usefixtures("no_sweep_plots")
def test_a_sweep_gives_a_row_a_trial_and_the_command_line_goes_on_with_it(tmp_path, plugin, cli):
    job = [*JOB, "strategy.name=fedavg,frozen", f"output_dir={tmp_path / 'runs'}"]
    trials = fedgen.sweep(*job, plugins=load_plug_ins([plugin]))
    assert trials[["strategy.name", "seed"]].to_numpy().tolist() == [["fedavg", 0], ["frozen", 0]]
    assert trials["downstream.accuracy"][1] < 0.3 < trials["downstream.accuracy"][0]
    assert (trials["run"][1] / "metrics.json").exists()

    code, printed = cli("run", "-m", "--plugin", plugin, *job, "seed=0,1", "runtime=local")
    assert code == 0 and printed.count("is finished already") == 2
    assert pd.read_csv(tmp_path / "runs" / "paired.csv")["pairs"].tolist() == [2]


@pytest.mark.parametrize(
    ("typed", "message"),
    [("x=absent.py:X", "a file that exists"), ("x={}:Thawed", "that file has no Thawed")],
)
def test_a_mistake_in_the_flag_is_named(cli, tmp_path, plugin, typed, message):
    code, printed = cli("run", "--plugin", typed.format(tmp_path / "idea.py"))
    assert code == 1 and message in printed
