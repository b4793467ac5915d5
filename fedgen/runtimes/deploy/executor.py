"""Starts a ServerApp for each run.

Flower leaves this to another program under `--isolation process`. Its own, `flower-superexec`,
puts each task's token on a command line.
"""

import os
import secrets
import sys
from contextlib import closing
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess

from fedgen.runtimes import flower
from fedgen.runtimes.deploy.processes import start_child

# Between two requests for a run, each of which the SuperLink holds.
_RUN_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class RuntimeApi:
    """Where the SuperLink hands out tasks, to whoever knows the secret."""

    address: str
    authority: bytes
    secret: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)


def execute_server_apps(superlink: BaseProcess, api: RuntimeApi) -> None:
    """Returns when the SuperLink has ended."""
    with closing(flower.TaskQueue(api.address, api.authority, api.secret)) as tasks:
        while superlink.is_alive():
            if token := tasks.next_token():
                start_child(_server_app, api, token)
            superlink.join(_RUN_POLL_SECONDS)


def _server_app(api: RuntimeApi, token: str) -> None:
    import numpy as np
    import torch

    # Every fork begins with the same random state.
    np.random.seed()
    torch.default_generator.seed()
    _forget_installed_fedgen()
    # Its output goes to whoever submitted the run.
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    flower.run_server_app(api.address, api.authority, token)


def _forget_installed_fedgen() -> None:
    """The ServerApp is the fedgen that came with the run."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "fedgen"]:
        del sys.modules[name]
