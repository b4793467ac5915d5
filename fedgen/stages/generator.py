"""The generator is trained across the clients."""

from typing import cast

import torch

from fedgen.federation.rounds import refit
from fedgen.models.base import Generator
from fedgen.progress import log
from fedgen.scoring import generator_scoring
from fedgen.stages.run import Run


def train_generator(run: Run) -> Generator:
    if finished := run.finished_model("generator"):
        return cast(Generator, finished)
    settings, spec = run.settings.generator, run.spec("generator")
    assert settings is not None
    generator = cast(Generator, run.initial_model("generator"))

    def score(number: int) -> dict[str, float]:
        every = run.settings.evaluation.every
        if not every or number % every:
            return {}
        return generator_scoring(run.settings).score_round(generator, run.evaluator)

    if settings.load is None:
        untrained = _first_weights(generator)
        run.federate("generator", generator, score)
        if idle := sum(map(torch.equal, untrained, _first_weights(generator))):
            log.warning(
                "No round reached a client with the class of %d of the class experts, so their "
                "samples are poor. Raise generator.fraction or generator.rounds.",
                idle,
            )
        refit(run.sites, spec, generator)
    run.save("generator", generator)
    return generator


def _first_weights(generator: Generator) -> list[torch.Tensor]:
    """Of each class expert, if it has any."""
    experts = (part for prefix, part in generator.parts().items() if prefix)
    return [next(expert.parameters()).detach().clone() for expert in experts]
