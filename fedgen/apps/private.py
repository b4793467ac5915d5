"""A site's answers under `privacy=dp`. It gives no others."""

import secrets
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from fedgen.apps.local_round import train_round
from fedgen.apps.site import Site
from fedgen.config.private import check_private
from fedgen.config.settings import ROLES
from fedgen.errors import FedgenError
from fedgen.federation.wire import Payload
from fedgen.privacy.budget import Release, training_noise
from fedgen.privacy.counts import Summaries
from fedgen.privacy.descent import PrivateDescent, steps_a_round
from fedgen.privacy.ledger import Ledger
from fedgen.privacy.schemas import private_agreement
from fedgen.runs.tensor_file import read_tensors, write_tensors

FORMAT_VERSION = 1
Answer = Callable[[Site, Ledger], tuple[Payload, list[Release]]]


def answer_privately(site: Site, message_type: str) -> Payload:
    """A reply is stored, then charged, then sent. Asked again, the site sends the same one."""
    check_private(site.settings)
    fields = site.request.fields
    answer: Answer
    if message_type == "query.hello":
        if site.is_spare:
            return Payload()
        answer, topic, occasion = _hello, "hello", ""
    elif message_type == "query.schema":
        answer, topic, occasion = _describe, f"schema-{fields['question']['about']}", ""
    elif message_type == "train":
        answer, topic, occasion = _train, f"train-{fields['stage']}", f"-{fields['round']}"
    else:
        raise FedgenError("Under privacy=dp a site sends no sums and no scores.")

    site.ledger_folder.mkdir(parents=True, exist_ok=True)
    with FileLock(site.ledger_folder / ".lock"):
        ledger = Ledger(site.ledger_folder, site.run_key, site.settings.privacy)
        if site.max_epsilon is not None:
            ledger.check_cap(site.max_epsilon)
        path, key = _reply_path(site, topic), topic + occasion
        header, tensors = read_tensors(path, "reply", FORMAT_VERSION) if path.exists() else ({}, {})
        if header.get("key") != key:
            if key in ledger.replies:
                raise FedgenError("This reply was charged, but is no longer stored. Start anew.")
            reply, releases = answer(site, ledger)
            header, tensors = {"key": key, "fields": reply.fields, "cost": releases}, reply.tensors
            write_tensors(path, "reply", FORMAT_VERSION, header, tensors)
        ledger.record(key, [Release(*release) for release in header["cost"]])
        return Payload(header["fields"] | {"epsilon_spent": ledger.spent()}, tensors)


def _reply_path(site: Site, topic: str) -> Path:
    if not topic.replace("-", "").isalnum():
        raise FedgenError("A request's topic must be letters and digits: it names a file.")
    return site.store.folder / "replies" / f"{topic}.safetensors"


def _hello(site: Site, ledger: Ledger) -> tuple[Payload, list[Release]]:
    noisy = Summaries(site.settings.privacy)
    (rows,) = noisy.histograms("rows", {"": np.array([len(site.rows.train)])})[""]
    # The count divides the noisy gradients, so it is kept well away from zero.
    rows = int(max(rows, noisy.deviation("rows", 1), 1))
    return Payload({"index": site.index, "name": site.name, "rows": rows}), noisy.releases


def _describe(site: Site, ledger: Ledger) -> tuple[Payload, list[Release]]:
    data, noisy = site.settings.data, Summaries(site.settings.privacy)
    question = site.request.fields["question"]
    if question["about"] == "tails" and "schema-counts" in ledger.replies:
        # Begun by a release without this question. The stored counts are for bins that must stay.
        return Payload(), []
    answer = private_agreement(data.modality).answer(question, site.rows.train, data, noisy)
    return Payload(answer), noisy.releases


def _train(site: Site, ledger: Ledger) -> tuple[Payload, list[Release]]:
    settings, role = site.settings, site.request.fields["stage"]
    privacy = settings.privacy
    trained = [name for name in ROLES if getattr(settings, name)]
    steps = sum(settings.stage(name).rounds * steps_a_round(settings, name) for name in trained)
    summaries = (cost for key, cost in ledger.replies.items() if not key.startswith("train"))
    spent = tuple(release for cost in summaries for release in cost)
    noise = training_noise(spent, privacy.sample_rate, steps, *privacy.budget)
    release = Release(noise, privacy.sample_rate, steps_a_round(settings, role))
    hello, _ = read_tensors(_reply_path(site, "hello"), "reply", FORMAT_VERSION)
    rows = hello["fields"]["rows"]
    descent = PrivateDescent(release, getattr(privacy, f"{role}_clip"), rows)
    encode = private_agreement(settings.data.modality).encode
    examples = site.encoded("private", lambda: encode(site.schema, site.rows.train))
    # A VAE's own noise goes by a row's place in the batch, so its seed must be secret too.
    reply = train_round(site, examples, descent, secrets.token_hex())
    return Payload({"weights": {"": rows}, "losses": {}}, reply.tensors), [release]
