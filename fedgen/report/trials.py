"""The finished runs of a sweep. Runs that differ only in their seed are trials of one setting."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fedgen.config.settings import ROLES
from fedgen.config.tree import leaves
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.runs.folder import RunFolder

# A sweeper searches by the first of these that a run has.
HEADLINES = (
    "downstream.accuracy",
    "generator.cas",
    "generator.classifier_score",
    "generator.final",
)
_GROUPS = ("experiment", "data", "partition", *ROLES, "privacy")
_INCIDENTAL = {"output_dir", "runtime", "tracker", "objective"}


class Trials:
    """Each frame has a row a run. A key that ends in `.name` stands without that ending."""

    def __init__(self, root: Path, runs: Sequence[RunFolder] | None = None) -> None:
        self.root, self.runs = root, runs or _finished_runs(root)
        flat = [_flat_settings(run) for run in self.runs]
        self.values = pd.DataFrame(flat)
        self.settings = pd.DataFrame([{k: str(v) for k, v in f.items()} for f in flat]).fillna("")
        self.seeds = pd.Series([run.settings().seed for run in self.runs], name="seed")
        self.scores = pd.DataFrame(map(_numbers, self.runs)).dropna(axis=1, how="all")
        typed = {key.removesuffix(".name") for run in self.runs for key in run.typed_keys()}
        # Every key that differs, with those that the user chose before those that follow.
        self.differing = sorted(
            (key for key in self.settings if self.settings[key].nunique() > 1),
            key=lambda key: _rank(key, typed),
        )
        self.keys = self.telling_keys() or ["data"]

    def telling_keys(self, given: Sequence[str] = ()) -> list[str]:
        """`given`, and the few more keys that tell the settings apart."""
        kept = list(given)
        groups = len(self.settings[kept].drop_duplicates()) if kept else 1
        for key in self.differing:
            if (count := len(self.settings[[*kept, key]].drop_duplicates())) > groups:
                kept, groups = [*kept, key], count
        return kept

    def frame(self) -> pd.DataFrame:
        """Each run's folder, seed, differing settings and scores."""
        names = pd.Series([str(run.path.relative_to(self.root)) for run in self.runs], name="run")
        keys = list(dict.fromkeys([*self.keys, *self.differing]))
        return pd.concat([names, self.seeds, self.values[keys], self.scores], axis=1)

    def find_key(self, typed: str) -> str | None:
        """The setting that a user means, as by `strategy.name` or by `alpha`."""
        key = typed.lstrip("+").removesuffix(".name")
        if key in self.settings:
            return key
        keys = [*self.differing, *self.settings]
        return next((known for known in keys if known.endswith(f".{key}")), None)

    @property
    def headlines(self) -> list[str]:
        return [key for key in HEADLINES if key in self.scores]


def short_names(keys: Collection[str]) -> dict[str, str]:
    """Each key's last part, where no other key ends in the same."""
    endings = [key.rpartition(".")[2] for key in keys]
    return {k: end if endings.count(end) == 1 else k for k, end in zip(keys, endings, strict=True)}


def _rank(key: str, typed: Collection[str]) -> tuple[int, bool, str]:
    if key in _GROUPS:
        return _GROUPS.index(key), False, key
    is_choice = "." not in key or key.endswith(".strategy")
    # The screen follows from an attack, which says more.
    return len(_GROUPS) + (key not in typed), not is_choice or key == "screen", key


def _finished_runs(root: Path) -> list[RunFolder]:
    def in_job_order(path: Path) -> tuple[Path, int, str]:
        number = path.name.partition("_")[0]
        return path.parent, int(number) if number.isdecimal() else 0, path.name

    runs: dict[str, RunFolder] = {}
    for path in sorted((file.parent for file in root.rglob("run.json")), key=in_job_order):
        if not (run := RunFolder(path)).is_finished:
            log.warning("Left out %s, which is not finished.", path)
            continue
        trial = run.settings().model_dump_json(exclude=_INCIDENTAL - {"runtime"})
        if (first := runs.setdefault(trial, run)) is not run:
            log.warning("Left out %s, which has the settings and seed of %s.", path, first.path)
    if not runs:
        raise FedgenError(f"There is no finished run in {root}.")
    return list(runs.values())


def _flat_settings(run: RunFolder) -> dict[str, Any]:
    left_out = _INCIDENTAL | {"seed", "spare_generator"}
    tree = run.settings().model_dump(mode="json", exclude=left_out)
    tree["experiment"] = run.experiment()
    tree = {key: "none" if value is None else value for key, value in tree.items()}
    return {key.removesuffix(".name"): value for key, value in leaves(tree).items()}


def _numbers(run: RunFolder) -> dict[str, float]:
    return {key: value for key, value in run.metrics().items() if isinstance(value, int | float)}
