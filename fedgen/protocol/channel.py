"""One exchange with the sites: it sends the requests, and notes who gave no good reply."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from pydantic import ValidationError

from fedgen.config.settings import Settings
from fedgen.errors import FedgenError
from fedgen.learning.schema import Schema
from fedgen.progress import log
from fedgen.protocol.masks import Terms
from fedgen.protocol.messages import (
    Client,
    Envelope,
    Payload,
    Query,
    Request,
    request_payload,
)
from fedgen.protocol.roster import Member

_FAILURES_SHOWN = 3
Read = TypeVar("Read")


class Transport(Protocol):
    def exchange(self, requests: Mapping[Client, Payload]) -> Mapping[Client, Payload | str]:
        """For each client, its reply or the reason why there is none."""


class _Network(Protocol):
    """A transport to real sites."""

    def wait_for_nodes(self, count: int) -> object: ...


class Absence(NamedTuple):
    purpose: str
    client: str
    reason: str


class Channel:
    def __init__(self, transport: Transport, settings: Settings, run_key: str) -> None:
        self.transport = transport
        self.settings = settings
        self.run_key = run_key
        self.clients: list[Client] = []
        self.schema: Schema | None = None
        self.view: dict[str, Any] | None = None
        # Why each client was left out of the latest exchange, by name.
        self.missed: dict[str, str] = {}
        # Who was left out of the exchanges that are not rounds.
        self.absences: list[Absence] = []
        self._epsilon_by_node: dict[int, float] = {}
        self._members: dict[int, Member] = {}

    def epsilon_spent(self) -> list[float]:
        """On this run, by each client's own ledger."""
        return [self._epsilon_by_node.get(client.node_id, 0.0) for client in self.clients]

    def send(
        self,
        requests: Mapping[Client, Request],
        read: Callable[[Client, Payload], Read],
        terms: Terms | None = None,
    ) -> tuple[dict[Client, Read], dict[str, str]]:
        """One exchange. Returns what `read` makes of each reply, and why the others have none."""
        schema = self.schema and self.schema.model_dump(mode="json")
        shared = Envelope(run=self.run_key, settings=self.settings, view=self.view)
        envelope = shared.to_payload().fields
        masking = {"terms": terms.model_dump(mode="json")} if terms else {}
        payloads = {}
        for client, request in requests.items():
            for_site = envelope | {"agreed_schema": schema, "greeted_rows": client.rows}
            payloads[client] = request_payload(request, for_site)
            payloads[client].fields.update(masking)
        outcomes = self.transport.exchange(payloads)
        replies, missed = {}, {}
        for client, request in requests.items():
            if isinstance(outcome := outcomes[client], str):
                missed[client.name] = outcome
                continue
            try:
                if isinstance(request, Query):
                    self._note(client, outcome)
                replies[client] = read(client, outcome)
            except (ValueError, KeyError, TypeError) as error:
                missed[client.name] = f"bad reply: {_in_one_line(error)}"
        return replies, missed

    def wait_for_sites(self) -> None:
        """Until all are connected, or `runtime.join_timeout` has passed."""
        with suppress(FedgenError):
            cast(_Network, self.transport).wait_for_nodes(len(self.clients))

    def take_attendance(
        self, purpose: str | None, asked: int, missed: dict[str, str], *, everyone: bool
    ) -> None:
        """Records who is left out, and fails if they are too many."""
        self.missed = missed
        if purpose:
            self.absences += [Absence(purpose, name, reason) for name, reason in missed.items()]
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

    def _note(self, client: Client, payload: Payload) -> None:
        """What comes beside a reply. Keys travel with the greeting, which saves an exchange."""
        self._epsilon_by_node[client.node_id] = float(payload.fields["epsilon_spent"])
        if member := payload.fields.get("member"):
            self._members[client.node_id] = Member.model_validate(member)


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
