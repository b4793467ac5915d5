"""FedAvg (McMahan et al., 2017), and the base of the other strategies."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy
from torch import nn

from fedgen.compute import generator_for
from fedgen.config.settings import StrategySettings
from fedgen.federation import wire
from fedgen.federation.aggregate import BadReply, check_tensors, weighted_mean
from fedgen.federation.sites import Client, Sites
from fedgen.federation.wire import Payload
from fedgen.models.base import Model, Tensors
from fedgen.models.tensors import prefixed, under
from fedgen.progress import log
from fedgen.training import Plan


@dataclass(frozen=True)
class Update:
    weights: dict[str, int]  # examples, for each part of the model that the client trained
    state: Tensors
    extra: Tensors
    losses: dict[str, float]


class LocalRule:
    """A strategy's side at a client, for one round."""

    def __init__(
        self, settings: StrategySettings, model: Model, shared: Tensors, memory: Tensors
    ) -> None:
        self.settings = settings
        self.names = {parameter: name for name, parameter in model.named_parameters()}
        self.shared = shared  # from the server
        self.memory = memory  # from this client's last round, and kept for its next

    def plan(self, plan: Plan) -> Plan:
        return plan

    def correct(self, parameters: Sequence[nn.Parameter]) -> None:
        """Change these parameters' gradients before a step."""

    def finish(self) -> Tensors:
        """What to send beside the model."""
        return {}


class FedAvg(Strategy):
    """Seeded sampling, checked replies, and a mean weighted by examples in client order."""

    local_rule = LocalRule

    def __init__(self, sites: Sites, stage: str, model: Model) -> None:
        self.sites = sites
        self.stage = stage
        self.settings = sites.settings.stage(stage)
        self.parts = list(model.parts())
        self.parameter_names = [name for name, _ in model.named_parameters()]
        self.round = 0
        self.memory: Tensors = {}  # checkpointed with the model
        # The last round whose reply was used, by client. A client goes on from its state then.
        self.accepted = [0] * len(sites.clients)
        # Tensors that each client is sent until it has answered once.
        self.parcel: Tensors = {}
        self._has_parcel: set[Client] = set()
        self._state: Tensors = {}
        self._sent: dict[Client, Message] = {}

    def shared(self) -> Tensors:
        """What the clients' `LocalRule` gets."""
        return {}

    def expected_extra(self, parameters: Tensors) -> Tensors:
        """The shapes of what a `LocalRule` that trained `parameters` returns."""
        return {}

    def step(self, state: Tensors, mean: Tensors, updates: Sequence[Update]) -> Tensors:
        """The next model. `mean` lacks the parts that nobody trained in this round."""
        return state | mean

    def sample(self, server_round: int) -> list[Client]:
        clients = self.sites.clients
        count = max(1, round(len(clients) * self.settings.fraction))
        rng = generator_for(self.sites.settings.seed, self.stage, server_round, "sample")
        return [clients[i] for i in sorted(rng.choice(len(clients), count, replace=False))]

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self.round, self._state = server_round, wire.unpack(arrays)
        tensors = prefixed("model.", self._state) | prefixed("shared.", self.shared())
        fields = json.loads(str(config["task"])) | {"stage": self.stage, "round": server_round}
        plain = self.sites.packer(self.stage, tensors)
        with_parcel = self.sites.packer(self.stage, tensors | prefixed("parcel.", self.parcel))
        self._sent = {
            client: self.sites.message(
                "train",
                client,
                fields | {"accepted": self.accepted[client.index]},
                (with_parcel if self.parcel and client not in self._has_parcel else plain)(client),
            )
            for client in self.sample(server_round)
        }
        return list(self._sent.values())

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        accepted = self.sites.accept(self._sent, replies, self._read_update)
        # A client that failed may have lost its disk, so it gets the parcel again.
        self._has_parcel = (self._has_parcel - self._sent.keys()) | accepted.keys()
        for client, update in accepted.items():
            self.accepted[client.index] = server_round
            self.sites.parts_held[self.stage, client] = tuple(update.weights)
        updates = list(accepted.values())
        mean: Tensors = {}
        for part in self.parts:
            if trained := [update for update in updates if part in update.weights]:
                states = [under(part, update.state) for update in trained]
                mean |= prefixed(part, weighted_mean(states, [u.weights[part] for u in trained]))
        sizes = [sum(update.weights.values()) for update in updates]
        metrics = MetricRecord({"clients": len(updates)})
        for name in updates[0].losses:
            losses = [update.losses.get(name, 0.0) for update in updates]
            metrics[name] = math.fsum(map(math.prod, zip(losses, sizes, strict=True))) / sum(sizes)
        return wire.pack(self.step(self._state, mean, updates)), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Nothing: scoring is the same under every strategy, so the round loop's caller does it."""
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        return None

    def summary(self) -> None:
        log.info("%s on %d clients", type(self).__name__, len(self.sites.clients))

    def _read_update(self, client: Client, reply: Payload) -> Update:
        weights: dict[str, Any] = dict(reply.fields["weights"])
        if not weights or not all(
            part in self.parts and isinstance(weight, int) and 0 < weight <= client.rows
            for part, weight in weights.items()
        ):
            raise BadReply("no examples, or more than the client has")
        losses = {str(name): float(loss) for name, loss in dict(reply.fields["losses"]).items()}
        update = Update(
            weights, under("model.", reply.tensors), under("extra.", reply.tensors), losses
        )
        expected = {k: v for k, v in self._state.items() if k.startswith(tuple(weights))}
        check_tensors(update.state, expected)
        parameters = {name: expected[name] for name in self.parameter_names if name in expected}
        check_tensors(update.extra, self.expected_extra(parameters))
        if not all(map(math.isfinite, losses.values())):
            raise BadReply("the loss is NaN or infinite")
        return update


STRATEGY = FedAvg
