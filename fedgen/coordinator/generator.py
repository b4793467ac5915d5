"""The generator is trained across the clients."""

from typing import cast

import torch

from fedgen.compute import seeded
from fedgen.coordinator.protection import Protection
from fedgen.coordinator.rounds import FederatedTraining
from fedgen.coordinator.run import Run
from fedgen.learning.from_sums import FittedToSums
from fedgen.learning.model import Generator
from fedgen.modality import modality_for
from fedgen.progress import log


def train_generator(run: Run, protection: Protection) -> Generator:
    if finished := run.finished_model("generator"):
        return cast(Generator, finished)
    settings = run.settings.generator
    assert settings is not None
    generator = cast(Generator, run.initial_model("generator"))

    def score(number: int) -> dict[str, float]:
        every = run.settings.evaluation.every
        if not every or number % every:
            return {}
        return modality_for(run.settings).score_round(generator, run.evaluator)

    if isinstance(generator, FittedToSums) and settings.load is None:
        protection.fit(run, generator)
    elif settings.load is None:
        untrained = _first_weights(generator)
        training = FederatedTraining(run, "generator", generator)
        training.run_rounds(score)
        idle = sum(map(torch.equal, untrained, _first_weights(generator)))
        if idle > len(getattr(run.schema, "scarce", ())):
            log.warning(
                "No round reached a client with the class of %d of the class experts, so their "
                "samples are poor. Raise generator.fraction or generator.rounds.",
                idle,
            )
        training.refit()
        with seeded(run.settings.seed, "generator", "finish"):
            modality_for(run.settings).finish(generator)
    return generator


def _first_weights(generator: Generator) -> list[torch.Tensor]:
    """Of each class expert, if it has any."""
    experts = (part for prefix, part in generator.parts().items() if prefix.startswith("experts."))
    return [next(expert.parameters()).detach().clone() for expert in experts]
