"""Keys that the user typed, and that another choice leaves without effect."""

import json
from collections.abc import Iterator, Set

from fedgen.config.private import is_fitted_to_sums, keys_ignored_by_privacy
from fedgen.config.settings import ROLES, SOAP_STRATEGIES, Settings, StageSettings
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.registry import STRATEGIES

# The built-in strategies that read each of a stage's keys, where not all do.
_READERS = {
    "strategy.mu": ("fedprox",),
    "strategy.momentum": ("fedavgm", "fedadam"),
    "strategy.learning_rate": ("fedavgm", "fedadam", *SOAP_STRATEGIES),
    "strategy.bad_share": ("trimmed_mean", "krum"),
}
# Only a strategy whose sites take steps of their own reads these.
_LOCAL_STEP_KEYS = ("local_epochs", "keep_optimizer")
_LOCAL_STEP_READERS = ("fedavg", "scaffold")
# By modality, a generator that is trained in rounds under privacy.
_NETWORKS = {"images": "cvae", "tables": "autoregressive", "related": "autoregressive"}
_ATTACK_KEYS = {"factor": "scale", "deviation": "noise"}


def refuse_unread_keys(settings: Settings, changed: Set[str], varied: Set[str]) -> None:
    """Refuses a changed key that the stage's strategy does not read.

    A sweep over strategies or models may give all its jobs a key that only some of them read.
    """
    if any(key in ROLES or key == "privacy" or key.endswith("strategy.name") for key in varied):
        return
    unread = {key: why for role in ROLES for key, why in _unread_keys(settings, role).items()}
    for key in sorted(changed & unread.keys()):
        # `strategy.mu` sets the key of both stages, and one of them may read it.
        twins = {f"{role}.{key.partition('.')[2]}" for role in ROLES} & changed
        if ".strategy." not in key or twins <= unread.keys():
            raise FedgenError(f"{key} has no effect with {unread[key]}.")


def _unread_keys(settings: Settings, role: str) -> dict[str, str]:
    """Returns each key with the choice that does not read it, and the one that would."""
    stage: StageSettings | None = getattr(settings, role)
    if stage is None or is_fitted_to_sums(stage.name) or (role == "generator" and stage.load):
        return {}
    if not stage.rounds:
        return {}
    name = stage.strategy.name
    if name not in STRATEGIES.built_in and not stage.strategy.is_flowers:
        return {}  # A plug-in may read any key.
    readers = {key: names for key, names in _READERS.items() if name not in names}
    if stage.strategy.sends_gradients:
        readers |= dict.fromkeys(_LOCAL_STEP_KEYS, _LOCAL_STEP_READERS)
        if stage.local_epochs == 1:  # A gradient takes one pass over the rows.
            del readers["local_epochs"]
    if stage.strategy.steps_by_soap:
        readers["optimizer"] = _LOCAL_STEP_READERS
        is_pretrained = getattr(stage, "synthetic", "none") != "none"
        if stage.strategy.learning_rate is not None and not is_pretrained:
            readers["learning_rate"] = _LOCAL_STEP_READERS
    unread = {
        f"{role}.{key}": f"{role}.strategy.name={name}. It is read by {' and '.join(names)}"
        for key, names in readers.items()
    }
    if "learning_rate" in readers:
        unread[f"{role}.learning_rate"] += f", and {name} reads {role}.strategy.learning_rate"
    return unread


def announce(settings: Settings) -> None:
    """Logs what the choices brought along, and warns of each typed key that has no effect."""
    for choice, values in settings.brought.items():
        if values:
            listed = " ".join(f"{key}={json.dumps(value)}" for key, value in values.items())
            log.info("%s brings %s", choice, listed.replace('"', ""))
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
        network = _NETWORKS[settings.data.modality]
        training = set(type(generator).model_fields) - {"model"}
        yield (
            f"generator={generator.name}, which takes no steps. generator={network} does",
            (*_under("generator", *training), "evaluation.every", "privacy.generator_clip"),
        )
    if settings.data.backbone is not None and not (downstream and downstream.load):
        pretraining = {"synthetic_size", "pretrain_", "noise", "augment"}
        yield "data.backbone", ("generator.model.waves", *_under("downstream", *pretraining))
    if not evaluation.generator and not evaluation.every:
        yield "evaluation.generator=false", ("evaluation.samples", "evaluation.judge")
    if settings.data.modality == "related":
        yield "people or related tables", ("data.target",)
    if settings.data.modality != "images":
        yield "tables", ("evaluation.judge", "downstream.noise", "downstream.augment")
    if settings.runtime.name == "local":
        yield "runtime=local", ("runtime.timeout", "runtime.join_timeout")
    yield "privacy=dp", keys_ignored_by_privacy(settings)
    if settings.data.modality != "related":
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
        if not stage.rounds:
            yield f"{role}.rounds=0", _under(role, "local_epochs", "strategy.", "fraction")
        for key, why in _unread_keys(settings, role).items():
            yield why, (key,)


def _under(role: str, *keys: str) -> tuple[str, ...]:
    return tuple(f"{role}.{key}" for key in keys)
