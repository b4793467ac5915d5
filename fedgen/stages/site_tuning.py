"""`skew_remedy=site_tuning`: each site tunes the averaged generator, and the server distils them.

Averaging weights blurs what sets the sites apart, while mixing samples does not. So the server
trains the shared generator on samples from the tuned ones, and then discards those.
"""

import json
from typing import cast

import torch
from flwr.app import ConfigRecord

from fedgen.compute import seeded
from fedgen.federation import wire
from fedgen.federation.strategies.fedavg import FedAvg
from fedgen.models.base import Generator
from fedgen.progress import log
from fedgen.schema.examples import Examples
from fedgen.stages.run import Run
from fedgen.training import Plan, train

_SAMPLES_PER_ROW = 10


def tune_at_sites(run: Run, generator: Generator) -> None:
    stage, spec = run.settings.stage("generator"), run.spec("generator")
    rates = (stage.learning_rate, 0.0)
    strategy = FedAvg(run.sites, "generator", generator)
    strategy.settings = stage.model_copy(update={"fraction": 1.0})
    config = ConfigRecord(
        {"task": json.dumps({"spec": spec.model_dump(), "learning_rates": rates})}
    )
    arrays = wire.pack(generator.state_dict())
    messages = strategy.configure_train(stage.rounds + 1, arrays, config, run.sites.grid)
    updates = strategy.accept_updates(run.sites.exchange(messages))

    log.info("Distilling %d site models into one", len(updates))
    with seeded(run.settings.seed, "generator", "distil"):
        tuned = cast(Generator, spec.build(run.schema)).to(generator.device).eval()
        drawn = []
        for update in updates:
            tuned.load_state_dict(update.state)
            drawn.append(tuned.draw(_SAMPLES_PER_ROW * update.weights[""]))
        mixture = Examples.of(
            torch.cat([examples.features for examples in drawn]),
            torch.cat([examples.labels for examples in drawn]),
        )
        train(generator, mixture, Plan(1, stage.batch_size, rates))
