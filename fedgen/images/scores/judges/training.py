"""Trains a judge, or finds it in the cache."""

import hashlib
from pathlib import Path
from typing import NamedTuple, cast

import torch
from filelock import FileLock

from fedgen.compute import seeded
from fedgen.errors import FedgenError
from fedgen.images.schema import ImageSchema
from fedgen.images.scores.judges.resnet import ResNet
from fedgen.learning.classifier import Classifier
from fedgen.learning.examples import Batch, Examples
from fedgen.learning.spec import ModelSpec
from fedgen.learning.training import Plan, train
from fedgen.progress import log
from fedgen.runs.tensor_file import read_tensors, write_tensors

# Part of each file's name too. Raise it when a recipe or a network changes.
FORMAT_VERSION = 1
_BATCH_SIZE = 64
_MAX_EPOCHS = 20
_PIXELS_PER_SHIFT = 24


class _Recipe(NamedTuple):
    examples: int  # seen in all
    learning_rate: float


_RECIPES = {
    "cnn": _Recipe(240_000, 3e-3),
    "resnet18": _Recipe(30_000, 1e-3),
    "resnet50": _Recipe(150_000, 5e-4),
}


def trained_judge(
    name: str, schema: ImageSchema, real: Examples, folder: Path, device: torch.device
) -> Classifier:
    """It depends on the images alone, so runs with other seeds and splits share one judge."""
    path = folder / f"{name}-v{FORMAT_VERSION}-{_digest(schema, real)}.safetensors"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")), seeded("judge"):
        judge = _build(name, schema).to(device)
        try:
            judge.load_state_dict(read_tensors(path, "judge", FORMAT_VERSION)[1])
        except FedgenError:  # missing or damaged
            if isinstance(judge, ResNet):
                judge.load_public_weights(folder)
            log.info("Training the %s judge on real images. Later runs reuse it.", name)
            _fit(judge, real, _RECIPES[name])
            write_tensors(path, "judge", FORMAT_VERSION, {"judge": name}, judge.state_dict())
    return judge.eval()


def _build(name: str, schema: ImageSchema) -> Classifier:
    if name == "cnn":
        return cast(Classifier, ModelSpec(role="downstream", kind="cnn").build(schema))
    return ResNet(schema, name)


def _fit(judge: Classifier, real: Examples, recipe: _Recipe) -> None:
    real = real.subset(torch.randperm(len(real))[: recipe.examples])
    epochs = min(_MAX_EPOCHS, round(recipe.examples / len(real)))
    train(judge, real, Plan(epochs, _BATCH_SIZE, (recipe.learning_rate, 0.0)), prepare=_shifted)


def _shifted(batch: Batch) -> Batch:
    """By a pixel or so. There are no flips, since a mirror image may be of another class."""
    reach = min(batch.features.shape[2:]) // _PIXELS_PER_SHIFT
    shifts = torch.randint(-reach, reach + 1, (2,)).tolist()
    return Batch(batch.features.roll(shifts, (2, 3)), batch.labels)


def _digest(schema: ImageSchema, real: Examples) -> str:
    digest = hashlib.sha256(repr((schema.shape, schema.classes)).encode())
    for batch in real.in_order(torch.device("cpu")):
        digest.update(batch.features.numpy().tobytes() + batch.labels.numpy().tobytes())
    return digest.hexdigest()[:24]
