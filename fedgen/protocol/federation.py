"""The sites as the coordinator sees them: it asks, and gets checked replies or their total."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

from pydantic import ValidationError

from fedgen.config.settings import Settings
from fedgen.errors import FedgenError
from fedgen.learning.schema import Schema
from fedgen.progress import log
from fedgen.protocol.aggregator import Aggregator, Check, Total
from fedgen.protocol.messages import (
    AnyReply,
    Client,
    Envelope,
    Payload,
    Query,
    read_reply,
    request_payload,
)
from fedgen.protocol.secure_total import UnmaskedAggregator

_FAILURES_SHOWN = 3


class Transport(Protocol):
    def exchange(self, requests: Mapping[Client, Payload]) -> Mapping[Client, Payload | str]:
        """For each client, its reply or the reason why there is none."""


class Absence(NamedTuple):
    purpose: str
    client: str
    reason: str


class Federation:
    def __init__(self, transport: Transport, settings: Settings, run_key: str) -> None:
        self.transport = transport
        self.settings = settings
        self.run_key = run_key
        self.clients: list[Client] = []
        self.schema: Schema | None = None
        # Why each client was left out of the latest exchange, by name.
        self.missed: dict[str, str] = {}
        # Who was left out of the exchanges that are not rounds.
        self.absences: list[Absence] = []
        self._epsilon_by_node: dict[int, float] = {}

    @property
    def is_secure(self) -> bool:
        return self.settings.aggregation == "secure"

    @property
    def min_count(self) -> int:
        """The run's, or under `aggregation=secure` any higher one that a real site demands."""
        return self.settings.data.min_count

    def each(
        self,
        query: Query[AnyReply],
        *,
        clients: Sequence[Client] | None = None,
        everyone: bool = False,
    ) -> dict[Client, AnyReply]:
        """The good replies. It takes a quorum of them, or with `everyone` all."""
        queries = dict.fromkeys(self.clients if clients is None else clients, query)
        return self._exchange(queries, type(query).check, everyone=everyone)[0]

    def total(
        self,
        query: Query[AnyReply] | Mapping[Client, Query[AnyReply]],
        zero: AnyReply,
        *,
        everyone: bool = False,
    ) -> Total[AnyReply]:
        """The sum of the good replies. Give one query for all clients, or one for each to ask."""
        queries = query if isinstance(query, Mapping) else dict.fromkeys(self.clients, query)
        aggregator = UnmaskedAggregator() if self.is_secure else Aggregator()
        return aggregator.total(partial(self._exchange, everyone=everyone), queries, zero)

    def epsilon_spent(self) -> list[float]:
        """On this run, by each client's own ledger."""
        return [self._epsilon_by_node.get(client.node_id, 0.0) for client in self.clients]

    def _exchange(
        self, queries: Mapping[Client, Query], check: Check, *, everyone: bool
    ) -> tuple[dict[Client, Any], dict[str, str]]:
        schema = self.schema and self.schema.model_dump(mode="json")
        envelope = Envelope(run=self.run_key, settings=self.settings).to_payload().fields
        requests = {
            client: request_payload(
                query, envelope | {"agreed_schema": schema, "greeted_rows": client.rows}
            )
            for client, query in queries.items()
        }
        outcomes = self.transport.exchange(requests)
        replies, self.missed = {}, {}
        for client, query in queries.items():
            outcome = outcomes[client]
            if isinstance(outcome, str):
                self.missed[client.name] = outcome
            else:
                try:
                    replies[client] = self._read(outcome, query, client, check)
                except (ValueError, KeyError, TypeError) as error:
                    self.missed[client.name] = f"bad reply: {_in_one_line(error)}"
            if client not in replies and query.purpose:
                self.absences.append(Absence(query.purpose, client.name, self.missed[client.name]))
        self._check_attendance(len(queries), everyone)
        return replies, self.missed

    def _read(self, payload: Payload, query: Query, client: Client, check: Check) -> Any:
        reply, self._epsilon_by_node[client.node_id] = read_reply(payload, query.reply_type())
        check(query, reply, client)
        return reply

    def _check_attendance(self, asked: int, everyone: bool) -> None:
        if everyone and self.missed:
            raise FedgenError(_distinct_failures(self.missed))
        for name, reason in self.missed.items():
            log.warning("Left out %s: %s", name, reason)
        good, needed = asked - len(self.missed), math.ceil(asked * self.settings.runtime.quorum)
        if good < needed:
            raise FedgenError(
                f"Only {good} of {asked} clients gave a good reply, and runtime.quorum needs "
                f"{needed}. The first failure: {next(iter(self.missed.values()))}"
            )


def _in_one_line(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"


def _distinct_failures(missed: Mapping[str, str]) -> str:
    first: dict[str, str] = {}
    for name, reason in missed.items():
        first.setdefault(reason, name)
    lines = [f"{name}: {reason}" for reason, name in first.items()]
    return "\n".join(lines[:_FAILURES_SHOWN])
