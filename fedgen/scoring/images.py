"""Scores of an image generator."""

from typing import cast

import torch

from fedgen.compute import seeded
from fedgen.metrics.memorisation import memorisation
from fedgen.models.base import Generator
from fedgen.models.classifier import Classifier
from fedgen.models.spec import ModelSpec
from fedgen.progress import log
from fedgen.report.page import Section
from fedgen.report.plots import image_grid
from fedgen.schema.examples import Examples
from fedgen.scoring.evaluator import NO_REAL_ROWS, Evaluator
from fedgen.scoring.findings import Findings
from fedgen.training import Plan, train

_CNN = ModelSpec(role="downstream", kind="cnn")
_MIN_SAMPLES = 5000
_MAX_REFERENCES = 10_000
_UNLABELLED = "The generator's samples have no labels."
_NO_TRAINING_IMAGES = "It needs training and held-out images, and those stay at the sites."


def score(generator: Generator, evaluator: Evaluator, findings: Findings) -> None:
    log.info("Scoring the generator")
    findings.sections.append(_sample_section(generator, evaluator))
    with findings.attempt("generator.cas"):
        why_not = NO_REAL_ROWS if generator.labelled else _UNLABELLED
        findings.record("generator.cas", _cas(generator, evaluator), why_not)
    with findings.attempt("generator.nearer_train"):
        _check_memorisation(generator, evaluator, findings)
    if not generator.labelled:
        with findings.attempt("generator.samples_per_class"):
            _count_classes(generator, evaluator, findings)


def score_round(generator: Generator, evaluator: Evaluator) -> dict[str, float]:
    cas = _cas(generator, evaluator)
    return {} if cas is None else {"cas": cas}


def _draw(generator: Generator, evaluator: Evaluator, count: int | None = None) -> Examples:
    settings = evaluator.settings
    count = count or settings.evaluation.samples or max(evaluator.train_rows, _MIN_SAMPLES)
    with seeded(settings.seed, "scores", "draw"):
        return generator.draw(count)


def _train_cnn(examples: Examples, evaluator: Evaluator) -> Classifier:
    epochs = max(2, min(20, 30_000 // len(examples)))
    with seeded(evaluator.settings.seed, "scores", "cnn"):
        cnn = cast(Classifier, _CNN.build(evaluator.schema)).to(evaluator.device)
        train(cnn, examples, Plan(epochs, 64, (2e-3, 0.0)))
    return cnn


def _cas(generator: Generator, evaluator: Evaluator) -> float | None:
    """The accuracy on real images of the small CNN, trained on synthetic images alone."""
    if not generator.labelled:
        return None
    tally = evaluator.tally(_CNN, _train_cnn(_draw(generator, evaluator), evaluator))
    return tally and tally.accuracy()


def _check_memorisation(generator: Generator, evaluator: Evaluator, findings: Findings) -> None:
    seen, unseen = evaluator.train, evaluator.unseen
    if seen is None or unseen is None:
        findings.record("generator.nearer_train", None, _NO_TRAINING_IMAGES)
        return
    size = min(len(seen), len(unseen), _MAX_REFERENCES)
    with seeded(evaluator.settings.seed, "scores", "references"):
        seen_images, unseen_images = (
            real.features[real.rows[torch.randperm(len(real))[:size]]] for real in (seen, unseen)
        )
    samples = _draw(generator, evaluator, 1000).features
    for name, value in memorisation(samples, seen_images, unseen_images).items():
        findings.record(f"generator.{name}", value)


def _count_classes(generator: Generator, evaluator: Evaluator, findings: Findings) -> None:
    """An unconditional generator's samples, as labelled by a CNN trained on the real images."""
    if evaluator.train is None:
        findings.record("generator.samples_per_class", None, _NO_TRAINING_IMAGES)
        return
    judge = _train_cnn(evaluator.train, evaluator)
    predicted = judge.logits(_draw(generator, evaluator)).argmax(1)
    counts = predicted.bincount(minlength=len(evaluator.schema.labels))
    findings.metrics["generator.samples_per_class"] = counts.tolist()


def _sample_section(generator: Generator, evaluator: Evaluator) -> Section:
    classes = len(evaluator.schema.labels)
    samples = _draw(generator, evaluator, 6 * classes)
    shown = min(classes, 20)
    grid = image_grid(samples.features[samples.labels < shown], columns=shown)
    note = "One column a class." if generator.labelled else "Drawn without a class."
    return Section("Synthetic images", note, images=[grid])
