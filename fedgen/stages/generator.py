"""The generator is trained across the clients."""

from typing import cast

from fedgen.federation.rounds import refit
from fedgen.models.base import Generator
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
        run.federate("generator", generator, score)
        refit(run.sites, spec, generator)
    run.save("generator", generator)
    return generator
