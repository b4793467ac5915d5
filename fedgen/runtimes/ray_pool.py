"""Clients share a pool of Ray actors."""

import logging
import math
import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from flwr.app import Error, Message
from flwr.clientapp import ClientApp

from fedgen.config.settings import Settings
from fedgen.errors import FedgenError
from fedgen.offline import environment, ray_home
from fedgen.progress import counting, log, stage
from fedgen.registry import passed_classes, passing
from fedgen.runtimes import flower
from fedgen.runtimes.grid import SimulatedGrid, call_client
from fedgen.warning_groups import WarningGroups

# Ray reads this when it is imported. Without it a private Ray listens on every interface.
with environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}):
    import ray

# The GPU memory that a worker is expected to take: CUDA's own, a model, and a batch's activations.
_WORKER_BYTES = 4 * 2**30


class _Worker:
    def __init__(
        self, app: ClientApp, clients: int, home: str | None, plug_ins: dict[str, Any]
    ) -> None:
        self._app, self._clients, self._plug_ins = app, clients, plug_ins
        log.handlers, log.propagate = [logging.NullHandler()], False
        if home is not None:  # Caches belong in the user's home, not in Ray's stand-in.
            os.environ["HOME"] = home

    def handle(self, message: Message) -> tuple[Message, dict[str, list[str]]]:
        """The reply, and the client's warnings for the run to show and report."""
        log.filters = [warnings := WarningGroups()]
        with passing(self._plug_ins):
            return call_client(self._app, message, self._clients), warnings.by_kind


class RayGrid(SimulatedGrid):
    def __init__(self, app: ClientApp, clients: int, settings: Settings) -> None:
        super().__init__(clients)
        runtime, nodes = settings.runtime, [n["Resources"] for n in ray.nodes() if n["Alive"]]
        count, gpu_share = _pool_size(nodes, clients, settings, _workers_a_gpu(settings))
        actor: Any = ray.remote(_Worker)
        self._actor = actor.options(
            num_cpus=runtime.threads, num_gpus=gpu_share, scheduling_strategy="SPREAD"
        )
        home = None if runtime.address else os.environ.get("HOME")
        self._arguments = (app, clients, home, passed_classes())
        # A cluster's machines share no disk, so there a client stays with one worker.
        self._pinned = runtime.address is not None
        self._workers = [self._actor.remote(*self._arguments) for _ in range(count)]
        log.info("Ray: %d workers on %s", count, settings.device)

    def deliver(self, messages: list[Message], timeout: float | None) -> list[Message]:
        deadline = None if timeout is None else time.monotonic() + timeout
        waiting, replies = list(messages), []
        running: dict[Any, tuple[int, Message]] = {}
        with counting("sites", len(messages)) as counter:
            while waiting or running:
                self._start(waiting, running)
                left = None if deadline is None else max(0, deadline - time.monotonic())
                done, _ = ray.wait(list(running), timeout=left)
                if not done:
                    # Left running, they would delay every later round.
                    for slot, _ in running.values():
                        self._replace(slot)
                    break
                slot, message = running.pop(done[0])
                try:
                    replies.append(_with_warnings_logged(*ray.get(done[0])))
                except ray.exceptions.RayError as error:
                    self._replace(slot)
                    reason = f"its Ray worker died ({type(error).__name__})"
                    replies.append(Message(Error(flower.APP_CRASHED, reason), reply_to=message))
                counter.advance()
        return replies

    def close(self) -> None:
        for worker in self._workers:
            ray.kill(worker)

    def _start(self, waiting: list[Message], running: dict[Any, tuple[int, Message]]) -> None:
        size = len(self._workers)
        for slot in set(range(size)) - {slot for slot, _ in running.values()}:
            for position, message in enumerate(waiting):
                if not self._pinned or message.metadata.dst_node_id % size == slot:
                    running[self._workers[slot].handle.remote(message)] = (
                        slot,
                        waiting.pop(position),
                    )
                    break

    def _replace(self, slot: int) -> None:
        ray.kill(self._workers[slot])
        self._workers[slot] = self._actor.remote(*self._arguments)


def _with_warnings_logged(reply: Message, warnings: dict[str, list[str]]) -> Message:
    for kind, texts in warnings.items():
        for text in texts:
            log.warning("%s", text, extra={"kind": kind})
    return reply


def _workers_a_gpu(settings: Settings) -> int:
    """By the free memory of this machine's fullest GPU. A cluster's is not known, so it gets 1."""
    device = torch.device(settings.device)
    if device.type != "cuda" or settings.runtime.address or not torch.cuda.is_available():
        return 1
    gpus = range(torch.cuda.device_count()) if device.index is None else [device.index]
    return max(1, min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus) // _WORKER_BYTES)


def _pool_size(
    nodes: list[dict[str, float]], clients: int, settings: Settings, workers_a_gpu: int = 1
) -> tuple[int, float]:
    """The number of workers and each one's share of a GPU. A worker cannot span two nodes."""
    runtime, on_gpu = settings.runtime, settings.device == "cuda"
    if runtime.address and settings.device.startswith("cuda:"):
        raise FedgenError(f"device={settings.device}: a cluster deals out its own GPUs. Use cuda.")
    if on_gpu and not (nodes := [node for node in nodes if node.get("GPU", 0) >= 1]):
        raise FedgenError("device=cuda, but Ray has no GPU. Use device=cpu.")
    rooms = [int(node.get("CPU", 0)) // runtime.threads for node in nodes]
    fitting = sum(rooms)
    if on_gpu:
        on_gpus = (workers_a_gpu * int(node["GPU"]) for node in nodes)
        fitting = sum(map(min, rooms, on_gpus))
    elif settings.device != "cpu":
        fitting = min(fitting, workers_a_gpu)
    count = min(runtime.workers or fitting, clients)
    if not 1 <= count <= sum(rooms):
        cpus = " + ".join(f"{node.get('CPU', 0):g}" for node in nodes)
        raise FedgenError(
            f"Ray has {cpus} CPUs, too few for {max(count, 1)} workers of "
            f"{runtime.threads} threads. Lower runtime.workers or runtime.threads."
        )
    if not on_gpu:
        return count, 0
    per_gpu, gpus = 1, [int(node["GPU"]) for node in nodes]
    while (
        sum(min(room, per_gpu * gpu_count) for room, gpu_count in zip(rooms, gpus, strict=True))
        < count
    ):
        per_gpu += 1
    # A share cannot span two GPUs, and Ray counts in steps of 0.0001.
    return count, math.floor(10_000 / per_gpu) / 10_000


@contextmanager
def ray_grid(app: ClientApp, clients: int, settings: Settings) -> Iterator[RayGrid]:
    """A Ray that the caller started is used as it is, and left running."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            if settings.runtime.address:
                _join(settings.runtime.address)
            else:
                stack.enter_context(_with_token())
                scratch = tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)
                _start_private(Path(stack.enter_context(scratch)))
            stack.callback(ray.shutdown)
        grid = RayGrid(app, clients, settings)
        stack.callback(grid.close)
        yield grid


def _join(address: str) -> None:
    try:
        ray.init(address=address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise FedgenError(f"No Ray cluster answers at runtime.address={address}: {error}") from None


@contextmanager
def _with_token() -> Iterator[None]:
    """Without one, any user of the machine could run code on a private Ray through its ports."""
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    try:
        with environment(token):
            _read_token_again()
            yield
    finally:
        _read_token_again()


def _read_token_again() -> None:
    """Ray reads both variables once in a process, which may later join a cluster without them."""
    internals: Any = ray._raylet
    internals.AuthenticationTokenLoader.instance().reset_cache()
    internals.Config.initialize("")


def _start_private(scratch: Path) -> None:
    quiet = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
    with stage("Starting Ray"), environment(ray_home(scratch) | quiet):
        ray.init(
            address="local",
            include_dashboard=False,
            logging_level=logging.ERROR,
            _temp_dir=str(scratch),
        )
