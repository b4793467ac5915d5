"""The release policy under `privacy=dp`: every reply is noised, and charged to a ledger."""

import hashlib
import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch

from fedgen.config.private import check_privacy, is_fitted_to_sums
from fedgen.config.settings import ROLES, Settings
from fedgen.data.rows import Rows, size_of
from fedgen.errors import FedgenError, Refusal
from fedgen.files import write_atomically
from fedgen.learning.examples import Examples
from fedgen.learning.schema import Schema
from fedgen.learning.spec import ModelSpec
from fedgen.privacy.accountant import Release
from fedgen.privacy.budget import (
    CHANGES_SHARE,
    CHECK_ENTRY,
    CHECK_SHARE,
    SCHEMA_SHARE,
    SHARES,
    generator_share,
    is_checked,
    noise_for,
    training_noise,
)
from fedgen.privacy.counts import NoisyCounts
from fedgen.privacy.descent import PrivateDescent, steps_a_round
from fedgen.privacy.entropy import with_gaussian_noise
from fedgen.privacy.ledger import Ledger
from fedgen.progress import log
from fedgen.protocol.guards import Exact, Guard, Noised
from fedgen.protocol.messages import AnyReply, Query, Reply
from fedgen.protocol.secure_total import sites_needed
from fedgen.runs.migrations import questions_of_version_2
from fedgen.site.plan import departure, keep_to_plan
from fedgen.site.policy import ReleasePolicy
from fedgen.site.queries.train import Train
from fedgen.site.site import Site
from fedgen.site.stored_replies import FORMAT_VERSION, StoredReplies
from fedgen.site.terms import PrivateTerms, TrainingTerms
from fedgen.tensors import Tensors, storable


class PrivatePolicy(ReleasePolicy):
    def __init__(self, settings: Settings, state: Path, ledger: Ledger) -> None:
        """`state` is the site's folder for this run."""
        check_privacy(settings)
        super().__init__(settings)
        self._replies = StoredReplies(state / "replies")
        self._votes = state / "votes.json"
        self._ledger = ledger
        self._is_shared = settings.privacy.noise == "shared"
        self._noise = NoisyCounts(settings.privacy)

    def release(self, query: Query[AnyReply], site: Site) -> AnyReply:
        """A reply is charged, computed, stored and sent. Asked again, the site sends the same."""
        if (entry := query.ledger_entry()) is None:
            raise Refusal("Under privacy=dp a site sends no sums and no scores.")
        parts = self._sites_in_total(query) if self._is_shared else 1
        if self._is_shared and isinstance(query, Train) and query.limits is not None:
            raise Refusal("Under privacy.noise=shared a site does not say how large its update is.")
        with self._ledger.opened():
            keep_to_plan(self.settings, self._ledger)
            question = partial(self._question, query, entry, site)
            stored = self._replies.find(entry, query, question)
            if stored is not None and _is_of_other_bins(stored[0], query):
                self._forget_training()
                stored = None
            if stored is None:
                self._ledger.begin(entry)
                charge = partial(self._ledger.charge, entry)
                self._noise = NoisyCounts(self.settings.privacy, parts, charge)
                reply = self._compute(query, entry, site)
                stored = reply, self._ledger.replies.get(entry, [])
                self._replies.save(entry, question(FORMAT_VERSION)[0], *stored)
            reply, cost = stored
            self._ledger.record(entry, cost)
            self.epsilon_spent = self._ledger.spent
        return reply

    def _compute(self, query: Query[AnyReply], entry: str, site: Site) -> AnyReply:
        try:
            return super().release(query, site)
        except (OSError, MemoryError):  # The machine failed, so the site may try again.
            raise
        except Exception:
            # The error leaves in the reply's place and may depend on the noise, so it is paid for.
            if entry in self._ledger.replies:
                self._ledger.record(entry, [])
            raise

    def _check_answers(self, query: Query) -> None:
        if not isinstance(query, Train):
            return
        if query.repeats or query.share < 1:
            raise Refusal("A private site takes only the steps that its budget was planned for.")
        if query.spec != ModelSpec.of(self.settings.stage(query.stage)):
            raise Refusal("Under privacy=dp a site trains only the model that the settings name.")

    def _guarded(self, query: Query, reply: Reply, field: str, guard: Guard) -> Any:
        if isinstance(guard, Noised):
            return self._noise.sums(query.budget_share(), getattr(reply, field))
        if isinstance(guard, Exact):
            return type(reply).model_fields[field].get_default()
        return super()._guarded(query, reply, field, guard)

    def _sites_in_total(self, query: Query) -> int:
        """The fewest sites in any total that holds the reply, this site included."""
        if not self.is_secure:
            return 1
        sites = self.settings.partition.num_clients or 1
        stages = filter(None, (getattr(self.settings, role) for role in ROLES))
        fraction = min(stage.fraction for stage in stages) if query.may_lack_sites else 1
        return sites_needed(query, round(sites * fraction))

    def _question(self, query: Query, entry: str, site: Site, version: int) -> list[str | None]:
        """Returns the digests that a stored reply to this query may have.

        With the full noise, a gradient may serve for slightly other weights. A part of the noise
        may only ever meet the parts that the other sites drew for the very same question.
        """
        is_training = entry.startswith("train")
        if is_training and not self._is_shared:
            return [None]
        payload, per_site = query.to_payload(), query.per_site_fields
        fields = {k: v for k, v in payload.fields.items() if k not in per_site}
        forms: list[list[object]] = [[fields]]
        if self._is_shared:
            sections = {"privacy", "partition", *(ROLES if is_training else ())}
            settings = self.settings.model_dump(mode="json", include=sections)
            schema = site.envelope.agreed_schema
            forms = [[fields, settings, schema]]
            if version == 2:
                forms = questions_of_version_2(fields, settings, schema)
        tensors = {k: v for k, v in payload.tensors.items() if k.partition(".")[0] not in per_site}
        packed = safetensors.torch.save(storable(tensors))
        texts = (json.dumps(form, sort_keys=True).encode() for form in forms)
        return [hashlib.sha256(text + packed).hexdigest() for text in texts]

    def _forget_training(self) -> None:
        """What it took stays charged."""
        self._replies.forget("train")
        self._ledger.set_aside("train")

    def check_total(self, query: Query, fewest_sites: int) -> None:
        if fewest_sites < (counted_on := self._sites_in_total(query)):
            raise Refusal(f"The noise in this total counts on {counted_on} sites or more.")

    def check_same_size(self, rows: Rows, greeted_rows: int) -> None:
        """The greeting has a noisy count, which cannot show a change."""

    def on_edit_during_run(self, site_name: str) -> None:
        """The noise covers an edit, and a refusal would tell of it."""
        log.warning("The data of %s have changed since the run began.", site_name)

    on_edit_before_resume = on_edit_during_run

    def encode(self, schema: Schema, rows: Rows) -> Examples:
        return schema.encode_each_row(rows, self.votes)

    def rows_and_people(self, rows: Rows) -> tuple[int, int]:
        """Each row is all that one person adds, so one noisy count serves for both."""
        (noisy,) = self.histograms("rows", {"": np.array([size_of(rows)])})[""].tolist()
        # The count divides the noisy gradients, so it is kept well away from zero.
        count = int(max(noisy, self._noise.deviation("rows", 1), 1))
        return count, count

    def class_names(self, classes: Sequence[Any], labels: np.ndarray) -> list[Any]:
        """An exact threshold would tell the classes' counts."""
        names = np.array([str(name) for name in classes], dtype=object)
        frame = pd.DataFrame({"label": names[labels]})
        found = self._noise.frequent_values("image_classes", frame, self.min_count)
        return [name for name in classes if str(name) in found["label"]]

    def histograms(self, share: str, counts: Mapping[str, np.ndarray]) -> Tensors:
        return self._noise.histograms(share, counts)

    def votes(self, count: Callable[[], np.ndarray]) -> np.ndarray:
        """They never leave, but all later replies depend on them. So they are charged too."""
        release = Release(noise_for(SHARES["spelling"], self.settings.privacy))
        if not self._votes.exists():
            if "spelling" in self._ledger.replies:
                raise FedgenError("This site's state of the run is no longer stored. Start anew.")
            noisy = with_gaussian_noise(torch.from_numpy(count()), release.noise) / release.noise
            write_atomically(self._votes, json.dumps(noisy.round(decimals=2).tolist()))
        self._ledger.record("spelling", [release])
        return np.array(json.loads(self._votes.read_bytes()))

    def training_terms(self, role: str, parts: int) -> TrainingTerms:
        """DP-SGD, with the least noise that fits all steps into what the schema left."""
        settings, privacy = self.settings, self.settings.privacy
        trained = [name for name in ROLES if getattr(settings, name)]
        later = ("train", CHECK_ENTRY)
        costs = (cost for key, cost in self._ledger.replies.items() if not key.startswith(later))
        spent = tuple(release for cost in costs for release in cost)
        if settings.generator and is_fitted_to_sums(settings.generator.name):
            trained, spent = (
                ["downstream"],
                (Release(noise_for(generator_share(settings), privacy)),),
            )
        elif self._is_shared:  # The parts must not depend on what each site has been asked.
            share = {
                "images": SHARES["rows"] + SHARES["image_sizes"] + SHARES["image_classes"],
                "tables": SCHEMA_SHARE,
                "related": SCHEMA_SHARE + CHANGES_SHARE,
            }[settings.data.modality]
            spent = (Release(noise_for(share, privacy)),)
        if is_checked(settings):
            spent += (Release(noise_for(CHECK_SHARE, privacy)),)
        steps = sum(settings.stage(name).rounds * steps_a_round(settings, name) for name in trained)
        steps *= parts
        noise = training_noise(spent, steps, privacy)
        if self._ledger.pinned("training", [steps, noise]) != [steps, noise]:
            raise departure("the steps of training")
        release = Release(noise, privacy.sample_rate, steps_a_round(settings, role))
        self._noise.charge(Release(noise, release.sample_rate, release.steps * parts))
        rows = self._replies.greeted_rows()
        descent = PrivateDescent(release, getattr(privacy, f"{role}_clip"), rows, self._noise.parts)
        # A VAE's own noise goes by a row's place in the batch, so its seed must be secret too.
        return PrivateTerms(descent, secrets.token_hex(), public_rows=rows)

    @property
    def noise(self) -> NoisyCounts:
        return self._noise


def _is_of_other_bins(reply: Reply, query: Query) -> bool:
    """A run that an earlier release left in its first round builds its columns' bins anew."""
    stored, asked = getattr(reply, "model", {}), getattr(query, "model", {})
    return any(name not in asked or asked[name].shape != stored[name].shape for name in stored)
