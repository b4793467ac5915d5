"""Machines made of Linux network namespaces, joined by a bridge. Needs `unshare`, `ip` and `tc`.

All of it lives in a user namespace of its own, so it needs no root and leaves the host's
network alone.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

HUB = "10.77.0.1"
_INSIDE = "FEDGEN_BENCHMARK_NAMESPACE"


def enter_own_network() -> None:
    """Starts this script again as the hub of an empty network."""
    if _INSIDE not in os.environ:
        command = ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv]
        os.execvpe(command[0], command, os.environ | {_INSIDE: "1"})
    _ip("link set lo up")
    _ip("link add bridge0 type bridge")
    _ip(f"address add {HUB}/24 dev bridge0")
    _ip("link set bridge0 up")


def _ip(words: str, prefix: tuple[str, ...] = ()) -> None:
    subprocess.run([*prefix, "ip", *words.split()], check=True)


class Machine:
    """Runs one command at a time. Without a `number`, it is the hub."""

    def __init__(self, log: Path, number: int | None = None) -> None:
        self.log, self._cable = log, f"cable{number}"
        self.process: subprocess.Popen[bytes] | None = None
        self._enter: tuple[str, ...] = ()
        if number is None:
            return
        # `cat` holds the namespace until this script ends and its pipe closes.
        self._holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._holder.stdout.readline()
        self._enter = ("nsenter", f"--net=/proc/{self._holder.pid}/ns/net")
        _ip(f"link add {self._cable} type veth peer name eth0 netns {self._holder.pid}")
        _ip(f"link set {self._cable} master bridge0 up")
        _ip(f"address add 10.77.0.{number + 2}/24 dev eth0", self._enter)
        _ip("link set eth0 up", self._enter)
        _ip("link set lo up", self._enter)

    @contextmanager
    def slowed(self, rate: str) -> Iterator[None]:
        """Limits what the machine sends."""
        queue = [*self._enter, "tc", "qdisc"]
        limit = f"add dev eth0 root tbf rate {rate} burst 16kb latency 1s"
        subprocess.run([*queue, *limit.split()], check=True)
        yield
        subprocess.run([*queue, "del", "dev", "eth0", "root"], check=True)

    def start(self, *command: object) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self._enter, *map(str, command)], stdout=log, stderr=log, start_new_session=True
            )

    def kill(self) -> None:
        """Every process of the command at once, as in a power cut."""
        if self.process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def plug(self, is_in: bool) -> None:
        _ip(f"link set {self._cable} {'up' if is_in else 'down'}")
