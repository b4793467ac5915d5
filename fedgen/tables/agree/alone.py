"""The generator that a site would have without the others, to compare the shared one with."""

import math
from typing import cast

from fedgen.config.settings import StageSettings
from fedgen.learning.model import Generator
from fedgen.learning.pooled import train_on_gradients
from fedgen.learning.spec import ModelSpec
from fedgen.learning.training import Plan, train
from fedgen.progress import quiet
from fedgen.site.in_process import InProcess
from fedgen.site.policy import ReleasePolicy
from fedgen.site.site import Site
from fedgen.tables.agree.agreement import agree
from fedgen.tables.read import Table

_MIN_STEPS, _MAX_STEPS = 200, 5_000
# The rounds of `soap` that learn as much as one of `forecast`.
_ROUNDS_A_FORECAST, _ENOUGH_ROUNDS = 5, 85


def train_alone(site: Site, rows: Table) -> Generator:
    """With the site's own schema, and up to as many steps as it took for the shared one.

    Neither leaves the site, so no value is too rare for them.
    """
    stage = site.settings.stage("generator")
    policy = ReleasePolicy(
        site.settings.changed("data", min_count=1, site_column=None, target=rows.target)
    )
    with quiet():  # The run has given these notices already.
        schema = agree(InProcess({site.name: rows}, policy).federation())
    generator = cast(Generator, ModelSpec.of(stage).build(schema)).to(site.device)
    examples = schema.encode(rows)
    if stage.strategy.steps_by_soap:
        # Half the rounds learn one site's rows, and scoring then costs less than training.
        train_on_gradients(generator, examples, _in_single_steps(stage, share=0.5))
    else:
        train(generator, examples, _plan(stage, len(rows)))
    for step in range(generator.cpu().refit_steps()):
        generator.refit(generator.sums(examples, step, policy.min_count), step)
    return generator.to(site.device)


def _in_single_steps(stage: StageSettings, share: float) -> StageSettings:
    """With the rows at hand, a gradient costs less than its forecast."""
    rounds = stage.rounds
    if stage.strategy.name == "forecast":
        rounds = min(rounds * _ROUNDS_A_FORECAST, _ENOUGH_ROUNDS)
    strategy = stage.strategy.model_copy(update={"name": "soap"})
    return stage.model_copy(update={"rounds": math.ceil(share * rounds), "strategy": strategy})


def _plan(stage: StageSettings, rows: int) -> Plan:
    per_epoch = math.ceil(rows / stage.batch_size)
    steps = stage.rounds * (stage.local_epochs or 1) * per_epoch
    if stage.name == "autoregressive":
        steps //= 2  # It has learned one site's rows by then, and scoring costs less than training.
    steps = min(max(steps, _MIN_STEPS), _MAX_STEPS)
    rates = (stage.learning_rates(1)[0], stage.learning_rates(stage.rounds)[1])
    return Plan.of(stage, math.ceil(steps / per_epoch), rates)
