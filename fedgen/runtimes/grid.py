"""The part of a simulated Flower `Grid` that does not depend on where clients run."""

from abc import abstractmethod
from collections.abc import Iterable

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid

from fedgen.runtimes import flower

RUN_ID = 1
SERVER_NODE = 1
FIRST_CLIENT_NODE = 2


class SimulatedGrid(Grid):
    def __init__(self, clients: int) -> None:
        self.clients = clients
        self._run = flower.begin_simulated_run(RUN_ID, SERVER_NODE)
        self._replies: dict[str, Message] = {}

    @abstractmethod
    def deliver(self, messages: list[Message], timeout: float | None) -> list[Message]:
        """Run the ClientApp on each message, and return the replies that came in time."""

    def set_run(self, run: flower.FlowerRun) -> None:
        self._run = run

    @property
    def run(self) -> flower.FlowerRun:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, group_id=group_id, ttl=ttl)

    def get_node_ids(self) -> Iterable[int]:
        return range(FIRST_CLIENT_NODE, FIRST_CLIENT_NODE + self.clients)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        messages = list(messages)
        for reply in self.send_and_receive(messages):
            self._replies[reply.metadata.reply_to_message_id] = reply
        return [message.metadata.message_id for message in messages]

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._replies.pop(key) for key in message_ids if key in self._replies]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        messages = list(messages)
        for message in messages:
            flower.assign_id(message)
        return self.deliver(messages, timeout)


def call_client(app: ClientApp, message: Message, clients: int) -> Message:
    node = message.metadata.dst_node_id
    node_config = {"partition-id": node - FIRST_CLIENT_NODE, "num-partitions": clients}
    return app(message, Context(RUN_ID, node, dict(node_config), RecordDict(), {}))


def server_context(run_config: dict[str, str]) -> Context:
    return Context(RUN_ID, SERVER_NODE, {}, RecordDict(), dict(run_config))
