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

from fedgen.compute import derive_seed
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
MOMENTS = ("m_t", "v_t", "momentum_vector")
# fedgen has sampled already, so Flower takes all the sites that it is shown, and never waits.
_TAKE_ALL = {"fraction_train": 1.0, "min_train_nodes": 1, "min_available_nodes": 1}
_SAMPLING = ("fraction_", "min_train_", "min_evaluate_", "min_available_")
_OPTION_TYPES = {"int": int, "float": float, "bool": bool}


class FlowerStrategy(Strategy):
    """Flower's object is made anew for each step, so that a checkpoint holds all its state."""

    needs_single_updates = True

    @classmethod
    def flower_class(cls, settings: StageSettings) -> Any:
        package, _, name = settings.strategy.name.rpartition(".")
        if name not in _CLASSES or package not in (flower.__name__, _CLASSES[name].__module__):
            raise FedgenError(
                f"strategy.name={settings.strategy.name}: an import path must be "
                f"{flower.__name__}.NAME, with one of {', '.join(_CLASSES)}. "
                "Give a class of your own as a plug-in."
            )
        return _CLASSES[name]

    @classmethod
    def read_options(cls, settings: StageSettings) -> dict[str, Any]:
        options = options_of(cls.flower_class(settings))
        given = dict(settings.strategy.model_extra or {})
        if sampling := [key for key in given if key.startswith(_SAMPLING)]:
            raise FedgenError(
                f"strategy.{sampling[0]}: fedgen samples the clients itself. "
                "Use the stage's fraction, and runtime.quorum."
            )
        if "client_learning_rate" in options.model_fields:
            given.setdefault("client_learning_rate", settings.learning_rate)
        shared = {k: v for k, v in settings.strategy if k in options.model_fields and v is not None}
        return dict(parse(options, shared | given, "strategy."))

    def flower_object(self, part: str) -> Any:
        strategy = self.flower_class(self.settings)(**self.options)
        vars(strategy).update(_TAKE_ALL)
        return strategy

    def step(self, state: ServerState, total: RoundTotal) -> ServerState:
        parameters = dict(self.model.named_parameters())
        # Any class but Flower's own means and medians may step.
        kind = self.flower_class(self.settings)
        is_stepping = kind.__name__ in _STEPPING or kind not in _CLASSES.values()
        weights, memory = state.weights | total.mean, dict(state.memory)
        for part, updates in total.updates.items():
            before = {
                name: tensor
                for name, tensor in state.weights.items()
                if name in updates[0].weights and tensor.is_floating_point()
                if name in parameters or not is_stepping
            }
            with _without_side_effects():
                random.seed(int(torch.randint(2**31, ())))
                strategy = self.flower_object(part)
                _restore(strategy, list(before), under(part, memory))
                weights |= self._aggregate(strategy, total.number, before, updates)
            memory |= prefixed(part, _moments(strategy, list(before)))
        return ServerState(weights, memory)

    def _aggregate(
        self, strategy: Any, number: int, before: Tensors, updates: list[SiteUpdate]
    ) -> Tensors:
        def record(weights: Tensors) -> ArrayRecord:
            return ArrayRecord({name: Array(weights[name].numpy()) for name in before})

        name = type(strategy).__name__
        by_node = {derive_seed(update.site): update for update in updates}
        grid = SimpleNamespace(get_node_ids=by_node.keys)
        asked = strategy.configure_train(number, record(before), ConfigRecord(), grid)
        requests = {request.metadata.dst_node_id: request for request in asked}
        replies = []
        for node, update in by_node.items():
            if node in requests:
                self._check_request(requests[node], name)
                metrics = MetricRecord({"num-examples": update.rows, "train_loss": update.loss})
                content = RecordDict({"arrays": record(update.weights), "metrics": metrics})
                replies.append(Message(content, reply_to=requests[node]))
        try:
            arrays, _ = strategy.aggregate_train(number, replies)
        except ValueError as error:
            raise FedgenError(f"Flower's {name} cannot aggregate round {number}: {error}") from None
        if arrays is None:
            raise FedgenError(f"Flower's {name} needs more than the {len(replies)} updates it got.")
        return {key: torch.tensor(arrays[key].numpy()).to(before[key].dtype) for key in before}

    def _check_request(self, request: Message, name: str) -> None:
        """The sites have trained already, so what the strategy tells them would be lost."""
        followed = {"proximal-mu": self.options.get("proximal_mu")}
        for config in request.content.config_records.values():
            for key, value in config.items():
                if key != "server-round" and value != followed.get(key):
                    raise FedgenError(
                        f"{name} tells its clients {key}={value!r}, which fedgen's sites do not "
                        "read. Use the stage's keys, or an extend.Strategy with a LocalRule."
                    )


def options_of(kind: type) -> type[Section]:
    """The numbers and flags that the class takes, apart from those that steer sampling."""
    fields: dict[str, Any] = {}
    for base in (base for base in kind.__mro__[:-1] if "__init__" in vars(base)):
        parameters = inspect.signature(base).parameters
        for name, parameter in parameters.items():
            written = getattr(parameter.annotation, "__name__", parameter.annotation)
            if parameter.annotation is parameter.empty:
                is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
                is_required = parameter.default is parameter.empty and not is_variadic
                written = "float" if is_required else type(parameter.default).__name__
            if written in _OPTION_TYPES and not name.startswith(_SAMPLING):
                default = ... if parameter.default is parameter.empty else parameter.default
                fields.setdefault(name, (_OPTION_TYPES[written], default))
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            break
    return create_model("Options", __base__=Section, **fields)


def _moments(strategy: Any, names: list[str]) -> Tensors:
    tensors: Tensors = {}
    for attribute in MOMENTS:
        if kept := getattr(strategy, attribute, None):
            arrays = kept if isinstance(kept, dict) else dict(zip(names, kept, strict=True))
            tensors |= {f"{attribute}.{n}": torch.tensor(np.asarray(a)) for n, a in arrays.items()}
    return tensors


def _restore(strategy: Any, names: list[str], memory: Tensors) -> None:
    for attribute in MOMENTS:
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
