"""`fedgen.fit`."""

import tempfile
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from fedgen.api.runs import load, run
from fedgen.api.sites import ImageSite, RelatedSite, TableSite, as_list
from fedgen.errors import FedgenError

if TYPE_CHECKING:
    from fedgen.images.sample import ImageSynthesizer
    from fedgen.related.synthesizer import PeopleSynthesizer
    from fedgen.tables.sample.synthesizer import TableSynthesizer

# With no folder to keep them in, scores and a classifier would be thrown away.
_MODEL_ONLY = ("data.holdout=0", "evaluation.generator=false", "downstream=none")


@overload
def fit(
    sites: "Sequence[TableSite]",
    *overrides: str,
    seed: int = 0,
    plugins: Mapping[str, Any] | None = None,
) -> "TableSynthesizer": ...


@overload
def fit(
    sites: "Sequence[RelatedSite]",
    *overrides: str,
    seed: int = 0,
    plugins: Mapping[str, Any] | None = None,
) -> "PeopleSynthesizer": ...


@overload
def fit(
    sites: "Sequence[ImageSite]",
    *overrides: str,
    seed: int = 0,
    plugins: Mapping[str, Any] | None = None,
) -> "ImageSynthesizer": ...


def fit(
    sites: Sequence[Any], *overrides: str, seed: int = 0, plugins: Mapping[str, Any] | None = None
) -> "TableSynthesizer | PeopleSynthesizer | ImageSynthesizer":
    """Train one synthesizer on several sites' data, and return it.

    A site is a DataFrame or a path, or a dict of them for related tables. For images it is
    `(images, labels)` or a torch `Dataset`.

    >>> fedgen.fit([north, south], "generator=tvae", seed=0).sample(1000)

    Nothing stays on disk, unless `output_dir=` asks for a run folder with scores and a report.
    """
    listed, keys = as_list(sites), _check(overrides)
    with tempfile.TemporaryDirectory(prefix="fedgen-") as scratch:
        unkept = () if "output_dir" in keys else (f"output_dir={scratch}", *_MODEL_ONLY)
        result = run(f"seed={seed}", *unkept, *overrides, sites=listed, plugins=plugins)
        synthesizer: Any = load(result.path, plugins=plugins)
    return synthesizer


def _check(overrides: Sequence[object]) -> set[str]:
    if not all(isinstance(override, str) for override in overrides):
        raise FedgenError("Put all sites in one list, as in fit([north, south], 'generator=tvae').")
    keys = {str(override).partition("=")[0] for override in overrides}
    for key in sorted(keys):
        if key in ("data", "data.path") or key.split(".")[0] == "partition":
            raise FedgenError(f"fit takes its sites from the list, so {key} cannot be set.")
    if "generator=none" in overrides:
        raise FedgenError("fit returns a generator. For generator=none use fedgen.run.")
    return keys
