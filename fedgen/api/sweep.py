"""`fedgen.sweep`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedgen.api.runs import own_data
from fedgen.api.sites import ImageSite, PathLike, RelatedSite, TableSite
from fedgen.registry import passing

if TYPE_CHECKING:
    import pandas as pd


def sweep(
    *overrides: str,
    sites: "Sequence[TableSite | RelatedSite | ImageSite] | None" = None,
    test: "TableSite | ImageSite | None" = None,
    plugins: Mapping[str, Any] | None = None,
    config_dir: PathLike | None = None,
) -> "pd.DataFrame":
    """Run every combination, as `fedgen run -m` does, and return a row for each finished trial.

    >>> fedgen.sweep("generator=none", "strategy.name=fedavg,moon", "seed=0,1,2")

    The columns are the trial's folder `run`, its `seed`, each setting that differs, and its
    scores. The keywords are those of `run`.
    """
    from fedgen.config.overrides import Override
    from fedgen.report.trials import Trials
    from fedgen.runtimes.multirun import multirun

    typed = list(map(Override.read, overrides))
    user_folder = None if config_dir is None else Path(config_dir)
    with passing(plugins), own_data(sites, test, overrides) as data:
        runs = multirun(["runtime=local", *data, *overrides], user_folder)
    trials = Trials(runs[0].path.parent, runs)
    frame = trials.frame().assign(run=[run.path for run in runs])
    for override in typed:
        # A setting goes by the name that it was typed with.
        if override.is_sweep and override.key != "seed" and (key := trials.find_key(override.key)):
            frame = frame.rename(columns={key: override.key})
    return frame
