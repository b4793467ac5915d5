"""Pictures for reports, as the bytes of a PNG or PDF file."""

import io
from collections.abc import Callable, Iterator, Mapping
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
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
}
_MARKERS = "os^vDPX*"
_MAX_TICKS = 25
_MAX_LEGEND_COLUMNS = 4
# From `png` or `pdf` to the file.
Drawing = Callable[[str], bytes]


@contextmanager
def plot(
    file: io.BytesIO, width: float = 4.8, height: float = 3.0, form: str = "png"
) -> Iterator[Axes]:
    """Draw on the axes inside the block; the picture is then in `file`."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure.add_subplot()
        metadata = {"Software" if form == "png" else "CreationDate": None}
        figure.savefig(file, format=form, dpi=100, metadata=metadata)


def curves(
    title: str, trials: Mapping[str, pd.DataFrame], x_label: str, y_label: str, form: str = "png"
) -> bytes:
    """Each frame has a row a round and a column a trial. The band is one standard deviation."""
    width = max(4.8, 0.075 * max(map(len, trials)) + 0.8)
    with plot(file := io.BytesIO(), width, form=form) as axes:
        lines = {}
        for number, (label, values) in enumerate(trials.items()):
            if values.empty:
                continue
            mean, spread = values.mean(axis=1), values.std(axis=1)
            # Markers tell the lines apart in grey too.
            marker, every = _MARKERS[number % len(_MARKERS)], max(1, len(mean) // 15)
            (lines[label],) = axes.plot(
                mean, f"C{number % 10}", marker=marker, markevery=every, ms=3.5
            )
            low, high = mean - spread, mean + spread
            axes.fill_between(mean.index, low, high, facecolor=f"C{number}", alpha=0.2)
        axes.set(title=title, xlabel=x_label, ylabel=y_label)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.grid(alpha=0.25)
        if len(trials) > 1:
            _add_legend(axes.figure, lines)
    return file.getvalue()


def _add_legend(figure: Any, lines: Mapping[str, Any]) -> None:
    """Below the plot, in as many columns as fit."""
    for columns in range(min(len(lines), _MAX_LEGEND_COLUMNS), 0, -1):
        legend = figure.legend(
            lines.values(), lines, loc="outside lower center", ncols=columns, frameon=False
        )
        box = legend.get_window_extent()
        if box.width <= figure.bbox.width or columns == 1:
            figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)
            return
        legend.remove()


def bars(title: str, means: pd.Series, deviations: pd.Series, form: str = "png") -> bytes:
    width = 4.2 + 0.07 * max(map(len, means.index))
    with plot(file := io.BytesIO(), width, 0.8 + 0.25 * len(means), form) as axes:
        drawn = axes.barh(list(means.index), means, xerr=deviations.fillna(0), color="#7ba7d1")
        axes.bar_label(drawn, fmt="%.3g", padding=4)
        axes.invert_yaxis()
        axes.set(xlabel=title)
    return file.getvalue()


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
