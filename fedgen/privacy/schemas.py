"""How a schema is agreed under privacy. A module named after each modality does it."""

from typing import Any, Protocol, cast

from fedgen.config.settings import DataSettings, Settings
from fedgen.lookup import find_module
from fedgen.privacy.counts import Summaries
from fedgen.schema.base import Ask, Json, Schema
from fedgen.schema.examples import Examples


class PrivateAgreement(Protocol):
    def answer(self, question: Json, rows: Any, data: DataSettings, noisy: Summaries) -> Json:
        """At a site. Each `question["about"]` is answered once a run."""

    def agree(self, ask: Ask, settings: Settings) -> Schema: ...

    def encode(self, schema: Any, rows: Any) -> Examples:
        """So that no row changes how another is encoded."""


def private_agreement(modality: str) -> PrivateAgreement:
    return cast(PrivateAgreement, find_module(__package__, modality, "kind of data"))
