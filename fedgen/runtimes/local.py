"""Clients take turns in this process."""

from flwr.app import Message
from flwr.clientapp import ClientApp

from fedgen.progress import track
from fedgen.runtimes.grid import SimulatedGrid, call_client


class LocalGrid(SimulatedGrid):
    def __init__(self, app: ClientApp, clients: int) -> None:
        super().__init__(clients)
        self._app = app

    def deliver(self, messages: list[Message], timeout: float | None) -> list[Message]:
        return [
            call_client(self._app, message, self.clients) for message in track(messages, "sites")
        ]
