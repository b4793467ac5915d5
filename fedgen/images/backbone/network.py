"""A timm or transformers network, as a function from pixels to features of length 1."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fedgen.compute import seeded
from fedgen.errors import FedgenError
from fedgen.images.backbone.files import CONFIG, PREPROCESSOR, WEIGHTS
from fedgen.learning.model import intensities

# Where a backbone's files do not say, it is taken to be trained on ImageNet in the usual way.
_MEAN, _DEVIATION, _SIDE = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 224
# DINOv2 was trained on crops of these sides, and its features are far worse at some between them.
_DINOV2_SIDES = (98, 224)
# Small images are enlarged this many times at most. More costs time, and adds no detail.
_MAX_ENLARGEMENT = 4
# bfloat16 is twice as fast on a processor that has it, and slower than float32 on any other.
_HAS_BFLOAT16: bool = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


class Network:
    def __init__(self, folder: Path) -> None:
        config, preprocessor = _read_json(folder / CONFIG), _read_json(folder / PREPROCESSOR)
        timm = config.get("pretrained_cfg", {})
        mean = timm.get("mean") or preprocessor.get("image_mean") or _MEAN
        deviation = timm.get("std") or preprocessor.get("image_std") or _DEVIATION
        self._scaling = torch.tensor([mean, deviation]).view(2, -1, 1, 1)
        # The side that it was trained at, and the number that any other side should divide by.
        self.usual_side: int = timm.get("input_size", [0])[-1] or _side(config, preprocessor)
        self.patch: int = patch if isinstance(patch := config.get("patch_size"), int) else 1
        self.is_dinov2 = config.get("model_type") == "dinov2"
        self._model, self._has_pooler = _load(folder, config)

    def side_for(self, longer_side: int) -> int:
        enlarged = min(_MAX_ENLARGEMENT * longer_side, self.usual_side)
        if self.is_dinov2:
            return min(_DINOV2_SIDES, key=lambda side: abs(side - enlarged))
        return enlarged

    @torch.no_grad()
    def features(self, pixels: Tensor, with_patches: bool) -> Tensor:
        """uint8 (N, 3, H, W) on any device to (N, D) on the CPU."""
        mean, deviation = self._scaling.to(pixels.device)
        scaled = ((intensities(pixels) - mean) / deviation).to(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16, enabled=_HAS_BFLOAT16):
            output = self._model.to(pixels.device)(pixel_values=scaled)
        pooled = output.pooler_output if self._has_pooler else output.last_hidden_state[:, 0]
        features = F.normalize(pooled.flatten(1).float())
        if with_patches:
            patches = F.normalize(output.last_hidden_state[:, 1:].float().mean(1))
            features = F.normalize(torch.cat([features, patches], dim=1))
        return features.cpu()


@lru_cache(maxsize=1)
def load_network(folder: Path, digest: str) -> Network:
    """The digest keys the cache, in case the files change."""
    check_installed()
    try:
        return Network(folder)
    except FedgenError:
        raise
    except Exception as error:  # Bad files raise errors of many types, in three libraries.
        raise FedgenError(f"Cannot load the backbone in {folder}: {first_line(error)}") from None


def check_installed() -> None:
    if not (find_spec("timm") and find_spec("transformers")):
        raise FedgenError("A backbone needs timm and transformers. Install fedgen[backbone].")


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _load(folder: Path, config: dict[str, Any]) -> tuple[Any, bool]:
    """The network, and whether its pooler is trained. A classifier's ViT comes without one."""
    from transformers import AutoModel

    if "transformers_weights" in config or "checkpoint_path" in (config.get("model_args") or {}):
        raise FedgenError(f"{folder / CONFIG} names other weights than {WEIGHTS}.")
    with _quiet(), seeded():
        model, loaded = AutoModel.from_pretrained(
            folder,
            use_safetensors=True,
            trust_remote_code=False,
            local_files_only=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    # transformers fills in what is missing at random, which would differ from site to site.
    if lacking := sorted(name for name in loaded["missing_keys"] if not name.startswith("pooler.")):
        raise FedgenError(f"{folder / WEIGHTS} lacks {lacking[0]}, which its {CONFIG} calls for.")
    return model.eval().to(memory_format=torch.channels_last), not loaded["missing_keys"]


@contextmanager
def _quiet() -> Iterator[None]:
    """transformers would report that the backbone's own classifier is left out."""
    from transformers.utils import logging

    verbosity, has_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bar:
            logging.enable_progress_bar()


def _side(config: dict[str, Any], preprocessor: dict[str, Any]) -> int:
    size = preprocessor.get("crop_size") or preprocessor.get("size") or config.get("image_size")
    return min(size.values()) if isinstance(size, dict) else size or _SIDE


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}
