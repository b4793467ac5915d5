"""What every modality's schema does."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from fedgen.config.settings import Settings
from fedgen.learning.examples import Examples

# Takes a way to count rows. Gives the counts with noise, in deviations of it, the same every time.
NoisyVotes = Callable[[Callable[[], np.ndarray]], np.ndarray]


class Schema(BaseModel):
    """Stored as JSON in every model file, so its fields are part of that format."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    modality: str

    @property
    @abstractmethod
    def labels(self) -> tuple[Any, ...]:
        """The user's label for each class id. Empty for data without a target."""

    def with_local_files(self, settings: Settings) -> Self:
        """Told this machine's own paths, if it needs any to encode rows."""
        return self

    @abstractmethod
    def encode(self, rows: Any) -> Examples:
        """Encode a site's rows. The same rows always give the same tensors."""

    def encode_each_row(self, rows: Any, votes: NoisyVotes) -> Examples:
        """For differential privacy: encode them so that no row changes how another is encoded."""
        return self.encode(rows)

    @abstractmethod
    def encode_inputs(self, inputs: Any) -> Tensor:
        """Check and encode what a user passes to `predict`."""

    @abstractmethod
    def check_serves(self, agreed: Self) -> None:
        """Raise a `FedgenError` unless a model with this schema can be used on `agreed`'s data."""
