"""Keys that the user typed, and that another choice leaves without effect."""

from collections.abc import Iterator

from fedgen.config.private import is_fitted_to_sums
from fedgen.config.settings import ROLES, Settings
from fedgen.progress import log
from fedgen.registry import STRATEGIES

# The strategies that read each of the `strategy` keys.
_READERS = {
    "mu": ("fedprox",),
    "momentum": ("fedavgm", "fedadam"),
    "learning_rate": ("fedavgm", "fedadam", "soap"),
    "bad_share": ("trimmed_mean", "krum"),
}
_ATTACK_KEYS = {"factor": "scale", "deviation": "noise"}


def warn_of_ignored_keys(settings: Settings) -> None:
    """No error, since a sweep may give one key to jobs that use it and to jobs that do not."""
    for key in sorted(settings.explicit):
        if key in settings.notes:
            log.warning("%s is no setting of this run. It is kept as a note in config.yaml.", key)
            continue
        for choice, prefixes in _ignoring(settings):
            if key.startswith(prefixes) and key != "generator.load":
                log.warning("%s has no effect with %s.", key, choice)
                break


def _ignoring(settings: Settings) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each choice, with the beginnings of the keys that it ignores."""
    generator, downstream, evaluation = settings.generator, settings.downstream, settings.evaluation
    if generator is None:
        yield "generator=none", ("evaluation.",)
    elif generator.load is not None:
        yield "generator.load", ("generator.", "evaluation.every")
    elif is_fitted_to_sums(generator.name):
        training = set(type(generator).model_fields) - {"model"}
        yield (
            f"generator={generator.name}",
            (*_under("generator", *training), "evaluation.every", "privacy.generator_clip"),
        )
    if settings.data.backbone is not None and not (downstream and downstream.load):
        pretraining = {"synthetic_size", "pretrain_", "noise"}
        yield "data.backbone", ("generator.model.waves", *_under("downstream", *pretraining))
    if not evaluation.generator and not evaluation.every:
        yield "evaluation.generator=false", ("evaluation.samples", "evaluation.judge")
    if settings.data.modality == "related":
        yield "people or related tables", ("data.target",)
    if settings.data.modality != "images":
        yield "tables", ("evaluation.judge", "downstream.noise")
    if settings.runtime.name == "local":
        yield "runtime=local", ("runtime.timeout", "runtime.join_timeout")
    if settings.privacy.name == "dp":
        yield "privacy=dp", ("generator.batch_size",)
    if settings.data.person is None:
        yield "data.person unset, so that each row counts as a person", ("privacy.max_rows",)
    if downstream is not None and downstream.synthetic != "replay":
        unused = ("synthetic_size", "pretrain_") if downstream.synthetic == "none" else ()
        keys = _under("downstream", "replay_steps", *unused)
        yield f"downstream.synthetic={downstream.synthetic}", keys
    attack = settings.attack.name
    unread = [key for key, reader in _ATTACK_KEYS.items() if reader != attack]
    yield f"attack.name={attack}", _under("attack", *unread, *["share"] * (attack == "none"))
    for role in ROLES:
        if (stage := getattr(settings, role)) is None:
            yield f"{role}=none", (f"privacy.{role}_clip",)
            continue
        if stage.load is not None:
            yield f"{role}.load", _under(role, "model.")
        if "sgd" not in (stage.optimizer, getattr(stage, "pretrain_optimizer", None)):
            yield f"{role}.optimizer=adam", _under(role, "momentum")
        if stage.optimizer == "sgd" and not stage.momentum:
            yield f"{role}.optimizer=sgd", _under(role, "keep_optimizer")
        name = stage.strategy.name
        unread = [f"strategy.{key}" for key, readers in _READERS.items() if name not in readers]
        if name not in STRATEGIES.built_in and not stage.strategy.is_flowers:
            unread = []  # A plug-in may read any of them.
        if stage.strategy.sends_gradients:
            unread += ["local_epochs", "keep_optimizer"]
        if name == "soap":
            unread.append("optimizer")
        yield f"{role}.strategy.name={name}", _under(role, *unread)


def _under(role: str, *keys: str) -> tuple[str, ...]:
    return tuple(f"{role}.{key}" for key in keys)
