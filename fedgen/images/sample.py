"""Sampling images or their features, and writing them to files."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from fedgen.compute import seeded
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.report.plots import image_grid
from fedgen.runs.output_file import output_file
from fedgen.runs.trained import Synthesizer, Where, checked_request

_MAX_IN_GRID = 10_000


class ImageSamples(NamedTuple):
    images: np.ndarray  # uint8, (N, H, W) for grey and (N, H, W, C) for colour
    labels: np.ndarray | None  # None from an unconditional generator


class FeatureSamples(NamedTuple):
    features: np.ndarray  # float32, (N, D), each of length 1
    labels: np.ndarray


class _ByClass(Synthesizer):
    def _draw(self, n: int, where: Where, seed: int | None) -> tuple[torch.Tensor, np.ndarray]:
        """Encoded samples, and the labels that they were asked to have."""
        n, seed = checked_request(n, seed)
        classes = self._model.schema.classes
        ids = torch.full((n,), self._class_id(where)) if where else self._model.labels_in_turn(n)
        with seeded(seed, "sample"):
            return self._model.images(ids), np.asarray(classes)[ids.numpy()]

    @property
    def _labelled(self) -> bool:
        return self._model.labelled

    def _class_id(self, where: Where) -> int:
        if not self._labelled:
            raise FedgenError(f"A {self._spec.kind} is unconditional, so it cannot fix a label.")
        if where is None or set(where) != {"label"}:
            raise FedgenError("Images have one column to fix, `label`, as in label=3.")
        names = [str(name) for name in self._model.schema.classes]
        if str(where["label"]) not in names:
            raise FedgenError(
                f"No class is called {where['label']}. There are: {', '.join(names)}."
            )
        if (label := names.index(str(where["label"]))) in self._model.schema.scarce:
            raise FedgenError(
                f"The class {where['label']} had too few images to be learned safely."
            )
        return label


class FeatureSynthesizer(_ByClass):
    def __repr__(self) -> str:
        return f"<fedgen generator of {self._what}>"

    def sample(self, n: int, *, where: Where = None, seed: int | None = None) -> FeatureSamples:
        """The backbone's features, and no images. Classes take turns, unless `where` fixes one."""
        features, labels = self._draw(n, where, seed)
        return FeatureSamples(features.numpy(), labels)

    @property
    def _what(self) -> str:
        return f"features of {self._model.schema.backbone.name}"

    def _write_samples(self, path: Path, n: int, where: Where, seed: int | None) -> None:
        notice = f"This model gives {self._what}, and no images."
        if path.suffix.lower() != ".npz" or path.is_dir():
            raise FedgenError(f"{notice} Write them to a .npz file.")
        log.info("%s", notice)
        samples = self.sample(n, where=where, seed=seed)
        with output_file(path) as scratch:
            _write_npz(scratch, samples)


class ImageSynthesizer(_ByClass):
    def sample(self, n: int, *, where: Where = None, seed: int | None = None) -> ImageSamples:
        """Classes take turns, unless `where={"label": ...}` fixes one."""
        pixels, labels = self._draw(n, where, seed)
        images = pixels.permute(0, 2, 3, 1).squeeze(3).contiguous().numpy()
        return ImageSamples(images, labels if self._labelled else None)

    def _write_samples(self, path: Path, n: int, where: Where, seed: int | None) -> None:
        suffix = "" if path.is_dir() else path.suffix.lower()
        if suffix not in (".npz", ".png", ""):
            raise FedgenError(f"Images go to .npz, a .png grid or a folder, not to {suffix}.")
        if suffix == ".png" and n > _MAX_IN_GRID:
            raise FedgenError(f"A .png grid holds at most {_MAX_IN_GRID} images. Use .npz.")
        if not suffix and path.exists() and (path.is_file() or any(path.iterdir())):
            raise FedgenError(f"{path} is not an empty folder. Choose another one.")
        samples = self.sample(n, where=where, seed=seed)
        if suffix == ".png":
            classes = len(self._model.schema.generated_labels)
            columns = min(n, classes * math.ceil(math.sqrt(n) / classes))
            pixels = torch.from_numpy(samples.images.reshape(*samples.images.shape[:3], -1))
            with output_file(path) as scratch:
                scratch.write_bytes(image_grid(pixels.permute(0, 3, 1, 2), columns))
            return
        with output_file(path) as scratch:
            (_write_npz if suffix else _write_class_folders)(scratch, samples)


def _write_npz(path: Path, samples: ImageSamples | FeatureSamples) -> None:
    with path.open("wb") as file:
        np.savez_compressed(file, **{k: v for k, v in samples._asdict().items() if v is not None})


def _write_class_folders(path: Path, samples: ImageSamples) -> None:
    digits = len(str(len(samples.images)))
    for number, image in enumerate(samples.images):
        name = "unlabelled" if samples.labels is None else str(samples.labels[number])
        # Class names come from a model file, which may come from anyone.
        if name in ("", "..") or Path(name).name != name:
            raise FedgenError(f"The class {name!r} cannot name a folder. Write a .npz instead.")
        (path / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path / name / f"{number:0{digits}}.png")
