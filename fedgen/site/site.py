"""A site, as a query's handler sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch

from fedgen.compute import find_device
from fedgen.config.settings import Settings
from fedgen.data.split import SiteRows
from fedgen.errors import FedgenError
from fedgen.learning.attacks import attackers, with_flipped_labels
from fedgen.learning.examples import Examples
from fedgen.learning.schema import Schema
from fedgen.modality import modality_for, schema_from_json
from fedgen.protocol.messages import Envelope
from fedgen.site.policy import ReleasePolicy
from fedgen.site.store import SiteStore


@dataclass(frozen=True)
class Site:
    index: int
    name: str
    envelope: Envelope
    policy: ReleasePolicy
    store: SiteStore
    read_rows: Callable[[], SiteRows]
    # Outlasts the message, so that a site reads and encodes its rows only once.
    cache: dict[str, Any] = field(default_factory=dict)
    is_real: bool = False

    @property
    def settings(self) -> Settings:
        return self.envelope.settings

    @property
    def device(self) -> torch.device:
        return find_device(self.settings.device)

    @cached_property
    def schema(self) -> Schema:
        if self.envelope.agreed_schema is None:
            raise FedgenError("The sites have not agreed on a schema yet.")
        return schema_from_json(self.envelope.agreed_schema).with_local_files(self.settings)

    @property
    def rows(self) -> SiteRows:
        rows = self._cached("rows", self._open)
        self.policy.check_same_size(rows.train, self.envelope.greeted_rows)
        return rows

    @property
    def train(self) -> Examples:
        examples = self._cached("train", lambda: self.policy.encode(self.schema, self.rows.train))
        if self.is_attacker and self.settings.attack.name == "label_flip":
            return with_flipped_labels(examples, len(self.schema.labels))
        return examples

    @property
    def is_attacker(self) -> bool:
        return self.index in attackers(self.settings)

    @property
    def holdout(self) -> Examples:
        return self._cached("holdout", lambda: self.schema.encode(self.rows.holdout))

    def _open(self) -> SiteRows:
        rows, modality = self.read_rows(), modality_for(self.settings)
        parts = rows.train, rows.holdout
        return SiteRows(*(modality.opened(part, self.name, self.settings) for part in parts))

    def _cached(self, name: str, make: Callable[[], Any]) -> Any:
        if name not in self.cache:
            self.cache[name] = make()
        return self.cache[name]
