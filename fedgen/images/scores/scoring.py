"""Scores of an image generator."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import cast

import torch

from fedgen.compute import seeded
from fedgen.images.queries.image_scores import ImageScores, PixelScores
from fedgen.images.scores import pixels
from fedgen.images.scores.judges.judge import MAX_COMPARED, judge_of
from fedgen.images.scores.memorisation import memorisation
from fedgen.learning.classifier import Classifier
from fedgen.learning.examples import Examples
from fedgen.learning.model import ImageGenerator
from fedgen.learning.spec import ModelSpec
from fedgen.learning.training import Plan, train
from fedgen.report.page import PageSection
from fedgen.report.plots import image_grid
from fedgen.scoring.evaluator import NO_REAL_ROWS, Evaluator
from fedgen.scoring.findings import Findings

_CNN = ModelSpec(role="downstream", kind="cnn")
_LINEAR = ModelSpec(role="downstream", kind="linear")
_MIN_SAMPLES = 5000
_GRID_ROWS = 6
_UNLABELLED = "The generator's samples have no labels."
_NO_TRAINING_IMAGES = "It needs training images, and those stay at the sites."
_NO_HELD_OUT_IMAGES = "It needs held-out images, and too few sites have enough or may report them."


def score(
    generator: ImageGenerator,
    evaluator: Evaluator,
    findings: Findings,
    show: Callable[[ImageGenerator, Evaluator], PageSection],
) -> None:
    if generator.schema.backbone:  # The other scores need pixels.
        with findings.attempt("generator.cas"):
            cas = _cas(_LINEAR, _draw(generator, evaluator), evaluator)
            findings.record("generator.cas", cas, NO_REAL_ROWS)
        return
    findings.sections.append(show(generator, evaluator))
    _score_samples(generator, evaluator, findings)
    with findings.attempt("generator.nearer_train"):
        _check_memorisation(generator, evaluator, findings)
    if not generator.labelled:
        with findings.attempt("generator.samples_per_class"):
            _count_classes(generator, evaluator, findings)


def score_round(generator: ImageGenerator, evaluator: Evaluator) -> dict[str, float]:
    findings = Findings()
    _score_samples(generator, evaluator, findings)
    return {
        key.removeprefix("generator."): value
        for key, value in findings.metrics.items()
        if isinstance(value, float) and key != "generator.judge_accuracy"
    }


def _score_samples(generator: ImageGenerator, evaluator: Evaluator, findings: Findings) -> None:
    samples = cache(lambda: _draw(generator, evaluator))
    why_not = NO_REAL_ROWS if generator.labelled else _UNLABELLED
    with findings.attempt("generator.cas"):
        cas = _cas(_CNN, samples(), evaluator) if generator.labelled else None
        findings.record("generator.cas", cas, why_not)
    with findings.attempt("generator.emd"):
        if not generator.labelled:
            findings.record("generator.emd", None, _UNLABELLED)
        elif evaluator.unseen:
            with seeded(evaluator.settings.seed, "scores", "emd"):
                findings.record("generator.emd", pixels.emd(generator, evaluator.unseen))
        else:
            at_sites = _ask_sites(generator, evaluator)
            findings.record("generator.emd", at_sites.get("emd"), _NO_HELD_OUT_IMAGES)
    if evaluator.settings.evaluation.judge != "none":
        with findings.attempt("generator.classifier_score"):
            _ask_judge(generator, samples(), evaluator, findings)


def _ask_sites(generator: ImageGenerator, evaluator: Evaluator) -> dict[str, float]:
    """The sites' scores, weighted by the sizes of their holdouts."""
    if evaluator.split is not None or not evaluator.sites_with_holdout:
        return {}
    spec = ModelSpec.of(evaluator.settings.stage("generator"))
    query = ImageScores(spec=spec, model=generator.state_dict())
    queries = dict.fromkeys(evaluator.sites_with_holdout, query)
    return evaluator.federation.total(queries, PixelScores.zero()).sum.means()


def _ask_judge(
    generator: ImageGenerator, samples: Examples, evaluator: Evaluator, findings: Findings
) -> None:
    judge = judge_of(evaluator)
    findings.record("generator.judge_accuracy", judge.accuracy)
    judged = samples.subset(torch.arange(min(len(samples), MAX_COMPARED)))
    agreement = judge.agreement(judged) if generator.labelled else None
    findings.record("generator.classifier_score", agreement, _UNLABELLED)
    labels = judge.references.labels
    with seeded(evaluator.settings.seed, "scores", "judged"):
        counterparts = Examples.of(generator.images(labels), labels)
    for name, value in judge.compare(counterparts).items():
        findings.record(f"generator.{name}", value)


def _draw(generator: ImageGenerator, evaluator: Evaluator, count: int | None = None) -> Examples:
    settings = evaluator.settings
    default = generator.within_memory(max(evaluator.train_rows, _MIN_SAMPLES))
    count = count or settings.evaluation.samples or default
    with seeded(settings.seed, "scores", "draw"):
        return generator.draw(count)


def _trained(spec: ModelSpec, examples: Examples, evaluator: Evaluator) -> Classifier:
    epochs = max(2, min(20, 30_000 // len(examples)))
    with seeded(evaluator.settings.seed, "scores", spec.kind):
        classifier = cast(Classifier, spec.build(evaluator.schema)).to(evaluator.device)
        train(classifier, examples, Plan(epochs, 64, (2e-3, 0.0)))
    return classifier


def _cas(spec: ModelSpec, samples: Examples, evaluator: Evaluator) -> float | None:
    """The accuracy on real images of a classifier that is trained on samples alone."""
    tally = evaluator.tally(spec, _trained(spec, samples, evaluator))
    return None if tally is None else tally.accuracy()


def _check_memorisation(
    generator: ImageGenerator, evaluator: Evaluator, findings: Findings
) -> None:
    seen, unseen = evaluator.train, evaluator.unseen
    if seen is None or unseen is None:
        scores = _ask_sites(generator, evaluator)
        scores.pop("emd", None)
    else:
        with seeded(evaluator.settings.seed, "scores", "references"):
            references = pixels.references(seen, unseen)
        scores = memorisation(_draw(generator, evaluator, 1000).features, *references)
    if not scores:
        findings.record("generator.nearer_train", None, _NO_HELD_OUT_IMAGES)
    for name, value in scores.items():
        findings.record(f"generator.{name}", value)


def _count_classes(generator: ImageGenerator, evaluator: Evaluator, findings: Findings) -> None:
    """An unconditional generator's samples, as labelled by a CNN trained on the real images."""
    if evaluator.train is None:
        findings.record("generator.samples_per_class", None, _NO_TRAINING_IMAGES)
        return
    judge = _trained(_CNN, evaluator.train, evaluator)
    predicted = judge.logits(_draw(generator, evaluator)).argmax(1)
    counts = predicted.bincount(minlength=len(evaluator.schema.labels))
    findings.metrics["generator.samples_per_class"] = counts.tolist()


def samples_alone(generator: ImageGenerator, evaluator: Evaluator) -> PageSection:
    return _sample_section(generator, *_shown_samples(generator, evaluator))


def _sample_section(
    generator: ImageGenerator, synthetic: torch.Tensor, shown: torch.Tensor
) -> PageSection:
    grid = image_grid(synthetic, columns=len(shown))
    note = "One column a class." if generator.labelled else "Drawn without a class."
    return PageSection("Synthetic images", note, images=[grid], files={"samples.png": grid})


def samples_beside_real(generator: ImageGenerator, evaluator: Evaluator) -> PageSection:
    """The real images are only in a file of their own, so that the page can be passed on."""
    synthetic, shown = _shown_samples(generator, evaluator)
    section = _sample_section(generator, synthetic, shown)
    if evaluator.train is None:
        return section
    real = _real_images(evaluator.train, shown).view(_GRID_ROWS, len(shown), -1)
    gap = torch.full_like(real[:, :1], 255)
    both = torch.cat([synthetic.reshape(real.shape), gap, real], dim=1)
    grid = image_grid(both.view(-1, *synthetic.shape[1:]), columns=both.shape[1])
    return replace(section, files={**section.files, "samples-beside-real.png": grid})


def _shown_samples(
    generator: ImageGenerator, evaluator: Evaluator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the images, and the classes that they are of."""
    labels = generator.schema.generated_labels
    samples, shown = _draw(generator, evaluator, _GRID_ROWS * len(labels)), labels[:20]
    return samples.features[torch.isin(samples.labels, shown)], shown


def _real_images(train: Examples, labels: torch.Tensor) -> torch.Tensor:
    """Row by row, with one column a class. A class with too few leaves white cells."""
    shape = (_GRID_ROWS, len(labels), *train.features.shape[1:])
    images = torch.full(shape, 255, dtype=torch.uint8)
    for column, label in enumerate(labels):
        rows = train.rows[train.labels == label][:_GRID_ROWS]
        images[: len(rows), column] = train.features[rows]
    return images
