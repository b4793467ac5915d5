"""Sites that bring their own files: who they are, and how often their files are read."""

import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from flwr.app import Error, Message
from messages import envelope_of, round_of

import fedgen
from fedgen.coordinator.pipeline import run_pipeline
from fedgen.runs.folder import RunFolder
from fedgen.runtimes.grid import FIRST_CLIENT_NODE
from fedgen.runtimes.local import LocalGrid
from fedgen.site import node
from fedgen.site.app import app

pytestmark = pytest.mark.slow


def write_sites(folder, sizes):
    folder.mkdir(exist_ok=True)
    for name, rows in sizes.items():
        values = np.random.default_rng([rows, *name.encode()]).integers(3, size=(rows, 2))
        pd.DataFrame(values, columns=["a", "b"]).to_csv(folder / f"{name}.csv", index=False)
    short = ["generator.rounds=3", "generator.local_epochs=1", "evaluation.generator=false"]
    return ["data=table", f"data.path={folder}", *short]


@pytest.fixture
def interrupted(run_with_mod, tmp_path):
    """A run of three sites that stopped after its first round."""
    paths = []

    def stop(message, context, call_next):
        if round_of(message) == 2:
            paths.append(envelope_of(message).settings.output_dir)
            raise InterruptedError
        return call_next(message, context)

    with pytest.raises(InterruptedError):
        run_with_mod(stop, "aggregation=plain", *write_sites(tmp_path, {"b": 40, "c": 41, "d": 42}))
    return RunFolder(paths[0])


def test_a_resumed_run_knows_its_sites_by_name(interrupted, tmp_path, cli):
    def refusal():
        code, printed = cli("resume", interrupted.path)
        assert code == 1
        return printed

    shutil.copy(tmp_path / "b.csv", tmp_path / "z.csv")
    assert "changed: z.csv is new." in refusal()
    (tmp_path / "c.csv").rename(tmp_path / "c.kept")
    assert "z.csv is new, c.csv is missing." in refusal()
    (tmp_path / "c.kept").rename(tmp_path / "c.csv")

    identity = json.loads((interrupted.path / "run.json").read_text())
    del identity["sites"]  # As in the oldest folders.
    (interrupted.path / "run.json").write_text(json.dumps(identity))
    assert "began with 3 sites" in refusal()
    (tmp_path / "z.csv").unlink()
    assert cli("resume", interrupted.path)[0] == 0


def test_a_resumed_run_says_that_a_site_has_other_rows_than_before(interrupted, tmp_path, cli):
    (pd.read_csv(tmp_path / "c.csv") // 2).to_csv(tmp_path / "c.csv", index=False)
    config = interrupted.path / "config.yaml"
    whole = config.read_text()
    config.write_text(whole[: whole.index("aggregation:")])
    assert "config.yaml is damaged" in cli("resume", interrupted.path)[1]
    config.write_text(whole)
    code, printed = cli("resume", interrupted.path)
    assert code == 0 and printed.count("have changed") == 1
    assert "The data of c.csv have changed" in printed


def test_real_sites_resume_with_a_quorum_and_a_late_one_joins(interrupted):
    deployed = interrupted.settings().changed("runtime", name="superlink", join_timeout=0.01)
    interrupted.write_settings(deployed)

    def late_third(message, context):
        if context.node_config["partition-id"] == 2 and round_of(message) == 2:
            return Message(Error(1, "offline"), reply_to=message)
        assert message.metadata.ttl < deployed.runtime.timeout + 10
        return app(message, context)

    grid = LocalGrid(late_third, 3)
    grid.get_node_ids = lambda: [FIRST_CLIENT_NODE]
    with pytest.raises(fedgen.FedgenError, match="needs 2 nodes, but 1 joined"):
        run_pipeline(grid, interrupted)
    grid.get_node_ids = lambda: [FIRST_CLIENT_NODE, FIRST_CLIENT_NODE + 1]
    run_pipeline(grid, interrupted)
    assert [line["clients"] for line in interrupted.history()] == [3, 2, 3]


def test_a_site_with_nearly_all_the_weight_is_named_in_the_report(tmp_path):
    job = write_sites(tmp_path / "sites", {"large": 600, "small": 30})
    result = fedgen.run(*job, f"output_dir={tmp_path / 'run'}")
    assert "large.csv says that it has 540 of all 570" in (result.path / "report.html").read_text()


def test_each_site_reads_its_file_once_however_many_messages_there_are(tmp_path, monkeypatch):
    reads, own_rows = Counter(), node.own_rows

    def counted(settings, path):
        reads[path.stem] += 1
        return own_rows(settings, path)

    monkeypatch.setattr(node, "own_rows", counted)
    sizes = dict.fromkeys("abcdefgh", 30)
    fedgen.run(*write_sites(tmp_path / "sites", sizes), f"output_dir={tmp_path / 'run'}")
    assert reads == dict.fromkeys(sizes, 1)
