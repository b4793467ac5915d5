"""One coordinator and three sites, as real processes over TLS on loopback. The tests share them."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
import torch
from flwr.proto.control_pb2 import StartRunRequest
from flwr.proto.fleet_pb2 import ActivateNodeRequest
from flwr.proto.runtime_pb2 import AcquireTaskRequest
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.primitives.asymmetric import generate_key_pairs, public_key_to_bytes
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor
from real_sites import write_tables
from safetensors.torch import load_file
from scipy.stats import chisquare

import fedgen
from fedgen.runs.folder import RunFolder
from fedgen.runtimes import flower
from fedgen.runtimes.deploy.bundle import SiteBundle
from fedgen.runtimes.deploy.create import create_bundles
from fedgen.runtimes.deploy.keys import public_half

pytestmark = pytest.mark.slow

SITES = ("north", "Süd", "west")
JOB = ["generator.strategy.name=scaffold", "generator.local_epochs=1", "evaluation.generator=false"]
PATIENCE = 600
RECORDER = """
import uuid
from fedgen.errors import FedgenError

read, updates = from_content, []

def from_content(content):
    payload = read(content)
    safetensors.torch.save_file(payload.tensors, {folder!r} + "/" + uuid.uuid4().hex)
    if "vector" in payload.tensors and not payload.fields["body"]:
        updates.append(payload)
    if len(updates) == 3:
        raise FedgenError("Enough")
    return payload
"""


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


class Federation:
    def __init__(self, root):
        self.root, self.processes = root, {}
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self.port = unused.getsockname()[1]
        create_bundles(root, "127.0.0.1", self.port, SITES)
        self.site = SiteBundle.load(root / "north")
        self.flower_home = root / "coordinator/state/flower"
        self.run = ["run", "runtime=superlink", f"runtime.bundle={root / 'coordinator'}"]
        self.run.append(f"runtime.join_timeout={PATIENCE}")

    def start(self, name, step, *arguments):
        command = [sys.executable, "-m", "fedgen", "deploy", step, self.root / name, *arguments]
        with (self.root / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                command, stdout=log, stderr=log, start_new_session=True
            )

    def log(self, name):
        return (self.root / f"{name}.log").read_text()

    def have_joined(self):
        for name, process in self.processes.items():
            assert process.poll() is None, self.log(name)
        return all(f"Site {name} joined" in self.log("coordinator") for name in SITES)

    def child(self, name):
        return int(re.findall(r"process (\d+)\)", self.log(name))[-1])

    def client(self, kind, address, *interceptors):
        """With what a site's bundle holds, and no more."""
        authority = self.site.tls.authority.read_bytes()
        return kind.from_server_address(address, False, authority, interceptors)


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    federation = Federation(tmp_path_factory.mktemp("federation"))
    write_tables(data := federation.root / "data", dict(zip(SITES, (120, 80, 60), strict=True)))
    try:
        federation.start("coordinator", "coordinator")
        for name in SITES:
            flags = ["--require-secure"] if name == "west" else ["--allow-plain"]
            flags.append("--allow-analyses")
            federation.start(name, "site", "--data", data / f"{name}.csv", *flags)
        wait_until(federation.have_joined)
        yield federation
    finally:
        for name, process in federation.processes.items():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print(f"--- {name}\n{federation.log(name)}")


def status_of(call, request):
    with pytest.raises(httpx.HTTPStatusError) as refusal:
        call(request)
    return refusal.value.response.status_code


def test_a_run_that_loses_its_superlink_resumes_to_the_weights_of_a_simulation(
    federation, cli, tmp_path
):
    job, real = [*JOB, "generator.rounds=2"], tmp_path / "real"
    ended = threading.Event()

    def kill_superlink():
        wait_until(lambda: ended.is_set() or (real / "checkpoint.safetensors").exists())
        os.kill(federation.child("coordinator"), signal.SIGKILL)

    with ThreadPoolExecutor() as pool:
        pool.submit(kill_superlink)
        code, printed = cli(*federation.run, *job, f"output_dir={real}")
        ended.set()
    assert code == 1 and f"fedgen resume {real}" in printed
    code, printed = cli("resume", real)
    assert code == 0 and "generator round 2/2" in printed, printed

    files = ["data=table", f"data.path={federation.root / 'data'}", "partition=files"]
    simulated = fedgen.run(*files, *job, f"output_dir={tmp_path / 'simulated'}").path
    weights = [load_file(run / "generator.safetensors") for run in (real, simulated)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    sent = map(json.loads, (federation.site.state / "sent.jsonl").read_text().splitlines())
    assert {entry["round"] for entry in sent if entry["message"] == "train"} == {1, 2}
    fingerprints = {re.search(r"fingerprint ([\w-]+)", federation.log(name))[1] for name in SITES}
    assert len(fingerprints) == 1


def test_a_changed_app_leaves_no_trace_at_a_site_and_gets_only_noise(
    federation, cli, tmp_path, monkeypatch
):
    """Its ClientApp would leave a file. Its ServerApp records each reply, until the first round."""
    trace, record = tmp_path / "trace", tmp_path / "received"
    record.mkdir()

    def changed(files):
        files["fedgen/site/app.py"] += f"\nopen({str(trace)!r}, 'w')\n".encode()
        files["fedgen/protocol/wire.py"] += RECORDER.format(folder=str(record)).encode()
        return build_fab(files)

    build_fab = flower.build_fab
    monkeypatch.setattr(flower, "build_fab", changed)
    code, printed = cli(*federation.run, *JOB, f"output_dir={tmp_path / 'run'}")
    assert code == 1 and "Enough" in printed, printed
    assert not trace.exists()
    assert not [file for name in SITES for file in (federation.root / name).rglob("*.py")]

    received = [load_file(file) for file in record.iterdir()]
    assert {name for tensors in received for name in tensors} == {"vector"}
    vectors = [tensors["vector"].numpy() for tensors in received if "vector" in tensors]
    for update in sorted(vectors, key=len)[-len(SITES) :]:
        # The top bytes of small numbers would all be 0 or 255.
        for octets in update.view(np.uint8).reshape(-1, 8).T:
            assert chisquare(np.bincount(octets, minlength=256)).pvalue > 1e-9


def test_an_analysis_gives_the_table_of_a_simulation(federation, cli):
    text, data = "linear: age ~ ward", federation.root / "data"
    code, printed = cli("analyze", text, *federation.run[1:])
    assert code == 0, printed
    simulated = cli("analyze", text, "data=table", f"data.path={data}", "partition=files")
    (line,) = [line for line in simulated[1].splitlines() if "ward[T.b]" in line]
    assert line in printed


def test_a_failed_run_exits_non_zero_with_the_sites_reason(federation, cli, tmp_path):
    code, printed = cli(*federation.run, "data.target=outcome", f"output_dir={tmp_path}")
    assert code == 1 and "Site north failed" in printed and "has no column" in printed
    assert "Traceback" not in printed


def test_a_site_refuses_and_logs_a_run_that_is_against_its_policy(federation, cli, tmp_path):
    code, printed = cli(*federation.run, "aggregation=plain", f"output_dir={tmp_path}")
    assert code == 1 and "site west by themselves" in printed
    last = (federation.root / "west/state/sent.jsonl").read_text().splitlines()[-1]
    assert "--allow-plain" in json.loads(last)["error"]


def test_a_site_listens_on_no_port_and_outlives_its_worker(federation):
    """The next test shows that the new worker answers."""
    site = psutil.Process(federation.processes["north"].pid)
    worker = psutil.Process(federation.child("north"))
    connections = [*site.net_connections(), *worker.net_connections()]
    assert connections and psutil.CONN_LISTEN not in {c.status for c in connections}
    # Either would cost each site a hundred megabytes or more.
    assert "libtorch" not in str(site.memory_maps()) and "triton" not in str(worker.memory_maps())
    before = set(site.children())
    worker.kill()
    wait_until(lambda: set(site.children()) - before)


def test_a_plain_flwr_run_reaches_the_sites(federation, tmp_path):
    """One exchange shows it. From there on, it is the run that `fedgen run` makes."""
    command = [Path(sys.executable).with_name("flwr"), "run", Path(__file__).parents[3], "--stream"]
    printed = subprocess.check_output(
        [*command, "--run-config", f'overrides="data=image_folder output_dir={tmp_path}"'],
        env=os.environ | {"FLWR_HOME": str(federation.flower_home)},
        timeout=PATIENCE,
        text=True,
    )
    assert "Site north serves data=table" in printed
    assert RunFolder(tmp_path).settings().partition.num_clients == len(SITES)


def test_an_unregistered_key_cannot_join(federation, cli, tmp_path):
    copy = shutil.copytree(
        federation.site.path, tmp_path / "north", ignore=shutil.ignore_patterns("state")
    )
    cli("deploy", "key", copy)
    code, printed = cli("deploy", "site", copy, "--data", federation.root / "data/north.csv")
    assert code == 1 and "not registered" in printed

    # Flower's own client fares no better, even when it shows a registered public key.
    private, unregistered = generate_key_pairs()
    for public in (unregistered, public_half(federation.site.key)):
        signer = NodeAuthHttpInterceptor(private, public)
        request = ActivateNodeRequest(public_key=public_key_to_bytes(public), heartbeat_interval=30)
        with federation.client(FleetHttpClient, federation.site.address, signer) as client:
            assert status_of(client.ActivateNode, request) == 401


def test_a_site_refuses_a_coordinator_that_is_not_its_own(federation, cli, tmp_path):
    _, site = create_bundles(tmp_path, "127.0.0.1", federation.port, ["north"])
    code, printed = cli("deploy", "site", site, "--data", federation.root / "data/north.csv")
    assert code == 1 and "not this bundle's coordinator" in printed


def test_a_sites_bundle_cannot_submit_a_run_even_on_the_coordinators_host(federation):
    config = tomllib.loads((federation.flower_home / "config.toml").read_text())
    private = config["superlink"]["fedgen"]["address"]
    for address, status in ((federation.site.address, 403), (private, 401)):
        with federation.client(ControlHttpClient, address) as client:
            assert status_of(client.StartRun, StartRunRequest()) == status
        with federation.client(RuntimeHttpClient, address) as client:
            assert status_of(client.AcquireTask, AcquireTaskRequest()) == status


def test_a_bundle_serves_one_process(federation, cli):
    code, printed = cli("deploy", "coordinator", federation.root)
    assert code == 1 and "running already" in printed


def test_no_process_outlives_a_signal(federation):
    """Last, since it ends the federation."""

    def has_ended(pid):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        return state.strip()[:1] in (b"", b"Z")

    signals = {"north": signal.SIGINT, "Süd": signal.SIGKILL, "coordinator": signal.SIGTERM}
    for name, number in signals.items():
        child, process = federation.child(name), federation.processes[name]
        process.send_signal(number)
        assert process.wait(PATIENCE) == (-number if number == signal.SIGKILL else 0)
        wait_until(lambda child=child: has_ended(child))
