"""The process in which a site reads its rows and answers, with the fedgen that it installed.

It alone imports torch. The site's connection lies in its parent, so heartbeats go on however
busy it is, and a site outlives a worker that runs out of memory.
"""

import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

from flwr.app import Context, Message, RecordDict

from fedgen.errors import FedgenError
from fedgen.runtimes.deploy.processes import start_child
from fedgen.site.operator import Operator

# A worker that has had no message for so long is replaced, which frees the memory of its rows.
_WARM_SECONDS = 300


class WorkerEnded(FedgenError):
    pass


class Worker:
    def __init__(self) -> None:
        self._answered_at: float | None = None
        self._start()

    def kind_of_data(self, operator: Operator) -> str:
        return self._call(_check_data, operator)

    def answer(self, operator: Operator, message: Message) -> Message:
        reply = self._call(_answer, operator, message)
        self._answered_at = time.monotonic()
        return reply

    def renew_if_idle(self) -> None:
        is_idle = self._answered_at and time.monotonic() > self._answered_at + _WARM_SECONDS
        if is_idle or not self.process.is_alive():
            self.renew()

    def renew(self) -> None:
        self._calls.close()
        self.process.kill()
        self.process.join()
        self._start()

    def _start(self) -> None:
        self._answered_at = None
        self._calls, far_end = Pipe()
        with far_end:
            self.process = start_child(_serve, far_end, method="spawn")

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            self._calls.send((function, arguments))
            result = self._calls.recv()
        except (EOFError, ConnectionError):
            raise WorkerEnded(
                "The site's worker has failed or was killed, perhaps for lack of memory."
            ) from None
        if isinstance(result, FedgenError):
            raise result
        return result


def _serve(calls: Connection) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    import fedgen.site.app  # noqa: F401  (So that a run does not wait for the import.)

    while True:
        try:
            function, arguments = calls.recv()
        except EOFError:
            return
        calls.send(function(*arguments))


def _check_data(operator: Operator) -> str | FedgenError:
    from fedgen.runtimes.deploy.site_data import check_data

    try:
        return check_data(operator.data_path, operator.state_dir, operator.statement)
    except (FedgenError, OSError) as error:
        return FedgenError(str(error))


def _answer(operator: Operator, message: Message) -> Message:
    from fedgen.site.app import handle

    node_config = operator.model_dump(mode="json", by_alias=True, exclude_none=True)
    about = message.metadata
    return handle(message, Context(about.run_id, about.dst_node_id, node_config, RecordDict(), {}))
