"""How a real site answers: from its own files, within its operator's limits, with masks."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from fedgen.compute import threads
from fedgen.config.settings import Settings
from fedgen.data.identity import first_rows, people_of
from fedgen.data.split import SiteRows, own_rows, with_holdout
from fedgen.errors import Refusal
from fedgen.modality import modality_for
from fedgen.protocol.masks import Enrolment, Survivors, Terms, Unmasking
from fedgen.protocol.messages import Envelope, Payload, read_request, reply_payload
from fedgen.protocol.roster import Roster
from fedgen.site import limits
from fedgen.site.fingerprint import check_files_unchanged
from fedgen.site.log import shown
from fedgen.site.masking import Masking
from fedgen.site.node import policy_for
from fedgen.site.operator import Operator
from fedgen.site.queries.hello import Hello
from fedgen.site.site import Site
from fedgen.site.store import SiteStore
from fedgen.site.warm import WarmRows

_warm = WarmRows()


class Answer(NamedTuple):
    payload: Payload
    # What the site's own log says beside it, such as what lies under the masks.
    notes: Mapping[str, Any] = {}


def answer_at_real_site(request: Payload, operator: Operator) -> Answer:
    envelope = Envelope.model_validate(request.fields["envelope"])
    limits.check_settings(operator, envelope.settings)
    masking = Masking(operator, envelope)
    body = Payload(request.fields["body"], request.tensors)
    if request.fields["query"] == Enrolment.name():
        return Answer(reply_payload(masking.enrol(Enrolment.from_payload(body))))
    if request.fields["query"] == Survivors.name():
        survivors = Survivors.from_payload(body)
        signed = masking.sign(survivors)
        return Answer(reply_payload(signed), _company(survivors.roster, survivors.covered))
    if request.fields["query"] == Unmasking.name():
        unmasking = Unmasking.from_payload(body)
        shares = masking.unmask(unmasking)
        return Answer(reply_payload(shares), _company(unmasking.roster, unmasking.covered))
    with limits.time_limit(operator):
        return _answer_query(request, operator, masking)


def _answer_query(request: Payload, operator: Operator, masking: Masking) -> Answer:
    query, envelope = read_request(request)
    limits.check_query(operator, query)
    terms = request.fields.get("terms") and Terms.model_validate(request.fields["terms"])
    if isinstance(query, Hello):  # A site may correct its data before a run is resumed.
        _warm.forget()
    site = _open(operator, envelope, terms.roster.min_count if terms else 1)
    if terms:
        site.policy.shared_secret = masking.agree(terms, query, site.policy)
    elif site.policy.is_secure and query.reply_type().tensor_fields():
        raise Refusal("Under aggregation=secure this site sends sums only with masks.")
    if not isinstance(query, Hello):
        check_files_unchanged(site)
    with threads(site.settings.runtime.threads):
        limits.check_enough_rows(query, site, operator)
        with limits.size_limit(operator):
            reply = site.policy.release(query, site)
    plain = reply_payload(reply, site.policy.epsilon_spent)
    if terms:
        masked = masking.mask(request, query, terms, reply)
        notes = {"masked": shown(plain.tensors) | query.for_log(site)}
        notes |= _company(terms.roster, terms.asked)
        return Answer(Payload(plain.fields | masked.fields, masked.tensors), notes)
    if site.policy.is_secure:
        plain.fields["member"] = masking.member().model_dump()
    return Answer(plain)


def _company(roster: Roster, sites: tuple[int, ...]) -> dict[str, Any]:
    return {"roster": roster.fingerprint(), "sites": [roster.members[i].name for i in sites]}


def _open(operator: Operator, envelope: Envelope, others_min_count: int) -> Site:
    """The site's own paths and limits take the place of those in the message."""
    settings = envelope.settings
    min_count = max(settings.data.min_count, operator.min_count, others_min_count)
    paths = {"path": operator.data_path, "test_path": None, "root": operator.state_dir}
    settings = settings.changed("data", min_count=min_count, backbone=operator.backbone, **paths)
    settings = settings.changed(
        "runtime", threads=min(settings.runtime.threads, os.cpu_count() or 1)
    )
    store = SiteStore(operator.run_folder(envelope.run))
    settings = settings.model_copy(update={"output_dir": store.folder})
    modality_for(settings).check_at_site(settings, operator)
    policy = policy_for(settings, envelope.run, store, operator)
    envelope = envelope.model_copy(update={"settings": settings})
    read, cache = partial(_read, operator, settings), _warm.cache_for(operator, envelope)
    index, name = operator.partition_id, operator.site_name
    return Site(index, name, envelope, policy, store, read, cache, is_real=True)


def _read(operator: Operator, settings: Settings) -> SiteRows:
    rows = own_rows(settings, operator.data_path, operator.statement)
    people = len(first_rows(people_of(rows)))
    share, seed = limits.allowed_holdout(operator, people, settings.data.holdout, settings.seed)
    return with_holdout(rows, share, seed, operator.partition_id)
