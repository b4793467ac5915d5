"""The classifier is pre-trained on synthetic examples, then trained across the clients."""

from dataclasses import replace
from typing import cast

from fedgen.compute import seeded
from fedgen.config.settings import DownstreamSettings
from fedgen.coordinator.rounds import FederatedTraining, scored
from fedgen.coordinator.run import Run
from fedgen.learning.augmentation import augmented
from fedgen.learning.classifier import Classifier
from fedgen.learning.examples import Batch
from fedgen.learning.model import Generator
from fedgen.learning.replay import with_noise
from fedgen.learning.training import Plan, train
from fedgen.progress import stage

_MIN_SYNTHETIC_SIZE = 10_000


def train_downstream(run: Run, generator: Generator | None) -> Classifier:
    if finished := run.finished_model("downstream"):
        return cast(Classifier, finished)
    settings, spec = run.settings.downstream, run.spec("downstream")
    assert settings is not None
    classifier = cast(Classifier, run.initial_model("downstream"))

    def score(number: int) -> dict[str, float]:
        return run.evaluator.score_round(spec, classifier)

    if not run.checkpoint_of("downstream"):
        start = "initial"
        if generator and settings.synthetic != "none":
            start = "pretrain"
            if settings.load or not classifier.derive_from(generator):
                _pretrain(run, settings, classifier, generator)
        figures = scored(score, 0)
        run.folder.append_history({"stage": start, "round": 0, **figures, **run.transport.traffic})
    training = FederatedTraining(run, "downstream", classifier, generator)
    training.run_rounds(score)
    if settings.refit_head:
        training.refit()
    run.save("downstream", classifier)
    return classifier


def _pretrain(
    run: Run, settings: DownstreamSettings, classifier: Classifier, generator: Generator
) -> None:
    size = settings.synthetic_size or generator.within_memory(
        max(run.evaluator.train_rows, _MIN_SYNTHETIC_SIZE)
    )
    rate = settings.learning_rate * settings.pretrain_scale
    batch_size = settings.batch_size * settings.pretrain_scale
    rates = (rate, rate if settings.schedule == "constant" else 0.0)
    plan = replace(
        Plan.of(settings, settings.pretrain_epochs, rates),
        batch_size=batch_size,
        optimizer=settings.pretrain_optimizer or settings.optimizer,
    )

    def prepare(batch: Batch) -> Batch:
        return with_noise(augmented(batch, settings.augment), settings.noise)

    with (
        stage(f"Pre-training on {size} synthetic examples"),
        seeded(run.settings.seed, "downstream", "pretrain"),
    ):
        synthetic = generator.draw(size).labelled()
        train(classifier, synthetic, plan, prepare=prepare)
