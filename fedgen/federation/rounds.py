"""The one round loop, and the closed-form refit that may follow it."""

import json
import time
from collections.abc import Callable
from typing import Any

from flwr.app import ConfigRecord

from fedgen.compute import seeded
from fedgen.federation import wire
from fedgen.federation.aggregate import add_up, check_tensors
from fedgen.federation.sites import Client, Sites
from fedgen.federation.strategies.fedavg import FedAvg
from fedgen.federation.wire import Payload
from fedgen.models.base import Model, Tensors
from fedgen.models.spec import ModelSpec
from fedgen.models.tensors import prefixed, under
from fedgen.progress import log, track
from fedgen.runs.checkpoint import Checkpoint
from fedgen.runs.folder import RunFolder

Score = Callable[[int], dict[str, float]]


def run_rounds(
    strategy: FedAvg,
    model: Model,
    task: dict[str, Any],
    folder: RunFolder,
    score: Score,
    resumed: Checkpoint | None,
) -> None:
    """Train `model` in place. `task` goes to the clients, and `score` follows each round."""
    sites, stage, rounds = strategy.sites, strategy.stage, strategy.settings.rounds
    if resumed is not None:
        model.load_state_dict(resumed.model)
        strategy.memory, strategy.accepted = resumed.strategy, resumed.accepted
    config = ConfigRecord({"task": json.dumps(task)})
    arrays = wire.pack(model.state_dict())
    for number in track(range(resumed.round + 1 if resumed else 1, rounds + 1), stage):
        started = time.monotonic()
        messages = strategy.configure_train(number, arrays, config, sites.grid)
        arrays, metrics = strategy.aggregate_train(number, sites.exchange(messages))
        missed = sites.traffic.missed
        state = wire.unpack(arrays)
        model.load_state_dict(state)
        figures: dict[str, Any] = {**metrics, **scored(score, number)}
        seconds = round(time.monotonic() - started, 3)
        folder.append_history(
            {"stage": stage, "round": number, **figures, "seconds": seconds, "missed": missed}
        )
        checkpoint = Checkpoint(
            stage,
            number,
            model=state,
            strategy=strategy.memory,
            schema=model.schema.model_dump(mode="json"),
            traffic=sites.traffic.totals(),
            accepted=strategy.accepted,
            epsilon_spent=sites.epsilon_spent(),
        )
        folder.save_checkpoint(checkpoint)
        shown = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
        log.info("%s round %d/%d: %s (%.1f s)", stage, number, rounds, shown, seconds)


def scored(score: Score, number: int) -> dict[str, float]:
    """A round is never lost to its score."""
    try:
        return score(number)
    except Exception as error:
        log.warning("Could not score round %d: %s", number, error)
        return {}


def refit(sites: Sites, spec: ModelSpec, model: Model) -> None:
    """Fit the tensors that follow from sums over all rows, in one exchange a step."""
    for step in range(max(part.refit_steps() for part in model.parts().values())):
        totals = _gather_sums(sites, spec, model, step)
        device = model.device
        with seeded(sites.settings.seed, spec.role, "refit", step):
            for prefix, part in model.cpu().parts().items():
                part.refit(under(prefix, totals), step)
        model.to(device)


def _gather_sums(sites: Sites, spec: ModelSpec, model: Model, step: int) -> Tensors:
    blank: Tensors = {}
    for prefix, part in model.parts().items():
        blank |= prefixed(prefix, part.blank_sums(step))

    def read(client: Client, reply: Payload) -> Tensors:
        check_tensors(reply.tensors, {name: blank[name] for name in blank.keys() & reply.tensors})
        return reply.tensors

    sums = sites.ask("query.sums", model_request(spec, model, step=step), read, stage=spec.role)
    return add_up(list(sums.values()), blank)


def model_request(spec: ModelSpec, model: Model, **fields: Any) -> Payload:
    return Payload({"spec": spec.model_dump(), **fields}, prefixed("model.", model.state_dict()))
