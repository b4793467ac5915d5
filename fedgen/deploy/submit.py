"""Runs a prepared folder through the coordinator's SuperLink, and follows it to its end."""

import hashlib
import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import httpx
from flwr.common.constant import SubStatus
from flwr.common.serde import user_config_to_proto
from flwr.proto import control_pb2 as control
from flwr.proto.fab_pb2 import Fab
from flwr.supercore.constant import NodeStatus
from flwr.supercore.control import ControlHttpClient

from fedgen.apps.coordinated import read_relayed
from fedgen.deploy.bundle import CoordinatorBundle
from fedgen.deploy.control import connect, not_running
from fedgen.deploy.fab import build_fab
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.runs.folder import RunFolder

# A ServerApp hears that it was stopped with its next heartbeat at the latest.
_STOP_SECONDS = 30


def submit(folder: RunFolder) -> None:
    """The ServerApp runs on this machine, and writes to `folder` itself."""
    runtime = folder.settings().runtime
    assert runtime.bundle is not None
    bundle = CoordinatorBundle.load(runtime.bundle)
    with folder.locked():
        pass  # Refused here, a second submission costs the sites nothing.
    with connect(bundle) as client:
        try:
            names = _wait_for_sites(client, runtime.join_timeout)
            run_id = _start(client, folder)
        except httpx.TransportError:
            raise not_running(bundle) from None
        except httpx.HTTPStatusError as error:
            raise FedgenError(f"The SuperLink refused the run: {error.response.text}") from None
        try:
            problem = _follow(client, run_id)
        except httpx.HTTPError:
            problem = "The coordinator stopped during the run. It must be running again first."
        except KeyboardInterrupt:
            log.info("Stopping the run.")
            with suppress(httpx.HTTPError):
                client.StopRun(control.StopRunRequest(run_id=run_id))
            raise
        finally:
            _wait_for_release(folder)
    if not folder.is_finished:
        # Until a site has answered, the ServerApp knows it by its node alone.
        for node, name in names.items():
            problem = problem.replace(f"node {node}", name)
        raise FedgenError(problem + _cure(folder))


def _cure(folder: RunFolder) -> str:
    resume = f"\nContinue with: fedgen resume {folder.path}"
    if folder.settings().privacy.name == "dp":
        return f"{resume}\nA new run would spend the sites' privacy budget again."
    return resume if folder.has_progress else ""


def _wait_for_sites(client: ControlHttpClient, seconds: float) -> dict[int, str]:
    """Returns their names by node."""
    deadline, said = time.monotonic() + seconds, None
    while True:
        nodes = client.ListNodes(control.ListNodesRequest()).nodes_info
        absent = ", ".join(sorted(node.name for node in nodes if node.status != NodeStatus.ONLINE))
        if not absent:
            return {node.node_id: node.name for node in nodes}
        if time.monotonic() > deadline:
            raise FedgenError(
                f"These sites did not join within runtime.join_timeout={seconds:g} s: {absent}. "
                "Each must run `fedgen deploy site`."
            )
        if absent != said:
            log.info("Waiting for %s to join.", said := absent)
        time.sleep(0.5)


def _start(client: ControlHttpClient, folder: RunFolder) -> int:
    fab = build_fab()
    request = control.StartRunRequest(
        fab=Fab(hash_str=hashlib.sha256(fab).hexdigest(), content=fab),
        override_config=user_config_to_proto({"run-folder": str(folder.path)}),
    )
    run_id = client.StartRun(request).run_id
    log.info("Started Flower run %d.", run_id)
    return run_id


def _follow(client: ControlHttpClient, run_id: int) -> str:
    """Shows the run's progress. Returns what went wrong, for the case that something did."""
    failure = None
    flower_output: deque[str] = deque(maxlen=40)
    for line in _output(client, run_id):
        if (relayed := read_relayed(line)) is None:
            flower_output.append(line)
        elif relayed[0] >= logging.ERROR:
            failure = relayed[1]
        else:
            log.log(relayed[0], "%s", relayed[1])
    status = client.ListRuns(control.ListRunsRequest(run_id=run_id)).run_dict[run_id].status
    if status.sub_status == SubStatus.STOPPED:
        return "The run was stopped."
    return failure or "\n".join([f"The run failed. {status.details}", *flower_output])


def _output(client: ControlHttpClient, run_id: int) -> Iterator[str]:
    rest = ""
    for piece in client.StreamLogs(control.StreamLogsRequest(run_id=run_id)):
        *lines, rest = (rest + piece.log_output).split("\n")
        yield from lines


def _wait_for_release(folder: RunFolder) -> None:
    """Until the ServerApp has let go of the folder, so that it can be resumed at once."""
    deadline = time.monotonic() + _STOP_SECONDS
    while time.monotonic() < deadline:
        with suppress(FedgenError), folder.locked():
            return
        time.sleep(0.2)
