"""The sites as the coordinator sees them: it asks, and gets checked replies or their total."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from fedgen.config.settings import Settings
from fedgen.data.identity import Identity
from fedgen.protocol.aggregator import Aggregator, Check, Total
from fedgen.protocol.channel import Channel, Transport
from fedgen.protocol.masked_aggregator import MaskedAggregator, enrol
from fedgen.protocol.messages import (
    AnyReply,
    Client,
    Payload,
    Query,
    read_reply,
)
from fedgen.protocol.roster import Roster
from fedgen.protocol.secure_total import MIN_SITES, UnmaskedAggregator


class Federation(Channel):
    def __init__(self, transport: Transport, settings: Settings, run_key: str) -> None:
        super().__init__(transport, settings, run_key)
        # What each site has settled about who a person is, by its name.
        self.identities: dict[str, Identity] = {}

    @property
    def is_secure(self) -> bool:
        return self.settings.aggregation == "secure"

    @property
    def knows_people(self) -> bool:
        return all(identity.is_known for identity in self.identities.values())

    @property
    def min_count(self) -> int:
        """The run's, or under `aggregation=secure` any higher one that a real site demands."""
        return max(self.settings.data.min_count, self._roster.min_count if self.has_masks else 1)

    @property
    def min_sites(self) -> int:
        """The fewest behind a score. A simulation gives scores even from one."""
        if not self.has_masks:
            return 1
        return max(MIN_SITES, *(member.min_sites or 0 for member in self._roster.members))

    @property
    def needs_every_site(self) -> bool:
        """Whether even a site with nothing to add must be in each total."""
        return self.has_masks and self._roster.min_sites >= len(self.clients)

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
        if self.has_masks:
            return MaskedAggregator(self, self._roster).total(queries, zero, everyone=everyone)
        aggregator = UnmaskedAggregator() if self.is_secure else Aggregator()
        return aggregator.total(partial(self._exchange, everyone=everyone), queries, zero)

    @property
    def has_masks(self) -> bool:
        return self.is_secure and self.settings.runtime.name == "superlink"

    @cached_property
    def _roster(self) -> Roster:
        return enrol(self, self._members)

    def _exchange(
        self, queries: Mapping[Client, Query], check: Check, *, everyone: bool
    ) -> tuple[dict[Client, Any], dict[str, str]]:
        def read(client: Client, payload: Payload) -> Any:
            reply = read_reply(payload, queries[client].reply_type())
            check(queries[client], reply, client)
            return reply

        replies, missed = self.send(queries, read)
        purpose = next((query.purpose for query in queries.values()), None)
        self.take_attendance(purpose, len(queries), missed, everyone=everyone)
        return replies, missed
