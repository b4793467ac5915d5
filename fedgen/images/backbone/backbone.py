"""The backbone that a run's sites agree on, and each machine's own copy of it."""

import os
from collections.abc import Iterable
from itertools import islice
from typing import Self

import numpy as np
import torch
from PIL import Image
from pydantic import Field, PositiveInt
from torch import Tensor

from fedgen.compute import has_device
from fedgen.config.settings import Section, Settings
from fedgen.data.source import source_of
from fedgen.errors import FedgenError, Refusal
from fedgen.images.backbone.cache import BATCH, cached_features
from fedgen.images.backbone.files import digest_of, find_folder
from fedgen.images.backbone.network import Network, first_line, load_network
from fedgen.images.read import pictures
from fedgen.images.read.image_sets import Images
from fedgen.images.read.pictures import Shape

# Part of the cache's name. Raise it when an image would get other features.
_CACHE_VERSION = 1


class Backbone(Section):
    # As the run gave it, for `predict`. A site never opens it, but the one that it was given.
    name: str
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    # Images are stretched to a square of this side, and give `width` features.
    side: int = Field(gt=0, le=4096)
    width: PositiveInt
    # Whether the mean of a transformer's patches follows its pooled output.
    with_patches: bool = False

    @classmethod
    def choose(cls, name: str, longer_side: int, asked_side: int | None) -> Self:
        """`longer_side` is that of the sites' typical image."""
        folder = find_folder(name)
        network = load_network(folder, digest := digest_of(folder))
        patches = round((asked_side or network.side_for(longer_side)) / network.patch)
        side, with_patches = max(1, patches) * network.patch, network.is_dinov2
        # Some networks take only the side that they were trained at, and say so only by failing.
        for attempt in (side,) if asked_side else (side, network.usual_side):
            try:
                blank = torch.zeros(1, 3, attempt, attempt, dtype=torch.uint8)
                width = network.features(blank, with_patches).shape[1]
                return cls(
                    name=name, sha256=digest, side=attempt, width=width, with_patches=with_patches
                )
            except Exception as error:
                why = f"at {attempt}x{attempt} pixels: {first_line(error)}"
        raise FedgenError(f"data.backbone={name} gives no features of an image {why}")

    @property
    def shape(self) -> Shape:
        return 3, self.side, self.side

    def of_rows(self, images: Images, local: Settings) -> Tensor:
        """Through the cache, and with the backbone that this machine's own settings name."""
        if local.data.backbone is None:
            raise Refusal("The run uses data.backbone, and this site has no --backbone.")
        folder = find_folder(local.data.backbone)
        if digest_of(folder) != self.sha256:
            raise Refusal(
                "The backbone here has other files than the run's, whose digest begins "
                f"{self.sha256[:12]}. Every site needs the same --backbone as data.backbone."
            )

        def compute(places: list[int]) -> Tensor:
            pixels = images.take(np.array(places)).stretched(self.shape)
            device = local.device if has_device(local.device) else "cpu"
            return load_network(folder, self.sha256).features(pixels.to(device), self.with_patches)

        kind = "-patches" if self.with_patches else ""
        name = f"v{_CACHE_VERSION}-{self.sha256[:24]}-{self.side}{kind}.sqlite"
        path = source_of(local.data).root / "feature_cache" / name
        return cached_features(path, images.keys(), self.width, compute)

    def of_pictures(self, images: Iterable[Image.Image]) -> Tensor:
        """For `predict`."""
        network, features = self._for_predicting(), [torch.empty(0, self.width)]
        stretched = (pictures.fitted(image, self.shape) for image in images)
        while batch := list(islice(stretched, BATCH)):
            features.append(network.features(torch.from_numpy(np.stack(batch)), self.with_patches))
        return torch.cat(features)

    def _for_predicting(self) -> Network:
        name = os.environ.get("FEDGEN_BACKBONE") or self.name
        cure = f"Set FEDGEN_BACKBONE to a copy of {self.name}, as it was in training."
        try:
            folder = find_folder(name)
        except FedgenError as error:
            raise FedgenError(f"{error} {cure}") from None
        if digest_of(folder) != self.sha256:
            raise FedgenError(f"The backbone {name} is not the one that this model needs. {cure}")
        return load_network(folder, self.sha256)
