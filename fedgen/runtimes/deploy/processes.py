"""Child processes that never outlive their parent.

Their arguments reach them through a pipe: a command line would show Flower's tokens to every
user of the machine.
"""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from types import FrameType
from typing import Any

from fedgen.offline import environment
from fedgen.progress import log, show_log
from fedgen.runtimes.deploy.keys import LOOPBACK

_GRACE_SECONDS = 10


@contextmanager
def service() -> Iterator[None]:
    """The block in which children may be started. A signal ends it, and them, in good order."""
    no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    variables = {
        "FLWR_LOG_LEVEL": os.environ.get("FLWR_LOG_LEVEL", "WARNING"),
        "no_proxy": no_proxy if no_proxy == "*" else f"{LOOPBACK},{no_proxy}",
        # The usual check for a GPU starts CUDA, which a forked child could then not use.
        "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    }
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signals.append(signal.SIGHUP)

    def interrupt(_signal: int, _frame: FrameType | None) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    before = {number: signal.signal(number, interrupt) for number in signals}
    try:
        with environment(variables):
            try:
                yield
            finally:
                stop_children()
    except KeyboardInterrupt:
        log.info("Stopped.")
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def start_child(
    target: Callable[..., None], *arguments: Any, method: str = "forkserver"
) -> BaseProcess:
    """A fork starts at once, but the server that it comes from stays, and holds memory."""
    context: Any = multiprocessing.get_context(method)
    child = context.Process(target=_child_main, args=(target, arguments))
    child.start()
    return child


def stop_children() -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    while children := multiprocessing.active_children():
        # Repeated, since a child ignores the signal until Flower has set its handler.
        for child in children:
            if time.monotonic() < deadline:
                child.terminate()
            else:
                child.kill()
        time.sleep(0.2)


def _child_main(target: Callable[..., None], arguments: Sequence[Any]) -> None:
    # Flower restores these on the first signal. Ctrl-C reaches the whole process group, and the
    # parent's signal that follows must not cut short a child's clean end.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.freeze()  # Or a collection would visit, and so copy, all that the fork shares.
    show_log()
    target(*arguments)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_GRACE_SECONDS / 2)
    os._exit(1)
