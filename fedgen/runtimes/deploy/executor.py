"""Starts a ServerApp or a ClientApp for each task of the SuperLink or the SuperNode.

Flower leaves this to another program under `--isolation process`. Its own, `flower-superexec`,
imports torch anew for every message and puts each task's token on a command line.
"""

import os
import secrets
import signal
import sys
from contextlib import closing
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess

from fedgen.progress import log
from fedgen.runtimes import flower
from fedgen.runtimes.deploy.processes import start_child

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
    with _tasks(api) as tasks:
        while superlink.is_alive():
            if token := tasks.next_token("server"):
                start_child(_server_app, api, token)
            superlink.join(_RUN_POLL_SECONDS)


def execute_client_apps(supernode: BaseProcess, api: RuntimeApi) -> None:
    """Returns when the SuperNode has ended, or would wait for an app that was killed."""
    apps: list[BaseProcess] = []
    with _tasks(api) as tasks:
        while supernode.is_alive():
            if token := tasks.next_token("client"):
                apps.append(start_child(_client_app, api, token))
            codes = {app: app.exitcode for app in apps}
            if any(code is not None and code < 0 for code in codes.values()):
                log.warning("The ClientApp was killed, perhaps for lack of memory.")
                return
            apps = [app for app, code in codes.items() if code is None]
            supernode.join(_MESSAGE_POLL_SECONDS)


def _tasks(api: RuntimeApi) -> closing[flower.TaskQueue]:
    return closing(flower.TaskQueue(api.address, api.authority, api.secret))


def _server_app(api: RuntimeApi, token: str) -> None:
    _forget_installed_fedgen()
    # Its output goes to whoever submitted the run.
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    flower.run_server_app(api.address, api.authority, token)


def _client_app(api: RuntimeApi, token: str) -> None:
    """The installed fedgen answers, whatever app came with the run."""
    import numpy as np
    import torch

    from fedgen.site.app import handle

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Every fork begins with the same random state.
    np.random.seed()
    torch.default_generator.seed()
    flower.answer_task(api.address, api.authority, token, handle)


def _forget_installed_fedgen() -> None:
    """The ServerApp is the fedgen that came with the run."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "fedgen"]:
        del sys.modules[name]
