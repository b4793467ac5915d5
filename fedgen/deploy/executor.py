"""Starts a ServerApp or a ClientApp for each task of the SuperLink or the SuperNode.

Flower leaves this to another program under `--isolation process`. Its own, `flower-superexec`,
imports torch anew for every message and puts each task's token on a command line.
"""

import os
import secrets
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from queue import Queue

import httpx
from flwr.proto.runtime_pb2 import AcquireTaskRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.interceptors import SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient

from fedgen.deploy.processes import start_child
from fedgen.progress import log

_RUN_POLL_SECONDS = 1.0
_MESSAGE_POLL_SECONDS = 0.3


@dataclass(frozen=True)
class RuntimeApi:
    """Where a SuperLink or a SuperNode hands out tasks, to whoever knows the secret."""

    address: str
    authority: bytes
    secret: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)


def execute_server_apps(superlink: BaseProcess, api: RuntimeApi) -> None:
    """Returns when the SuperLink has ended."""
    with _client(api) as client:
        while superlink.is_alive():
            _start_next(client, api, TaskType.SERVER_APP, _server_app)
            superlink.join(_RUN_POLL_SECONDS)


def execute_client_apps(supernode: BaseProcess, api: RuntimeApi) -> None:
    """Returns when the SuperNode has ended, or would wait for an app that was killed."""
    apps: list[BaseProcess] = []
    with _client(api) as client:
        while supernode.is_alive():
            if app := _start_next(client, api, TaskType.CLIENT_APP, _client_app):
                apps.append(app)
            codes = {app: app.exitcode for app in apps}
            if any(code is not None and code < 0 for code in codes.values()):
                log.warning("The ClientApp was killed, perhaps for lack of memory.")
                return
            apps = [app for app, code in codes.items() if code is None]
            supernode.join(_MESSAGE_POLL_SECONDS)


def _client(api: RuntimeApi) -> RuntimeHttpClient:
    signer = SuperExecAuthHttpInterceptor(
        master_secret=api.secret, protected_methods=frozenset({"/flwr.proto.Runtime/AcquireTask"})
    )
    return RuntimeHttpClient.from_server_address(api.address, False, api.authority, [signer])


def _start_next(
    client: RuntimeHttpClient,
    api: RuntimeApi,
    kind: TaskType,
    run: Callable[[RuntimeApi, str], None],
) -> BaseProcess | None:
    try:
        token = client.AcquireTask(AcquireTaskRequest(supported_task_types=[kind])).token
    except httpx.HTTPError:  # It is still starting, or has just ended.
        return None
    return start_child(run, api, token) if token else None


def _server_app(api: RuntimeApi, token: str) -> None:
    from flwr.supercore.logger import mirror_output_to_queue
    from flwr.superlink.runtime import run_serverapp

    _forget_installed_fedgen()
    # Its output goes to whoever submitted the run.
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    output: Queue[str | None] = Queue()
    mirror_output_to_queue(output)
    run_serverapp(api.address, output, token, False, api.authority)


def _client_app(api: RuntimeApi, token: str) -> None:
    import numpy as np
    import torch
    from flwr.supernode.runtime.run_clientapp import run_clientapp

    # Every fork begins with the same random state.
    np.random.seed()
    torch.default_generator.seed()
    _forget_installed_fedgen()
    run_clientapp(api.address, token, False, api.authority)


def _forget_installed_fedgen() -> None:
    """The app is the fedgen that came with the run."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "fedgen"]:
        del sys.modules[name]
