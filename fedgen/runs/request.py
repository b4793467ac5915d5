"""What a run was asked to do, so that a sweep can tell its own jobs from others."""

import hashlib
from typing import Any

from fedgen.config.settings import Settings

# These do not decide a run's result.
_INCIDENTAL = {"output_dir", "runtime", "tracker", "objective"}


def describe(requested: Settings) -> dict[str, Any]:
    """Before the data filled anything in."""
    text = requested.model_dump_json(exclude=_INCIDENTAL, exclude_defaults=True)
    return {
        "request": hashlib.sha256(text.encode()).hexdigest(),
        "typed": _typed_keys(requested),
        "experiment": requested.experiment,
    }


def is_same_command(requested: Settings, described: dict[str, Any], stored: Settings) -> bool:
    """Whether only defaults differ. The oldest folders do not say what was typed."""
    now = describe(requested)
    if any(described.get(key, now[key]) != now[key] for key in ("typed", "experiment")):
        return False
    return all(_value(requested, key) == _value(stored, key) for key in now["typed"])


def _typed_keys(settings: Settings) -> list[str]:
    return sorted(key for key in settings.explicit if key.split(".")[0] not in _INCIDENTAL)


def _value(settings: Settings, key: str) -> Any:
    """A group's value is the name of its choice."""
    value: Any = settings.model_dump(mode="json")
    for part in key.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value.get("name") if "." not in key and isinstance(value, dict) else value
