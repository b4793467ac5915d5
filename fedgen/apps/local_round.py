"""A client's side of one training round."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import torch

from fedgen.apps.site import Site
from fedgen.compute import seeded
from fedgen.config.settings import DownstreamSettings, StageSettings
from fedgen.errors import FedgenError
from fedgen.federation.strategies import strategy_type
from fedgen.federation.wire import Payload
from fedgen.models.base import Generator
from fedgen.models.replay import need_for_replay, with_noise, with_replay
from fedgen.models.tensors import prefixed, under
from fedgen.progress import log
from fedgen.schema.examples import Batch, Examples
from fedgen.training import Descent, Plan, train

_MIN_POOL_PER_CLASS = 200


def train_round(site: Site, rows: Examples, descent: Descent, seed: int | str) -> Payload:
    fields = site.request.fields
    name, number, accepted = fields["stage"], int(fields["round"]), int(fields["accepted"])
    stage = site.settings.stage(name)
    rates = stage.learning_rates(number)
    plan = Plan(stage.local_epochs or 1, stage.batch_size, rates, stage.optimizer)
    model, kept = site.model(), site.store.load(name, accepted)
    shared = under("shared.", site.request.tensors)
    rule = strategy_type(stage.strategy.name).local_rule(
        stage.strategy, model, shared, under("rule.", kept)
    )
    plan, prepare = _preparation(site, stage, rule.plan(plan))

    weights, losses = {}, dict[str, float]()
    moments = under("optimizer.", kept)
    for prefix, part in site.sent_parts(model).items():
        examples = model.examples_for(prefix, rows)
        if not descent.steps(examples, plan):
            continue
        with seeded(seed, name, number, site.index, prefix):
            outcome = train(
                part,
                examples,
                plan,
                prepare=prepare,
                correct=rule.correct,
                optimizer_state=under(prefix, moments),
                descent=descent,
            )
        weights[prefix] = len(examples)
        if stage.keep_optimizer:
            moments |= prefixed(prefix, outcome.optimizer_state)
        for objective, loss in outcome.losses.items():
            losses[objective] = losses.get(objective, 0.0) + loss * len(examples) / len(rows)

    extra = rule.finish()
    if state := prefixed("optimizer.", moments) | prefixed("rule.", rule.memory):
        if accepted and not kept:
            log.warning(
                "%s has lost its state of round %d, and starts afresh.", site.name, accepted
            )
        site.store.save(name, state, number, keep=accepted)
    trained = {k: v for k, v in model.state_dict().items() if k.startswith(tuple(weights))}
    tensors = prefixed("model.", trained) | prefixed("extra.", extra)
    return Payload({"weights": weights, "losses": losses}, tensors)


def _preparation(
    site: Site, stage: StageSettings, plan: Plan
) -> tuple[Plan, Callable[[Batch], Batch]]:
    if not isinstance(stage, DownstreamSettings):
        return plan, lambda batch: batch
    if stage.synthetic != "replay":
        return plan, lambda batch: with_noise(batch, stage.noise)
    pool, classes = _replay_pool(site), len(site.schema.labels)
    need = need_for_replay(site.train.labelled().labels, classes)
    if stage.replay_steps and need and plan.max_steps is None:
        plan = replace(plan, max_steps=math.ceil(stage.replay_steps / need))

    def prepare(batch: Batch) -> Batch:
        if torch.rand(()) >= need:
            return batch
        return with_noise(with_replay(batch, pool, classes), stage.noise)

    return plan, prepare


def _replay_pool(site: Site) -> Examples:
    """The generator arrives once. The site draws its own samples then, and keeps those."""
    if state := under("parcel.", site.request.tensors):
        generator = cast(Generator, site.build(site.request.fields["generator"], state))
        count = max(2 * len(site.train), _MIN_POOL_PER_CLASS * len(site.schema.labels))
        with seeded(site.settings.seed, "replay", site.index):
            pool = generator.draw(generator.within_memory(count)).labelled()
        site.store.save("replay", {"features": pool.features[pool.rows], "labels": pool.labels})
    if not (stored := site.store.load("replay")):
        raise FedgenError("The site has lost its synthetic examples, and will be sent them again.")
    return Examples.of(stored["features"], stored["labels"])
