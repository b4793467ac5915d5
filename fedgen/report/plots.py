"""Pictures for reports, as PNG bytes."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

if TYPE_CHECKING:
    from torch import Tensor

_STYLE: Any = {
    "text.parse_math": False,  # A user's `$` is text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
_MAX_TICKS = 25


@contextmanager
def plot(png: io.BytesIO, width: float = 4.8, height: float = 3.0) -> Iterator[Axes]:
    """Draw on the axes inside the block; the picture is then in `png`."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure.add_subplot()
        figure.savefig(png, format="png", dpi=100, metadata={"Software": None})


def curves(title: str, trials: Mapping[str, pd.DataFrame]) -> bytes:
    """Each frame has a row a round and a column a trial. The band is one standard deviation."""
    with plot(png := io.BytesIO(), 4.8, 3.0 + 0.17 * len(trials)) as axes:
        for label, values in trials.items():
            mean, spread = values.mean(axis=1), values.std(axis=1)
            (line,) = axes.plot(mean, marker="o" if len(mean) <= 30 else "", ms=3, label=label)
            low, high = mean - spread, mean + spread
            axes.fill_between(mean.index, low, high, facecolor=line.get_color(), alpha=0.2)
        axes.set(title=title, xlabel="round")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.25)
        if len(trials) > 1:
            axes.figure.legend(loc="outside lower left", fontsize=8, frameon=False)
    return png.getvalue()


def bars(title: str, means: pd.Series, deviations: pd.Series) -> bytes:
    with plot(png := io.BytesIO(), 9.6, 0.8 + 0.25 * len(means)) as axes:
        drawn = axes.barh(list(means.index), means, xerr=deviations.fillna(0), color="#7ba7d1")
        axes.bar_label(drawn, fmt="%.3g", padding=4)
        axes.invert_yaxis()
        axes.set(title=title)
    return png.getvalue()


def heat_map(counts: pd.DataFrame) -> bytes:
    with plot(png := io.BytesIO(), 6.4, 3.6) as axes:
        image = axes.imshow(counts, aspect="auto", cmap="Blues", vmin=0, interpolation="nearest")
        axes.figure.colorbar(image, label="training rows")
        if len(counts.columns) <= _MAX_TICKS:
            names = [str(name)[:20] for name in counts.columns]
            axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        if len(counts) <= _MAX_TICKS:
            axes.set_yticks(range(len(counts)), [str(name)[:30] for name in counts.index])
    return png.getvalue()


def image_grid(pixels: "Tensor", columns: int) -> bytes:
    """uint8 (N, C, H, W), row by row. Small images are enlarged by a whole factor."""
    count, channels, height, width = pixels.shape
    zoom = max(1, 56 // max(height, width))
    images = pixels.permute(0, 2, 3, 1).numpy().repeat(zoom, 1).repeat(zoom, 2)
    padded = np.pad(images, [(0, -count % columns), (1, 1), (1, 1), (0, 0)], constant_values=255)
    rows = padded.reshape(-1, columns, *padded.shape[1:]).swapaxes(1, 2)
    sheet = rows.reshape(-1, columns * padded.shape[2], channels)
    Image.fromarray(sheet[..., 0] if channels == 1 else sheet).save(png := io.BytesIO(), "png")
    return png.getvalue()
