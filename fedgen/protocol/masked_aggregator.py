"""The coordinator's side of a secure total over real sites."""

import secrets
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import TypeAdapter
from torch import Tensor

from fedgen.config.settings import ROLES, Settings
from fedgen.errors import FedgenError
from fedgen.files import write_atomically
from fedgen.progress import log
from fedgen.protocol import masks
from fedgen.protocol.aggregator import Total
from fedgen.protocol.channel import Channel
from fedgen.protocol.fixed_point import VectorLayout
from fedgen.protocol.messages import AnyReply, BadReply, Client, Payload, Query, Request, read_reply
from fedgen.protocol.roster import Member, Roster
from fedgen.protocol.secure_total import TooFewSites, sites_needed
from fedgen.tensors import Tensors

# In the run's folder. It holds public keys alone, and lets a run resume while a site is away.
ROSTER_FILE = "roster.json"
_SITES = TypeAdapter(masks.Sites)


class _Masked(NamedTuple):
    readable: Any
    tensors: Tensors
    # The sites that an earlier total of this very query covered, if the site helped to unmask one.
    covered_before: tuple[int, ...]


def stored_roster(folder: Path, run: str) -> Roster | None:
    if not (path := folder / ROSTER_FILE).exists():
        return None
    roster = Roster.model_validate_json(path.read_bytes())
    return roster if roster.run == run else None


def _check_rounds_are_allowed(settings: Settings, roster: Roster) -> None:
    """Before the schema is paid for."""
    for role in ROLES:
        stage = getattr(settings, role)
        if stage and (asked := round(len(roster.members) * stage.fraction)) < roster.min_sites:
            raise FedgenError(
                f"A round of the {role} would ask {asked} sites, and the sites demand "
                f"{roster.min_sites} in every total. Raise {role}.fraction, or start every site "
                f"with --min-sites {asked}."
            )


def enrol(channel: Channel, members: Mapping[int, Member]) -> Roster:
    """The run's stored roster, or else a new one. `members` is what each node has declared."""
    path = channel.settings.output_dir / ROSTER_FILE
    if stored := stored_roster(path.parent, channel.run_key):
        return stored
    clients = channel.clients
    if keyless := [client.name for client in clients if client.node_id not in members]:
        raise FedgenError(f"aggregation=secure needs every site's key, and {keyless[0]} sent none.")
    roster = Roster(run=channel.run_key, members=tuple(members[c.node_id] for c in clients))
    _check_rounds_are_allowed(channel.settings, roster)
    replies, missed = channel.send(
        dict.fromkeys(clients, masks.Enrolment(roster=roster)),
        lambda client, payload: read_reply(payload, masks.Enrolled),
    )
    channel.take_attendance(None, len(clients), missed, everyone=True)
    roster = roster.with_secrets(replies[clients[0]].sealed_secrets)
    write_atomically(path, roster.model_dump_json())
    log.info("The sites' roster has the fingerprint %s.", roster.fingerprint())
    return roster


class MaskedAggregator:
    def __init__(self, channel: Channel, roster: Roster) -> None:
        self._channel, self._roster = channel, roster

    def total(
        self, queries: Mapping[Client, Query[AnyReply]], zero: AnyReply, *, everyone: bool
    ) -> Total[AnyReply]:
        """If too few sites answer, it waits for the others and asks once more, with new masks."""
        query, layout = next(iter(queries.values())), VectorLayout.of(zero.tensors())
        needed = max(sites_needed(query, len(queries)), len(queries) if everyone else 0)
        needed = max(needed, self._roster.min_sites)
        if len(queries) < needed:
            raise TooFewSites(len(queries), needed, {})
        terms, replies, missed = self._collect(queries, layout, needed)
        if len(replies) < needed:
            self._wait_for(missed)
            terms, replies, missed = self._collect(queries, layout, needed)
        if len(replies) < needed:
            raise TooFewSites(len(replies), needed, missed)
        self._channel.take_attendance(query.purpose, len(queries), missed, everyone=everyone)
        vectors = {client.index: reply.tensors["vector"] for client, reply in replies.items()}
        shares = self._shares(terms, replies) if terms.is_recoverable else {}
        try:
            vector = masks.unmask(vectors, shares, terms.asked)
        except ValueError as error:
            raise FedgenError(str(error)) from None
        readable = {client: reply.readable for client, reply in replies.items()}
        return Total(zero.with_tensors(layout.decode(vector, zero.tensors())), readable)

    def _collect(
        self, queries: Mapping[Client, Query], layout: VectorLayout, needed: int
    ) -> tuple[masks.Terms, dict[Client, _Masked], dict[str, str]]:
        terms = masks.Terms(
            nonce=secrets.token_hex(16),
            roster=self._roster,
            asked=tuple(client.index for client in queries),
            layout=layout,
            is_recoverable=needed < len(queries),
        )
        forms = terms.masked_forms()

        def read(client: Client, payload: Payload) -> _Masked:
            return _Masked(
                read_reply(payload, queries[client].reply_type()),
                {name: _checked(payload.tensors[name], *form) for name, form in forms.items()},
                _SITES.validate_python(payload.fields["covered_before"]),
            )

        replies, missed = self._channel.send(queries, read, terms)
        earlier = Counter(
            reply.covered_before for reply in replies.values() if reply.covered_before
        )
        if not earlier:
            return terms, replies, missed
        # As after a resume. The sites unmask no second total that differs from the first.
        ((covered, _),) = earlier.most_common(1)
        same = {client: reply for client, reply in replies.items() if client.index in covered}
        if len(same) < len(covered):
            why = "This was asked before, and must cover the same sites again. "
            return terms, {}, {name: why + reason for name, reason in missed.items()}
        late = {
            client.name: "missed this when it was first asked"
            for client in replies
            if client not in same
        }
        return terms, same, missed | late

    def _shares(self, terms: masks.Terms, replies: Mapping[Client, _Masked]) -> dict[int, Tensor]:
        """From here on the covered sites are fixed, and any of them may drop out."""
        covered = tuple(sorted(client.index for client in replies))
        shape = len(masks.uncancelled(terms.asked, covered)), masks.SEED_BYTES
        needed = masks.shares_needed(len(terms.asked))

        survivors = masks.Survivors(nonce=terms.nonce, roster=terms.roster, covered=covered)
        signatures = self._gather(
            dict.fromkeys(replies, survivors),
            lambda client, payload: read_reply(payload, masks.Signed).signature,
            needed,
        )

        def request(client: Client) -> masks.Unmasking:
            place = terms.asked.index(client.index)
            boxes = {
                str(c.index): reply.tensors["boxes"][place].clone() for c, reply in replies.items()
            }
            return masks.Unmasking(**dict(survivors), signatures=signatures, boxes=boxes)

        def read(client: Client, payload: Payload) -> Tensor:
            return _checked(read_reply(payload, masks.Shares).shares["seeds"], shape, torch.uint8)

        return self._gather({client: request(client) for client in replies}, read, needed)

    def _gather(
        self,
        requests: Mapping[Client, Request],
        read: Callable[[Client, Payload], Any],
        needed: int,
    ) -> dict[int, Any]:
        """The replies by index. If they are too few, it waits and asks the others once more."""
        replies, missed = self._channel.send(requests, read)
        if len(replies) < needed:
            self._wait_for(missed)
            others = {c: request for c, request in requests.items() if c not in replies}
            more, missed = self._channel.send(others, read)
            replies |= more
        if len(replies) < needed:
            raise TooFewSites(len(replies), needed, missed)
        return {client.index: reply for client, reply in replies.items()}

    def _wait_for(self, missed: Mapping[str, str]) -> None:
        log.warning("Too few sites for a secure total. Waiting for %s.", ", ".join(missed))
        self._channel.wait_for_sites()


def _checked(tensor: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    if (tensor.shape, tensor.dtype) != (shape, dtype):
        raise BadReply("a masked tensor has the wrong shape or type")
    return tensor
