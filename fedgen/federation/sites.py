"""The server's view of its clients: who they are, and one checked exchange with them."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

from flwr.app import ArrayRecord, Message
from flwr.serverapp import Grid
from safetensors import SafetensorError

from fedgen.config.settings import Settings
from fedgen.errors import FedgenError
from fedgen.federation import wire
from fedgen.federation.wire import Payload
from fedgen.models.base import Tensors
from fedgen.progress import log
from fedgen.runs.checkpoint import Checkpoint

Result = TypeVar("Result")


@dataclass(frozen=True)
class Client:
    index: int
    name: str
    node_id: int
    rows: int = 0
    holdout_rows: int = 0


@dataclass
class Traffic:
    exchanges: int = 0
    bytes_down: int = 0
    bytes_up: int = 0
    # Why each client was left out of the latest exchange, by name.
    missed: dict[str, str] = field(default_factory=dict)

    def totals(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ("exchanges", "bytes_down", "bytes_up")}


class Sites:
    def __init__(self, grid: Grid, settings: Settings, run_key: str) -> None:
        self.grid = grid
        self.settings = settings
        self.run_key = run_key
        self.traffic = Traffic()
        self.clients: list[Client] = []
        self.schema: dict[str, Any] | None = None
        # By stage and client, the parts of the model that it has rows for, once it has shown them.
        self.parts_held: dict[tuple[str, Client], tuple[str, ...]] = {}
        # Who was left out of an exchange other than a round: its kind, the client, and why.
        self.unanswered: list[tuple[str, str, str]] = []
        self._spent_by_node: dict[int, float] = {}

    def greet(self, count: int) -> None:
        """Ask the nodes who they are. Node ids are random, so they cannot order the clients."""
        nodes = [Client(-1, f"node {node}", node) for node in self._wait_for_nodes(count)]
        answers = self.ask("query.hello", Payload(), _introduced, clients=nodes, everyone=True)
        clients = sorted(filter(None, answers.values()), key=lambda client: client.index)
        if [client.index for client in clients] != list(range(count)):
            raise FedgenError(f"Expected clients 0 to {count - 1} once each, but others answered.")
        self.clients = clients

    def epsilon_spent(self) -> list[float]:
        """On this run, by each client's own ledger."""
        return [self._spent_by_node[client.node_id] for client in self.clients]

    def resume(self, checkpoint: Checkpoint) -> None:
        self.traffic, self.schema = Traffic(**checkpoint.traffic, missed={}), checkpoint.schema
        ledgers = zip(self.clients, self.epsilon_spent(), checkpoint.epsilon_spent, strict=True)
        if lost := [client.name for client, now, before in ledgers if now < before - 1e-6]:
            raise FedgenError(
                f"{lost[0]} has lost its privacy ledger of this run, so the run cannot go on. "
                "Restore the site's state (in simulation, the run's .fedgen-sites folder)."
            )

    def ask(
        self,
        kind: str,
        request: Payload,
        read: Callable[[Client, Payload], Result],
        *,
        clients: Sequence[Client] | None = None,
        everyone: bool = False,
        stage: str = "",
    ) -> dict[Client, Result]:
        """Send all clients the same request. `read` raises `ValueError` to leave a reply out.

        With a `stage`, each is sent only the parts of that model which it has rows for.
        """
        clients = self.clients if clients is None else clients
        arrays = self.packer(stage, request.tensors)
        messages = {
            client: self.message(kind, client, request.fields, arrays(client)) for client in clients
        }
        replies = self.exchange(messages.values())
        try:
            return self.accept(messages, replies, read, everyone=everyone)
        finally:
            self.unanswered += [(kind, *missed) for missed in self.traffic.missed.items()]

    def packer(self, stage: str, tensors: Tensors) -> Callable[[Client], ArrayRecord]:
        """Packs a client's share of tensors named `GROUP.PART...`, once for each distinct share."""

        @cache
        def pack(parts: tuple[str, ...]) -> ArrayRecord:
            needed = (name for name in tensors if name.partition(".")[2].startswith(parts))
            return wire.pack({name: tensors[name] for name in needed})

        return lambda client: pack(self.parts_held.get((stage, client), ("",)))

    def message(
        self, kind: str, client: Client, fields: Mapping[str, Any], arrays: ArrayRecord
    ) -> Message:
        """Every message is whole by itself, since a real node starts a new process for each."""
        settings = self.settings.model_dump(mode="json")
        envelope: dict[str, Any] = {
            "run": self.run_key,
            "settings": settings,
            "schema": self.schema,
        }
        envelope["greeted_rows"] = client.rows
        return Message(wire.content({**fields, **envelope}, arrays), client.node_id, kind)

    def exchange(self, messages: Iterable[Message]) -> list[Message]:
        # Largest first, so that simulation's workers finish together.
        rows = {client.node_id: client.rows for client in self.clients}
        queue = sorted(messages, key=lambda message: -rows.get(message.metadata.dst_node_id, 0))
        self.traffic.exchanges += 1
        self.traffic.bytes_down += sum(map(_size, queue))
        replies = list(self.grid.send_and_receive(queue, timeout=self.settings.runtime.timeout))
        self.traffic.bytes_up += sum(_size(reply) for reply in replies if reply.has_content())
        return replies

    def accept(
        self,
        messages: Mapping[Client, Message],
        replies: Iterable[Message],
        read: Callable[[Client, Payload], Result],
        *,
        everyone: bool = False,
    ) -> dict[Client, Result]:
        """The good replies, in the order of `messages`. Too few of them fail the run."""
        # An error that the SuperLink makes for a dead node does not carry that node's id.
        by_request = {reply.metadata.reply_to_message_id: reply for reply in replies}
        good, missed = {}, {}
        for client, message in messages.items():
            reply = by_request.get(message.metadata.message_id)
            if reply is None:
                missed[client.name] = f"no reply in {self.settings.runtime.timeout:g} s"
            elif reply.has_error():
                missed[client.name] = reply.error.reason or f"error {reply.error.code}"
            else:
                try:
                    payload = Payload.from_content(reply.content)
                    spent = float(payload.fields.pop("epsilon_spent", 0))
                    self._spent_by_node[client.node_id] = spent
                    good[client] = read(client, payload)
                except (ValueError, KeyError, TypeError, SafetensorError) as error:
                    missed[client.name] = f"bad reply: {error}"
        self.traffic.missed = missed

        if everyone and missed:
            raise FedgenError(_distinct_failures(missed))
        for name, reason in missed.items():
            log.warning("Left out %s: %s", name, reason)
        needed = math.ceil(len(messages) * self.settings.runtime.quorum)
        if len(good) < needed:
            raise FedgenError(
                f"Only {len(good)} of {len(messages)} clients gave a good reply, and "
                f"runtime.quorum needs {needed}. The first failure: {next(iter(missed.values()))}"
            )
        return good

    def _wait_for_nodes(self, count: int) -> list[int]:
        deadline = time.monotonic() + self.settings.runtime.join_timeout
        while len(nodes := sorted(self.grid.get_node_ids())) < count:
            if time.monotonic() > deadline:
                raise FedgenError(
                    f"The run needs {count} nodes, but {len(nodes)} joined within "
                    "runtime.join_timeout. Start the missing sites, or under `flwr run` set "
                    f"--federation-config num-supernodes={count}."
                )
            time.sleep(0.2)
        return nodes


def _introduced(node: Client, reply: Payload) -> Client | None:
    """A node beyond the run's number of clients answers nothing."""
    return replace(node, **reply.fields) if reply.fields else None


def _distinct_failures(missed: Mapping[str, str]) -> str:
    first: dict[str, str] = {}
    for name, reason in missed.items():
        first.setdefault(reason, name)
    return "\n".join(f"{name}: {reason}" for reason, name in list(first.items())[:3])


def _size(message: Message) -> int:
    return sum(record.count_bytes() for record in message.content.values())
