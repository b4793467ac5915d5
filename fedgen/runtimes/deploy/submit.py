"""Runs a prepared folder through the coordinator's SuperLink, and follows it to its end."""

import logging
import time
from collections import deque
from contextlib import suppress

import httpx

from fedgen.coordinator.deployed import read_relayed
from fedgen.coordinator.joining import sites_needed
from fedgen.coordinator.protection import protection_of
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.runs.folder import RunFolder
from fedgen.runtimes import flower
from fedgen.runtimes.deploy.bundle import CoordinatorBundle
from fedgen.runtimes.deploy.control import connect, not_running
from fedgen.runtimes.deploy.fab import build_fab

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
            names = _wait_for_sites(client, runtime.join_timeout, sites_needed(folder))
            run_id = client.start(build_fab(), {"run-folder": str(folder.path)})
            log.info("Started Flower run %d.", run_id)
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
                client.stop(run_id)
            raise
        finally:
            _wait_for_release(folder)
    if not folder.is_finished:
        # Until a site has answered, the ServerApp knows it by its node alone.
        for node, name in names.items():
            problem = problem.replace(f"node {node}", name)
        raise FedgenError(problem + _cure(folder))


def _cure(folder: RunFolder) -> str:
    return "" if folder.is_withheld else protection_of(folder.settings()).resume_advice(folder)


def _wait_for_sites(client: flower.Control, seconds: float, needed: int) -> dict[int, str]:
    """Waits for all, and settles for `needed` when the time is up. Returns the names by node."""
    deadline, said = time.monotonic() + seconds, None
    while True:
        nodes = client.nodes()
        absent = ", ".join(sorted(name for _, name, is_online in nodes if not is_online))
        is_late = time.monotonic() > deadline
        if not absent or (is_late and sum(is_online for _, _, is_online in nodes) >= needed):
            return {node: name for node, name, _ in nodes}
        if is_late:
            raise FedgenError(
                f"These sites did not join within runtime.join_timeout={seconds:g} s: {absent}. "
                "Each must run `fedgen deploy site`."
            )
        if absent != said:
            log.info("Waiting for %s to join.", said := absent)
        time.sleep(0.5)


def _follow(client: flower.Control, run_id: int) -> str:
    """Shows the run's progress. Returns what went wrong, for the case that something did."""
    failure = None
    flower_output: deque[str] = deque(maxlen=40)
    for line in client.output(run_id):
        if (relayed := read_relayed(line)) is None:
            flower_output.append(line)
        elif relayed[0] >= logging.ERROR:
            failure = relayed[1]
        else:
            log.log(relayed[0], "%s", relayed[1])
    was_stopped, details = client.ending(run_id)
    if was_stopped:
        return "The run was stopped."
    return failure or "\n".join([f"The run failed. {details}", *flower_output])


def _wait_for_release(folder: RunFolder) -> None:
    """Until the ServerApp has let go of the folder, so that it can be resumed at once."""
    deadline = time.monotonic() + _STOP_SECONDS
    while time.monotonic() < deadline:
        with suppress(FedgenError), folder.locked():
            return
        time.sleep(0.2)
