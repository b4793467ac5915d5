"""A site's own pool of synthetic examples, and how much of it goes into a classifier's batches."""

import math
from dataclasses import replace
from typing import Any

import torch

from fedgen.compute import seeded
from fedgen.config.settings import DownstreamSettings, StageSettings
from fedgen.errors import FedgenError
from fedgen.learning.augmentation import augmented
from fedgen.learning.examples import Batch, Examples
from fedgen.learning.replay import Prepare, replay_share, with_noise, with_replay, with_share
from fedgen.learning.training import Plan
from fedgen.site.site import Site

_MIN_POOL_PER_CLASS = 200


def fill_replay_pool(site: Site, generator: Any) -> None:
    """The generator arrives once. The site draws its samples then, and keeps those."""
    count = max(2 * len(site.train), _MIN_POOL_PER_CLASS * len(site.schema.labels))
    with seeded(site.settings.seed, "replay", site.index):
        pool = generator.draw(generator.within_memory(count)).labelled()
    site.store.save("replay", {"features": pool.features[pool.rows], "labels": pool.labels})


def batch_preparation(site: Site, stage: StageSettings, plan: Plan) -> tuple[Plan, Prepare]:
    """What to do to each batch before a step, and the plan with any limit that replay sets."""
    if not isinstance(stage, DownstreamSettings):
        return plan, lambda batch: batch
    plan, mix = _mixing(site, stage, plan)
    return plan, lambda batch: mix(augmented(batch, stage.augment))


def _mixing(site: Site, stage: DownstreamSettings, plan: Plan) -> tuple[Plan, Prepare]:
    if stage.synthetic != "replay" or stage.synthetic_share == 0:
        return plan, lambda batch: with_noise(batch, stage.noise)
    if not (stored := site.store.load("replay")):
        raise FedgenError("The site has lost its synthetic examples, and will be sent them again.")
    pool, classes = Examples.of(stored["features"], stored["labels"]), len(site.schema.labels)
    chance = 1.0 if stage.synthetic_share else replay_share(site.train.labelled().labels, classes)
    if stage.replay_steps and chance and plan.max_steps is None:
        plan = replace(plan, max_steps=math.ceil(stage.replay_steps / chance))

    def prepare(batch: Batch) -> Batch:
        if stage.synthetic_share:
            return with_noise(with_share(batch, pool, stage.synthetic_share), stage.noise)
        if torch.rand(()) >= chance:
            return batch
        return with_noise(with_replay(batch, pool, classes), stage.noise)

    return plan, prepare
