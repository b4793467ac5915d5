"""`fedgen.run` and `fedgen.load`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedgen.api.sites import (
    ImageSite,
    PathLike,
    RelatedSite,
    TableSite,
    as_list,
    files_among,
    staged,
)
from fedgen.errors import FedgenError
from fedgen.registry import passing

if TYPE_CHECKING:
    from fedgen.images.sample import ImageSynthesizer
    from fedgen.related.synthesizer import PeopleSynthesizer
    from fedgen.runs.trained import Predictor
    from fedgen.tables.sample.synthesizer import TableSynthesizer


@dataclass(frozen=True)
class RunResult:
    path: Path
    metrics: dict[str, Any]


def run(
    *overrides: str,
    sites: "Sequence[TableSite | RelatedSite | ImageSite] | None" = None,
    test: "TableSite | ImageSite | None" = None,
    plugins: Mapping[str, Any] | None = None,
    callback: Callable[[dict[str, Any]], object] | None = None,
    config_dir: PathLike | None = None,
) -> RunResult:
    """Run one job, as `fedgen run` does, but in this process unless `runtime=` says otherwise.

    >>> fedgen.run("data=mnist", "partition.alpha=0.1").metrics["downstream.accuracy"]

    `sites` and `test` hold data as `fit` takes them. `plugins` gives your own classes the names
    that the overrides use. `callback` gets each round's line of `history.jsonl`.
    """
    from fedgen.config.compose import compose

    with passing(plugins), own_data(sites, test, overrides) as data:
        user_folder = None if config_dir is None else Path(config_dir)
        settings = compose(["runtime=local", *data, *overrides], user_folder)
        if callback is not None and settings.runtime.name == "superlink":
            raise FedgenError(
                "Real sites' rounds run at the coordinator. Use tracker=, not callback."
            )

        from fedgen.coordinator.tracking import calling
        from fedgen.runtimes.launch import start

        with calling(callback):
            folder = start(settings)
    if files := files_among(sites) + files_among(test):
        folder.record_given_files(files)
    return RunResult(folder.path, folder.metrics())


def load(
    path: PathLike, *, plugins: Mapping[str, Any] | None = None
) -> "TableSynthesizer | PeopleSynthesizer | ImageSynthesizer | Predictor":
    """Open a model file, or a run folder's generator.

    A generator has `sample`, a classifier has `predict`, and both have `save`. A model that was
    passed to `run` in `plugins` needs them here too.
    """
    from fedgen.runs.model_file import load_model
    from fedgen.runs.trained import wrap

    with passing(plugins):
        trained: Any = wrap(*load_model(Path(path).expanduser()))
    return trained


def own_data(sites: Any, test: Any, overrides: Sequence[str]) -> AbstractContextManager[list[str]]:
    if sites is None:
        if test is not None:
            raise FedgenError("test= goes with sites=. For files, set data.test_path.")
        return nullcontext([])
    listed, keys = as_list(sites), {override.partition("=")[0] for override in overrides}
    if taken := keys & {"data", "data.path"}:
        raise FedgenError(f"The data come from sites=, so {min(taken)} cannot be set.")
    is_split = any(key.split(".")[0] == "partition" for key in keys)
    if is_split and len(listed) > 1:
        raise FedgenError("partition splits one data set, so sites= must then hold only one.")
    return staged(listed, test, pooled=is_split)
