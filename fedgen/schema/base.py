"""What every modality's schema does."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from torch import Tensor

from fedgen.config.settings import DataSettings
from fedgen.schema.examples import Examples

Json = dict[str, Any]
# Puts one question to every site, in one exchange. Answers are by site name, in client order.
Ask = Callable[[Json], dict[str, Json]]


class Schema(BaseModel):
    """Stored as JSON in every model file, so its fields are part of that format."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    modality: str

    @classmethod
    @abstractmethod
    def answer(cls, question: Json, rows: Any, data: DataSettings) -> Json:
        """At a site: summarise its training rows. The answer leaves the site."""

    @classmethod
    @abstractmethod
    def agree(cls, ask: Ask, data: DataSettings) -> Self:
        """At the server: derive the one schema from the sites' answers."""

    @property
    @abstractmethod
    def labels(self) -> tuple[Any, ...]:
        """The user's label for each class id. Empty for data without a target."""

    @abstractmethod
    def encode(self, rows: Any) -> Examples:
        """Encode a site's rows. The same rows always give the same tensors."""

    @abstractmethod
    def encode_inputs(self, inputs: Any) -> Tensor:
        """Check and encode what a user passes to `predict`."""

    @abstractmethod
    def check_serves(self, agreed: Self) -> None:
        """Raise a `FedgenError` unless a model with this schema can be used on `agreed`'s data."""
