"""Flower's own strategies, as far as they aggregate. fedgen still samples, sends and waits."""

import gc
import inspect
import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower
from pydantic import create_model

from fedgen.config.settings import Section, StageSettings, parse
from fedgen.errors import FedgenError
from fedgen.learning.strategy import RoundTotal, ServerState, SiteUpdate, Strategy
from fedgen.tensors import Tensors, prefixed, under

# The boosting strategies derive from FedAvg too, but add up trees.
_CLASSES = {
    name: kind
    for name, kind in inspect.getmembers(flower, inspect.isclass)
    if issubclass(kind, flower.FedAvg) and not name.startswith("FedXgb")
}
# These step the weights. Buffers are kept from them, since a running variance could turn negative.
_STEPPING = ("FedAdagrad", "FedAdam", "FedAvgM", "FedYogi", "QFedAvg")
# The attributes in which a strategy keeps arrays from round to round.
_MOMENTS = ("m_t", "v_t", "momentum_vector")
# fedgen has sampled already, so Flower takes all the sites that it is shown, and never waits.
_TAKE_ALL = {"fraction_train": 1.0, "min_train_nodes": 1, "min_available_nodes": 1}


class FlowerStrategy(Strategy):
    """Flower's object is made anew for each step, so that a checkpoint holds all its state."""

    needs_single_updates = True

    @classmethod
    def read_options(cls, settings: StageSettings) -> dict[str, Any]:
        """The numbers that the class takes, apart from those that steer sampling."""
        kind, given = _flower_class(settings), dict(settings.strategy.model_extra or {})
        if sampling := [key for key in given if key.startswith(("fraction_", "min_"))]:
            raise FedgenError(
                f"strategy.{sampling[0]}: fedgen samples the clients itself. "
                "Use the stage's fraction, and runtime.quorum."
            )
        fields: dict[str, Any] = {
            name: (p.annotation, ... if p.default is p.empty else p.default)
            for name, p in inspect.signature(kind, eval_str=True).parameters.items()
            if p.annotation in (int, float)
        }
        if "client_learning_rate" in fields:
            given.setdefault("client_learning_rate", settings.learning_rate)
        checked = parse(create_model("Options", __base__=Section, **fields), given, "strategy.")
        return dict(checked) | _TAKE_ALL

    def step(self, state: ServerState, total: RoundTotal) -> ServerState:
        kind, parameters = _flower_class(self.settings), dict(self.model.named_parameters())
        weights, memory = state.weights | total.mean, dict(state.memory)
        for part, updates in total.updates.items():
            before = {
                name: tensor
                for name, tensor in state.weights.items()
                if name in updates[0].weights and tensor.is_floating_point()
                if name in parameters or kind.__name__ not in _STEPPING
            }
            with _without_side_effects():
                strategy = kind(**self.options)
                _restore(strategy, list(before), under(part, memory))
                weights |= _aggregate(strategy, total.number, before, updates)
            memory |= prefixed(part, _moments(strategy, list(before)))
        return ServerState(weights, memory)


def _flower_class(settings: StageSettings) -> Any:
    package, _, name = settings.strategy.name.rpartition(".")
    if name not in _CLASSES or package not in (flower.__name__, _CLASSES[name].__module__):
        raise FedgenError(
            f"strategy.name={settings.strategy.name}: an import path must be "
            f"{flower.__name__}.NAME, with one of {', '.join(_CLASSES)}."
        )
    return _CLASSES[name]


def _aggregate(strategy: Any, number: int, before: Tensors, updates: list[SiteUpdate]) -> Tensors:
    def record(weights: Tensors) -> ArrayRecord:
        return ArrayRecord({name: Array(weights[name].numpy()) for name in before})

    grid = SimpleNamespace(get_node_ids=lambda: range(len(updates)))
    requests = strategy.configure_train(number, record(before), ConfigRecord(), grid)
    replies = []
    for request, update in zip(requests, updates, strict=True):
        metrics = MetricRecord({"num-examples": update.rows, "train_loss": update.loss})
        content = RecordDict({"arrays": record(update.weights), "metrics": metrics})
        replies.append(Message(content, reply_to=request))
    name = type(strategy).__name__
    try:
        arrays, _ = strategy.aggregate_train(number, replies)
    except ValueError as error:
        raise FedgenError(f"Flower's {name} cannot aggregate round {number}: {error}") from None
    if arrays is None:
        raise FedgenError(f"Flower's {name} needs more than the {len(updates)} updates it got.")
    return {key: torch.tensor(arrays[key].numpy()).to(before[key].dtype) for key in before}


def _moments(strategy: Any, names: list[str]) -> Tensors:
    tensors: Tensors = {}
    for attribute in _MOMENTS:
        if kept := getattr(strategy, attribute, None):
            arrays = kept if isinstance(kept, dict) else dict(zip(names, kept, strict=True))
            tensors |= {f"{attribute}.{n}": torch.tensor(np.asarray(a)) for n, a in arrays.items()}
    return tensors


def _restore(strategy: Any, names: list[str], memory: Tensors) -> None:
    for attribute in _MOMENTS:
        if kept := under(f"{attribute}.", memory):
            arrays = {name: kept[name].numpy().copy() for name in names}
            is_list = attribute == "momentum_vector"
            setattr(strategy, attribute, list(arrays.values()) if is_list else arrays)


@contextmanager
def _without_side_effects() -> Iterator[None]:
    """Flower logs each call, draws from the program's own `random`, and collects garbage.

    A collection takes long with PyTorch loaded, unless what exists already is frozen.
    """
    logger, drawn = logging.getLogger("flwr"), random.getstate()
    level, was_frozen = logger.level, gc.get_freeze_count()
    gc.freeze()
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        if not was_frozen:
            gc.unfreeze()
        logger.setLevel(level)
        random.setstate(drawn)
