"""Warnings about what the agreed schema leaves out, for the person who started the run."""

import logging
from collections.abc import Iterable

from fedgen.progress import log

# Nearly every numeric column loses its last few rows, which is not worth a warning.
_NOTABLE_SHARE = 0.01
# In a very small table, those few are a large share.
_LARGE_SHARE = 0.15


class Notices:
    def __init__(self, floor: str, enough_rows: str) -> None:
        """`floor` is the setting that keeps rare values at the sites."""
        self._rule, self.enough_rows = floor, enough_rows
        # Each with its level, and the kind by which a run groups its warnings.
        self._notices: list[tuple[int, str, str]] = []

    def placeholders(self, name: str, is_identifier: bool) -> None:
        reason = (
            "holds identifiers, names or free text"
            if is_identifier
            else f"has no value that {self.enough_rows} share (100% of its rows)"
        )
        self._warn(
            "placeholders",
            f"The column {name!r} {reason}. None leaves a site, and samples get placeholders.",
        )

    def suppressed(self, name: str, share: float) -> None:
        if share:
            self._warn(
                "suppressed",
                f"In {_percent(share)} of the rows, {name!r} has a value that is too rare to leave "
                f"a site ({self._rule}) or is not among its declared `values`. Samples have one of "
                "the other values in its place.",
            )

    def cases(self, name: str, values: Iterable[str]) -> None:
        seen: dict[str, str] = {}
        for value in values:
            if (other := seen.setdefault(value.casefold(), value)) != value:
                self._warn(
                    "cases",
                    f"The column {name!r} has {other!r} and {value!r}, which differ only in case. "
                    "They count as different categories.",
                )
                return

    def moved(self, name: str, share: float, *, is_usual: bool) -> None:
        """`is_usual` says that these are no more rows than any column has past its bounds."""
        if share > (_LARGE_SHARE if is_usual else 0):
            self._warn(
                "moved",
                f"In {_percent(share)} of the rows, {name!r} is too rare or extreme to leave a "
                f"site ({self._rule}) or beyond its declared range. The nearest agreed value "
                "takes its place.",
                is_notable=share >= _NOTABLE_SHARE,
            )

    def constant(self, name: str, share: float) -> None:
        if share:
            self._warn(
                "constant",
                f"The column {name!r} is constant in samples. Its other values, in "
                f"{_percent(share)} of the rows, are too rare to leave a site ({self._rule}) or "
                "beyond its declared range. Declare a `min` and `max` that hold them to keep them.",
            )

    def empty(self, name: str) -> None:
        self._warn(
            "empty",
            f"The column {name!r} has no value at any site, so it is empty in samples. If it "
            "holds only words such as NA or None, give it `kind: category` in data.columns. "
            "If it holds formulas, save the workbook in a spreadsheet program.",
        )

    def withheld(self, name: str, share: float) -> None:
        self._warn(
            "withheld",
            f"The column {name!r} has too few values at every site to tell its range "
            f"({self._rule}), so it is empty in samples. That affects {_percent(share)} of the "
            "rows. Declare its `min` and `max` in data.columns to keep it.",
        )

    def show(self) -> None:
        for level, kind, text in self._notices:
            log.log(level, "%s", text, extra={"kind": f"column {kind}"})

    def _warn(self, kind: str, text: str, is_notable: bool = True) -> None:
        self._notices.append((logging.WARNING if is_notable else logging.INFO, kind, text))


class NoisyNotices(Notices):
    """Noise leaves open whether a column is empty, or its values too few."""

    def placeholders(self, name: str, is_identifier: bool) -> None:
        if not is_identifier:
            self._hidden(name, "placeholders")

    def empty(self, name: str) -> None:
        self._hidden(name, "nothing")

    def _hidden(self, name: str, instead: str) -> None:
        self._warn(
            "withheld",
            f"Too few values of {name!r} stand out from the noise, so samples have {instead} "
            "there. If it is no identifier, declare its `kind` with `values`, or `min` and `max`, "
            "in data.columns.",
        )


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"
