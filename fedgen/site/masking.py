"""A real site's side of secure totals: what it agrees to, and what it remembers of that."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import safetensors.torch
from filelock import FileLock

from fedgen.config.settings import Section
from fedgen.errors import Refusal
from fedgen.files import write_atomically
from fedgen.progress import log
from fedgen.protocol import masks
from fedgen.protocol.messages import BadReply, Client, Envelope, Payload, Query, Reply
from fedgen.protocol.roster import Member, Roster, SiteKeys
from fedgen.protocol.secure_total import MAX_REAL_SITES, check_addend, sites_needed
from fedgen.site.operator import Operator
from fedgen.site.policy import ReleasePolicy
from fedgen.tensors import storable

SECRET_FILE = "site.secret"
ROSTER_FILE = "roster.txt"
_BAD_REPLY = (
    "bad reply: it is empty, not finite or too large, and the site's output says which. "
    "A lower learning rate may cure it."
)


class _Sent(Section):
    """Of one masked reply."""

    occasion: str
    context: str
    asked: masks.Sites
    needed: int


class Masking:
    def __init__(self, operator: Operator, envelope: Envelope) -> None:
        self._operator, self._envelope = operator, envelope
        self._folder = operator.run_folder(envelope.run) / "totals"
        secret = _set_once(operator.state_dir / SECRET_FILE, os.urandom(32).hex())
        # It lies with the record of used masks, so that whoever deletes one deletes the other.
        run_secret = _set_once(self._folder / "run.secret", os.urandom(32).hex())
        self._keys = SiteKeys(
            bytes.fromhex(secret), bytes.fromhex(run_secret), envelope.run, operator.partition_id
        )

    def member(self) -> Member:
        operator = self._operator
        return self._keys.member(operator.site_name, operator.min_count, operator.min_sites)

    def enrol(self, request: masks.Enrolment) -> masks.Enrolled:
        roster = request.roster
        self._accept(roster)
        log.info("%s Compare it with the other sites.", _described(roster))
        is_first = self._keys.index == 0
        return masks.Enrolled(
            sealed_secrets=self._keys.seal_shared_secret(roster) if is_first else ()
        )

    def agree(self, terms: masks.Terms, query: Query, policy: ReleasePolicy) -> bytes:
        """Before any row is read. Returns the secret that the sites share."""
        self._accept(terms.roster)
        everyone = range(len(terms.roster.members))
        if policy.settings.partition.num_clients != len(everyone):
            raise Refusal("The run's settings and its roster differ in the number of sites.")
        if self._keys.index not in terms.asked or not set(terms.asked) <= set(everyone):
            raise Refusal("The sites that are asked must be on the roster, and include this one.")
        needed = sites_needed(query, len(terms.asked if query.may_lack_sites else everyone))
        needed = max(needed, terms.roster.min_sites)
        if len(terms.asked) < needed:
            raise Refusal(
                f"This total must cover {needed} sites, and {len(terms.asked)} are asked."
            )
        if terms.is_recoverable and needed == len(terms.asked):
            raise Refusal("This total needs every site, so no site shares its seeds.")
        policy.check_total(query, needed)
        # A round's reply may hold a control variate beside each weight.
        if terms.layout.size > 2 * self._operator.max_parameters:
            raise Refusal("The total is larger than this site's --max-parameters allows.")
        return self._keys.shared_secret(terms.roster)

    def mask(self, request: Payload, query: Query, terms: masks.Terms, reply: Reply) -> Payload:
        """The masked tensors, and the fields that go with them."""
        this_site = Client(
            self._keys.index, self._operator.site_name, 0, self._envelope.greeted_rows
        )
        try:
            check_addend(query, reply, this_site, terms.layout, len(terms.asked))
        except BadReply as error:
            # The reason's figures come from this site's reply alone.
            log.warning("The reply is not sent: %s", error)
            raise Refusal(_BAD_REPLY) from None
        question = self._question(request, query)
        context = _digest(question, terms.model_dump(mode="json"))
        needed = max(sites_needed(query, len(terms.asked)), terms.roster.min_sites)
        occasion = _digest(query.name(), query.occasion() or question)
        sent = _Sent(occasion=occasion, context=context, asked=terms.asked, needed=needed)
        with FileLock(self._folder / ".lock"):
            if (path := self._folder / f"sent-{terms.nonce}.json").exists():
                raise Refusal("This site has used these masks already.")
            write_atomically(path, sent.model_dump_json())
        if not terms.is_recoverable:
            self._commit_to(occasion, terms.asked)
        path = self._covered_file(occasion)
        fields = {"covered_before": json.loads(path.read_bytes()) if path.exists() else []}
        return Payload(fields, masks.mask(reply, self._keys, terms, context))

    def sign(self, request: masks.Survivors) -> masks.Signed:
        sent = self._settle(request)
        return masks.Signed(signature=self._keys.sign(request.statement(sent.context)))

    def unmask(self, request: masks.Unmasking) -> masks.Shares:
        """Each site signs one set, so only one set can have a majority's signatures."""
        sent = self._settle(request)
        statement, members = request.statement(sent.context), request.roster.members
        signers = sum(
            index in request.covered and members[index].has_signed(statement, signature)
            for index, signature in request.signatures.items()
        )
        if signers < masks.shares_needed(len(sent.asked)):
            raise Refusal("Too few sites have signed that the total covers these sites.")
        return masks.reveal(request, self._keys, sent.asked, sent.context)

    def _settle(self, request: masks.Survivors) -> _Sent:
        """Commits the site to the covered sites, if it accepts them."""
        self._accept(request.roster)
        if not (path := self._folder / f"sent-{request.nonce}.json").exists():
            raise Refusal("This site has no reply in that total.")
        sent, covered = _Sent.model_validate_json(path.read_bytes()), request.covered
        if self._keys.index not in covered or not set(covered) <= set(sent.asked):
            raise Refusal("The sites in a total must have been asked, and include this one.")
        if len(covered) < sent.needed:
            raise Refusal(f"This total must cover {sent.needed} sites, not {len(covered)}.")
        self._commit_to(sent.occasion, covered)
        return sent

    def _commit_to(self, occasion: str, covered: tuple[int, ...]) -> None:
        """One question, or one round, gets one set of sites in a run, however often it is asked."""
        if _set_once(self._covered_file(occasion), json.dumps(covered)) != json.dumps(covered):
            raise Refusal("This site has helped to unmask the same total over other sites.")

    def _accept(self, roster: Roster) -> None:
        """The site keeps to the roster that its operator named, or else to the first it saw."""
        if len(roster.members) > MAX_REAL_SITES:
            raise Refusal(f"A roster holds at most {MAX_REAL_SITES} sites.")
        self._keys.check(roster)
        everyone = len(roster.members)
        declared = roster.members[self._keys.index].min_sites or everyone
        if declared < (self._operator.min_sites or everyone):
            raise Refusal("This site has raised --min-sites since the run began. Start a new run.")
        path, offered = self._operator.state_dir / ROSTER_FILE, roster.fingerprint()
        if not path.exists() and self._operator.roster is None:
            log.warning("%s This site keeps to it from now on.", _described(roster))
        if offered != (self._operator.roster or _set_once(path, offered)):
            raise Refusal(
                f"{_described(roster)} This site does not accept it. If the other sites see the "
                f"same fingerprint, start this one with --roster {offered}."
            )
        if not path.exists() or path.read_text() != offered:
            write_atomically(path, offered)

    def _question(self, request: Payload, query: Query) -> str:
        """A digest of all that decides the reply, and is the same at every site."""
        per_site = query.per_site_fields
        fields = {
            name: value for name, value in request.fields["body"].items() if name not in per_site
        }
        tensors = {k: v for k, v in request.tensors.items() if k.partition(".")[0] not in per_site}
        packed = hashlib.sha256(safetensors.torch.save(storable(tensors))).hexdigest()
        envelope = request.fields["envelope"]
        settings = envelope["settings"] | dict.fromkeys(("runtime", "output_dir"))
        about = self._envelope.agreed_schema, self._envelope.view
        return _digest(query.name(), fields, packed, settings, *about)

    def _covered_file(self, occasion: str) -> Path:
        return self._folder / f"covered-{occasion}.json"


def _described(roster: Roster) -> str:
    names = ", ".join(member.name for member in roster.members)
    return f"The roster of {names} has the fingerprint {roster.fingerprint()}."


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def _set_once(path: Path, text: str) -> str:
    """What the file holds. It gets `text` only if it is new."""
    with FileLock(path.with_name(".once.lock")):
        if not path.exists():
            write_atomically(path, text)
        return path.read_text()
