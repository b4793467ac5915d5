"""One seed gives the same weights on every runtime, however often the run is broken off."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from messages import envelope_of, query_of, round_of
from safetensors.torch import load_file

import fedgen
from fedgen.offline import ray_home
from fedgen.runs.folder import RunFolder

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).parents[2]
FEDGEN = [sys.executable, "-m", "fedgen"]


@pytest.fixture
def no_report(monkeypatch):
    """Its plots take longer than these runs."""
    monkeypatch.setattr("fedgen.coordinator.pipeline.write_report", lambda *_, **__: None)


def assert_same_weights(first, second):
    for name in ("generator.safetensors", "downstream.safetensors"):
        torch.testing.assert_close(
            load_file(first / name), load_file(second / name), rtol=0, atol=0
        )


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, "the run ended too early"
        time.sleep(0.02)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_ray_gives_the_local_weights_and_stays_on_loopback(quick, quick_run, tmp_path):
    (home := tmp_path / "home").mkdir()
    command = [*FEDGEN, "run", *quick, f"output_dir={tmp_path / 'run'}"]
    with psutil.Popen(command, env=os.environ | {"HOME": str(home)}) as process:
        wait_for((tmp_path / "run" / "checkpoint.safetensors").exists, process)
        children = process.children(recursive=True)
        (server,) = [child for child in children if child.name() == "gcs_server"]
        assert server.environ()["RAY_AUTH_MODE"] == "token"
        listening = {
            connection.laddr.ip.removeprefix("::ffff:")
            for connection in psutil.net_connections()
            if connection.status == "LISTEN" and connection.pid in {p.pid for p in children}
        }
    assert process.returncode == 0
    assert listening == {"127.0.0.1"}
    assert_same_weights(tmp_path / "run", quick_run.path)
    assert psutil.wait_procs(children, timeout=60)[1] == []
    assert not (home / "ray_bootstrap_config.yaml").exists()


def test_a_dead_ray_worker_is_replaced(tmp_path):
    plain = ["generator=none", "partition.num_clients=3", "downstream.rounds=30"]
    command = [*FEDGEN, "run", *plain, "runtime.workers=1", f"output_dir={tmp_path}"]
    with psutil.Popen([*command, "downstream.local_epochs=1"]) as process:
        wait_for((tmp_path / "checkpoint.safetensors").exists, process)
        (worker,) = [p for p in process.children(recursive=True) if "_Worker" in p.name()]
        worker.kill()
    assert process.returncode == 0
    clients = [line["clients"] for line in RunFolder(tmp_path).history()[1:]]
    assert sorted(clients) == [2] + [3] * 29


def test_flwr_run_gives_the_local_weights(quick, quick_run, tmp_path):
    (home := tmp_path / "home").mkdir()
    port, scripts = free_port(), Path(sys.executable).parent
    environment = os.environ | ray_home(home)
    environment |= {"PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}"}
    environment |= {"FLWR_HOME": str(home), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    # Started here, and not by `flwr run`, so that this test can end it.
    (home / "config.toml").write_text(
        f'[superlink]\ndefault = "own"\n[superlink.own]\naddress = "127.0.0.1:{port}"\n'
        "insecure = true\n"
    )
    overrides = shlex.join([*quick, f"output_dir={tmp_path / 'run'}"])
    link = [scripts / "flower-superlink", "--insecure", "--simulation", "--host", "127.0.0.1"]
    superlink = psutil.Popen([*link, "--port", str(port)], env=environment, cwd=home)
    try:
        wait_for(lambda: any(c.laddr.port == port for c in superlink.net_connections()), superlink)
        subprocess.run(
            [
                *(scripts / "flwr", "run", PROJECT, "--stream"),
                *("--federation-config", "num-supernodes=3 client-resources-num-cpus=1"),
                *("--run-config", f'overrides="{overrides}"'),
            ],
            env=environment,
            check=True,
            timeout=900,
        )
    finally:
        processes = [*superlink.children(recursive=True), superlink]
        superlink.terminate()
        for survivor in psutil.wait_procs(processes, timeout=10)[1]:
            survivor.kill()
    assert_same_weights(tmp_path / "run", quick_run.path)


@pytest.mark.usefixtures("no_report")
def test_a_killed_run_resumes_to_the_same_weights(quick, tmp_path, cli):
    job = [*quick, "runtime=local", "downstream.rounds=4", "downstream.strategy.name=scaffold"]
    unbroken = fedgen.run(*job, f"output_dir={tmp_path / 'unbroken'}")
    folder = RunFolder(tmp_path / "killed")
    with subprocess.Popen([*FEDGEN, "run", *job, f"output_dir={folder.path}"]) as process:
        wait_for(lambda: len(folder.history()) >= 5, process)
        process.kill()
    assert "fedgen resume" in cli("run", *job, f"output_dir={folder.path}")[1]
    assert cli("resume", folder.path)[0] == 0
    assert_same_weights(folder.path, unbroken.path)
    assert len(folder.history()) == len(RunFolder(unbroken.path).history())


@pytest.mark.usefixtures("no_report")
def test_a_run_resumes_from_any_message(run_with_mod, quick, tmp_path, cli):
    """The folder is copied after each exchange's first reply, when one client is a round ahead."""
    copies = []

    def copy_folder(message, context, call_next):
        reply = call_next(message, context)
        query = query_of(message)
        if is_first(context) and (round_of(message) or getattr(query, "step", None) == 0):
            copies.append(tmp_path / str(len(copies)))
            shutil.copytree(envelope_of(message).settings.output_dir, copies[-1])
        return reply

    def is_first(context):
        return context.node_config["partition-id"] == 0

    stateful = ["generator.keep_optimizer=true", "downstream.keep_optimizer=true"]
    stateful += ["downstream.refit_head=true"]
    unbroken = run_with_mod(copy_folder, *quick, *stateful, "downstream.strategy.name=fedavgm")
    assert len(copies) == 6
    for copy in copies:
        assert cli("resume", copy)[0] == 0
        assert_same_weights(copy, unbroken.path)


@pytest.mark.usefixtures("no_sweep_plots")
def test_a_sweep_runs_each_job_once(tmp_path, cli):
    sweep = ["-m", "seed=0,1", "generator=none", "downstream.rounds=1", "runtime=local"]
    sweep += ["downstream=linear", "partition.num_clients=2", "downstream.local_epochs=1"]
    sweep.append(f"output_dir={tmp_path}")
    assert cli("run", *sweep)[0] == 0
    first, second = sorted(tmp_path.glob("*/downstream.safetensors"))
    assert first.read_bytes() != second.read_bytes()

    written = first.stat().st_mtime_ns
    shutil.rmtree(second.parent)
    code, printed = cli("run", *sweep)
    assert (code, first.stat().st_mtime_ns, second.exists()) == (0, written, True)
    assert "0_seed=0 is finished already" in printed
    assert "other settings" in cli("run", *sweep, "partition.alpha=5")[1]
    assert "other settings" in cli("run", *(a for a in sweep if "epochs" not in a))[1]

    grown = [a.replace("seed=0,1", "seed=2,0,1") for a in sweep]
    assert cli("run", *grown)[1].count("is finished already") == 2
    assert (tmp_path / "summary.csv").read_text().splitlines()[1].startswith("digits,3,")
    assert len(list(tmp_path.glob("*/run.json"))) == 3

    # As a release with other defaults left it.
    identity = {"format_version": 1, "key": "0", "request": "other"}
    first.with_name("run.json").write_text(json.dumps(identity))
    code, printed = cli("run", *sweep)
    assert code == 0 and "keeps the settings that it began with" in printed
    assert "other settings" in cli("run", *sweep, "downstream.rounds=2")[1]
