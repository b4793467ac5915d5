"""Keys that the user typed, and that another choice leaves without effect."""

from collections.abc import Iterator

from fedgen.config.settings import ROLES, Settings
from fedgen.progress import log

# The strategies that read each of the `strategy` keys.
_READERS = {
    "mu": ("fedprox",),
    "momentum": ("fedavgm", "fedadam"),
    "learning_rate": ("fedavgm", "fedadam"),
}


def warn_of_ignored_keys(settings: Settings) -> None:
    """No error, since a sweep may give one key to jobs that use it and to jobs that do not."""
    for key in sorted(settings.explicit):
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
    if not evaluation.generator and not evaluation.every:
        yield "evaluation.generator=false", ("evaluation.samples", "evaluation.judge")
    if settings.data.modality == "tables":
        yield "tables", ("evaluation.judge", "downstream.noise")
    if settings.runtime.name == "local":
        yield "runtime=local", ("runtime.timeout", "runtime.join_timeout")
    if settings.privacy.name == "dp":
        yield "privacy=dp", ("generator.batch_size",)
    if downstream is not None and downstream.synthetic != "replay":
        unused = ("synthetic_size", "pretrain_") if downstream.synthetic == "none" else ()
        keys = _under("downstream", "replay_steps", *unused)
        yield f"downstream.synthetic={downstream.synthetic}", keys
    for role in ROLES:
        if (stage := getattr(settings, role)) is None:
            yield f"{role}=none", (f"privacy.{role}_clip",)
            continue
        if stage.load is not None:
            yield f"{role}.load", _under(role, "model.")
        if stage.optimizer == "sgd":
            yield f"{role}.optimizer=sgd", _under(role, "keep_optimizer")
        name = stage.strategy.name
        unread = [f"strategy.{key}" for key, readers in _READERS.items() if name not in readers]
        if stage.strategy.sends_gradients:
            unread += ["local_epochs", "keep_optimizer"]
        if name == "soap":
            unread.append("optimizer")
        yield f"{role}.strategy.name={name}", _under(role, *unread)


def _under(role: str, *keys: str) -> tuple[str, ...]:
    return tuple(f"{role}.{key}" for key in keys)
