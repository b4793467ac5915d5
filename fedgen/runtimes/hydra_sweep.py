"""Hands a sweep to Hydra's launcher and sweeper plug-ins. fedgen still composes each job."""

import copy
import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from fedgen.config.compose import Skipped, compose_job, compose_sweep, fresh_folder
from fedgen.config.groups import Groups, quoted
from fedgen.config.overrides import Override
from fedgen.config.settings import Settings
from fedgen.errors import FedgenError
from fedgen.progress import log, show_log
from fedgen.registry import passed_classes, passing
from fedgen.report.glossary import meanings
from fedgen.report.trials import HEADLINES, Trials
from fedgen.runs.folder import RunFolder
from fedgen.runs.sweep_folder import SweepFolder
from fedgen.runtimes import sweep


def sweep_with_hydra(
    config: DictConfig, arguments: list[str], config_dir: Path | None
) -> list[RunFolder]:
    """`config` is from `hydra_config`, and `arguments` are the jobs' own."""
    in_turn = config.hydra.launcher._target_.endswith(".BasicLauncher")
    if not in_turn:
        # The launcher runs jobs side by side, so each need not start a Ray of its own.
        arguments = ["runtime=local", *arguments]
    plug_ins = logging.getLogger("hydra_plugins")
    plug_ins.handlers, plug_ins.propagate = log.handlers, False
    plug_ins.setLevel(logging.INFO)
    try:
        if config.hydra.sweeper._target_.endswith(".BasicSweeper"):
            typed = {Override.read(argument).key for argument in arguments}
            params = config.hydra.sweeper.params or {}
            grid = [f"{key}={text}" for key, text in params.items() if key.lstrip("+") not in typed]
            launch = sweep.run_in_turn if in_turn else partial(_launch, config)
            return sweep.sweep(compose_sweep([*grid, *arguments], config_dir), launch)
        return _search(config, list(map(Override.read, arguments)), Groups.with_folder(config_dir))
    except HydraException as error:
        raise FedgenError(" ".join(str(error).split())) from None


def _launch(config: DictConfig, folders: Sequence[Path]) -> None:
    setup = _setup(config, folders[0].parent, partial(_run_listed, list(folders)))
    launcher = Plugins.instance().instantiate_launcher(**setup)
    for result in launcher.launch([[f"job={quoted(f.name)}"] for f in folders], initial_job_idx=0):
        _ = result.return_value  # It raises what the launcher could not run.


def _run_listed(folders: list[Path], _: DictConfig) -> None:
    show_log()
    sweep.run_job(folders[HydraConfig.get().job.num])


def _search(config: DictConfig, overrides: list[Override], groups: Groups) -> list[RunFolder]:
    """A sweeper proposes each job once it has seen the scores of those before."""
    fixed = [override for override in overrides if not override.is_sweep]
    # An experiment's own file may name the folder.
    folders = [override.value() for override in fixed if override.key == "output_dir"]
    named = folders[-1] if folders else config.output_dir
    root = SweepFolder(Path(str(named)).expanduser().absolute() if named else fresh_folder())
    root.check_is_no_run()
    root.forget_unfinished()
    fixed.append(Override("output_dir", f"'{root.path}'"))
    setup = _setup(config, root.path, partial(_run_trial, fixed, groups, root))
    sweeper = Plugins.instance().instantiate_sweeper(**setup)
    try:
        sweeper.sweep([_for_sweeper(override) for override in overrides if override.is_sweep])
    except ValueError as error:  # As when no trial gave a score.
        if root.has_finished_run or not root.unfinished():
            raise FedgenError(f"The sweeper stopped: {error}") from None
    sweep.conclude(root)
    return list(Trials(root.path).runs)


def _for_sweeper(override: Override) -> str:
    text = override.text
    if override.is_text:
        text = ",".join(quoted(choice.text) for choice in override.choices())
    return f"{'+' * override.is_added}{override.key}={text}"


def _run_trial(fixed: list[Override], groups: Groups, root: SweepFolder, _: DictConfig) -> float:
    """The trial's score. An error tells the sweeper that it has none."""
    show_log()
    hydra_config = HydraConfig.get()
    # A value that was typed wins over the sweeper's own list for that key.
    typed = {override.key for override in fixed}
    varied = [o for o in map(Override.read, hydra_config.overrides.task) if o.key not in typed]
    job = compose_job(hydra_config.job.num, [*fixed, *varied], varied, groups, root.path)
    folder = job if isinstance(job, Skipped) else _prepare_trial(job)
    if isinstance(folder, Skipped):
        sweep.record_skipped(root, folder)
        raise FedgenError(folder.reason)
    assert isinstance(job, Settings)
    if folder and not folder.is_finished:
        sweep.run_job(folder.path)
    if not folder or not folder.is_finished:
        raise FedgenError(f"{job.output_dir.name} did not finish.")
    return _score(folder, job.objective)


def _prepare_trial(job: Settings) -> RunFolder | Skipped | None:
    if job.objective and job.objective not in meanings():
        return Skipped(job.output_dir.name, f"objective={job.objective} is no key of metrics.json.")
    RunFolder(job.output_dir).check_same_job(job)
    return sweep.prepare(job)


def _score(folder: RunFolder, objective: str | None) -> float:
    scores = {key: v for key, v in folder.metrics().items() if isinstance(v, int | float)}
    key = objective or next((key for key in HEADLINES if key in scores), "")
    if key not in scores:
        lacking = f"no score {objective}" if objective else "no headline score"
        raise FedgenError(f"It has {lacking}. Set objective to one of: {', '.join(scores)}.")
    return float(scores[key])


def _setup(config: DictConfig, root: Path, task: Callable[[DictConfig], Any]) -> dict[str, Any]:
    root.mkdir(parents=True, exist_ok=True)
    config = OmegaConf.masked_copy(config, "hydra")
    config.hydra.sweep.dir = str(root).replace("${", r"\${")
    loader: Any = _JobLoader()
    return {
        "hydra_context": HydraContext(loader, Callbacks(config)),
        "task_function": partial(_with_plug_ins, passed_classes(), task),
        "config": config,
    }


def _with_plug_ins(
    plug_ins: dict[str, Any], task: Callable[[DictConfig], Any], config: DictConfig
) -> Any:
    """A launcher may run the task in another process."""
    with passing(plug_ins):
        return task(config)


class _JobLoader:
    """In place of Hydra's, which would refuse unquoted paths and the keys of unchosen groups."""

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        config = copy.deepcopy(master_config)
        with open_dict(config):
            config.hydra.overrides.task = [o.replace("${", r"\${") for o in sweep_overrides]
        return config
