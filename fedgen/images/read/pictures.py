"""One image file to 8-bit pixels, as a viewer would show it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageChops, ImageOps
from torch import Tensor

from fedgen.errors import FedgenError

Shape = tuple[int, int, int]  # channels, height, width

# Pillow knows more, but some of those (EPS) run another program on the file.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = frozenset(s for s, name in Image.registered_extensions().items() if name in _FORMATS)
# Lossy formats leave a grey picture's channels this far apart.
_GREY_TOLERANCE = 3
_WHITE_16_BIT = 65535
_PHOTOMETRIC_TAG = 262
# A JPEG is decoded at a half, a quarter or an eighth of its size, if that leaves so many pixels.
_DECODED_PIXELS = 2048**2


class ImageInfo(NamedTuple):
    height: int
    width: int
    is_colour: bool
    is_dim_16_bit: bool  # uses 12 of its 16 bits at most, as scanners' files often do


def inspect(path: Path) -> ImageInfo:
    """Decodes the whole file, so that a damaged one is found before any training."""
    with _opened(path) as stored:
        image = plain(stored)
        is_dim = stored.mode.startswith("I") and np.asarray(image).max() <= 16
    first, *others = image.split()
    is_colour = any(
        np.asarray(ImageChops.difference(first, other)).max() > _GREY_TOLERANCE for other in others
    )
    return ImageInfo(image.height, image.width, is_colour, bool(is_dim))


def read(path: Path, shape: Shape) -> np.ndarray:
    with _opened(path) as stored:
        return fitted(plain(stored), shape)


def plain(image: Image.Image) -> Image.Image:
    """Upright, 8 bits deep, grey or RGB, and on white where it was transparent."""
    is_zero_white = image.format == "TIFF" and image.getexif().get(_PHOTOMETRIC_TAG) == 0
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow inverts only the shallower ones itself.
        return ImageOps.invert(_eight_bits(image)) if is_zero_white else _eight_bits(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def fitted(image: Image.Image, shape: Shape) -> np.ndarray:
    """uint8 of `shape`. The whole picture is kept, and stretched if its proportions differ."""
    channels, height, width = shape
    image = image.convert("L" if channels == 1 else "RGB")
    image = image.resize((width, height), Image.Resampling.BICUBIC)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def binarized(pixels: Tensor) -> Tensor:
    return (pixels > 127).to(torch.uint8) * 255


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would turn every value over 255 white."""
    white = 1 if image.mode == "F" else _WHITE_16_BIT
    values = np.asarray(image)
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"its values do not lie from 0 to {white}")
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps an uncompressed TIFF, and scrambles it if it is rotated.
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
            scale = (_DECODED_PIXELS / (image.width * image.height)) ** 0.5
            image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
            yield image
    except Image.UnidentifiedImageError:
        raise FedgenError(f"{path} (it holds no image)") from None
    except Exception as error:  # Pillow's decoders raise errors of many types for damaged files.
        raise FedgenError(f"{path} ({error})") from None
