"""The two verdicts on a synthetic table: may it be used, and may it be shared?"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self

Level = Literal["pass", "warn", "fail"]
# By the verdict's name, what it is about.
SUBJECTS = {
    "fidelity": "Whether the synthetic data is like the real data.",
    "disclosure": "Whether attacks on it find real people.",
}
ONLY_TABLES = "Only synthetic tables get a pass."
_MAX_REASONS = 8


class Fault(NamedTuple):
    level: Literal["warn", "fail"]
    # About what share of the rows it concerns. It puts the faults of one level in order.
    size: float
    sentence: str
    columns: tuple[str, ...] = ()


class Audit(NamedTuple):
    """What the checks found that need no holdout. They run whether or not a run is scored."""

    faults: tuple[Fault, ...] = ()
    tested: str | None = None
    # What stands in the way of a pass.
    untested: str | None = None


class Verdict(NamedTuple):
    # None where there is no evidence.
    level: Level | None
    reasons: tuple[str, ...]

    @classmethod
    def of(cls, faults: Iterable[Fault], tested: str, untested: str | None = None) -> Self:
        """Finding no fault is a pass only if nothing essential is `untested`."""
        ordered = sorted(faults, key=lambda fault: (fault.level != "fail", -fault.size))
        if not ordered:
            return cls(None, (untested,)) if untested else cls("pass", (tested,))
        reasons = [fault.sentence for fault in ordered[:_MAX_REASONS]]
        if more := len(ordered[_MAX_REASONS:]):
            reasons.append(f"The checks found {more:,} more, none of them worse.")
        return cls(ordered[0].level, (*reasons, untested) if untested else tuple(reasons))

    def with_audit(self, audit: Audit) -> Self:
        has_faults = self.level in ("warn", "fail")
        if audit.faults:
            found = self.of(audit.faults, "")
            reasons = found.reasons + (self.reasons if has_faults else ())
            return self._replace(
                level="fail" if self.level == "fail" else found.level, reasons=reasons
            )
        if has_faults:
            return self
        said = (audit.untested, *self.reasons, audit.tested if self.level else None)
        level = None if audit.untested else self.level
        return self._replace(level=level, reasons=tuple(filter(None, said)))

    def metrics(self, name: str) -> dict[str, Any]:
        return {f"verdict.{name}": self.level, f"verdict.{name}.reason": "\n".join(self.reasons)}


def no_verdicts(reason: str) -> dict[str, Any]:
    return {k: v for name in SUBJECTS for k, v in Verdict(None, (reason,)).metrics(name).items()}


def verdicts_in(metrics: Mapping[str, Any]) -> dict[str, Verdict]:
    return {
        name: Verdict(metrics[key], tuple(metrics[f"{key}.reason"].split("\n")))
        for name in SUBJECTS
        if (key := f"verdict.{name}") in metrics
    }


def verdict_lines(metrics: Mapping[str, Any]) -> list[str]:
    """For the end of a command."""
    verdicts = verdicts_in(metrics)
    if reason := shared_lack(verdicts):
        return [] if reason == ONLY_TABLES else [f"No verdict. {reason}"]
    return [
        line
        for name, (level, reasons) in verdicts.items()
        for line in (f"{name.capitalize()}: {level or 'no verdict'}", *(f"  {r}" for r in reasons))
    ]


def shared_lack(verdicts: Mapping[str, Verdict]) -> str | None:
    """The reason, if it is one and the same that leaves both verdicts open."""
    distinct = list(set(verdicts.values()))
    return distinct[0].reasons[0] if len(distinct) == 1 and distinct[0].level is None else None


def percent(share: float) -> str:
    if 0 < share < 0.0005:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 0.9995 else f"{share:.0%}"
