"""MOON (Li, He and Song, 2021): a site's features are drawn to those of the shared model, and
away from those of its own last model.

The features are the input of the classifier's head. No projection head is added.
"""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from fedgen import FedgenError, extend


class Contrast(extend.LocalRule):
    keeps_memory = True

    def start(self, model: Any) -> None:
        self._model = model
        self._shared_model = copy.deepcopy(model).eval()
        self._last_model = copy.deepcopy(model).eval()
        self._last_model.load_state_dict(self.memory, strict=False)
        # A second pass would cost time, and count the batch twice in a batch norm.
        model.head.register_forward_pre_hook(self._keep_features)

    def loss(self, model: Any, batch: Any, loss: Tensor) -> Tensor:
        with torch.no_grad():
            others = [m.embed(batch.features) for m in (self._shared_model, self._last_model)]
        similarities = F.cosine_similarity(self._features, torch.stack(others), dim=2)
        contrast = -(similarities / self.options.temperature).log_softmax(0)[0].mean()
        return loss + self.options.mu * contrast

    def finish(self) -> dict[str, Tensor]:
        self.memory |= {name: value.clone() for name, value in self._model.state_dict().items()}
        return {}

    def _keep_features(self, head: Any, inputs: tuple[Tensor, ...]) -> None:
        self._features = inputs[0]


class Moon(extend.Strategy):
    local_rule = Contrast

    class Options(extend.Options):
        mu: NonNegativeFloat = 1.0
        temperature: PositiveFloat = 0.5

    @classmethod
    def check(cls, role: str, settings: Any) -> None:
        if role != "downstream":
            raise FedgenError("moon needs a classifier. Set downstream.strategy.name=moon.")


STRATEGY = Moon
