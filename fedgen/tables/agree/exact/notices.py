"""Warnings about what the agreed schema leaves out, for the person who started the run."""

from collections.abc import Iterable

from fedgen.progress import log

# Nearly every numeric column loses its last few rows, which is not worth a warning.
_NOTABLE_SHARE = 0.01


class Notices:
    def __init__(self, min_count: int) -> None:
        self._rule = f"data.min_count={min_count}"
        self._warnings: list[str] = []
        self._remarks: list[str] = []

    def placeholders(self, name: str, is_identifier: bool) -> None:
        reason = (
            "holds identifiers, names or free text"
            if is_identifier
            else f"has no value that {self._rule} rows of one site share (100% of its rows)"
        )
        self._warnings.append(
            f"The column {name!r} {reason}. None leaves a site, and samples get placeholders."
        )

    def suppressed(self, name: str, share: float) -> None:
        if share:
            self._warnings.append(
                f"In {_percent(share)} of the rows, {name!r} has a value that is too rare to leave "
                f"a site ({self._rule}) or is not among its declared `values`. Samples have one of "
                "the other values in its place."
            )

    def cases(self, name: str, values: Iterable[str]) -> None:
        seen: dict[str, str] = {}
        for value in values:
            if (other := seen.setdefault(value.casefold(), value)) != value:
                self._warnings.append(
                    f"The column {name!r} has {other!r} and {value!r}, which differ only in case. "
                    "They count as different categories."
                )
                return

    def moved(self, name: str, share: float) -> None:
        if share:
            (self._warnings if share >= _NOTABLE_SHARE else self._remarks).append(
                f"In {_percent(share)} of the rows, {name!r} is too rare or extreme to leave a "
                f"site ({self._rule}) or beyond its declared range. The nearest agreed value "
                "takes its place."
            )

    def constant(self, name: str, share: float) -> None:
        if share:
            self._warnings.append(
                f"The column {name!r} is constant in samples. Its other values, in "
                f"{_percent(share)} of the rows, are too rare to leave a site ({self._rule}) or "
                "beyond its declared range. Declare a `min` and `max` that hold them to keep them."
            )

    def empty(self, name: str) -> None:
        self._warnings.append(
            f"The column {name!r} has no value at any site, so it is empty in samples. If it "
            "holds only words such as NA or None, give it `kind: category` in data.columns. "
            "If it holds formulas, save the workbook in a spreadsheet program."
        )

    def withheld(self, name: str, share: float) -> None:
        self._warnings.append(
            f"The column {name!r} has too few values at every site to tell its range "
            f"({self._rule}), so it is empty in samples. That affects {_percent(share)} of the "
            "rows. Declare its `min` and `max` in data.columns to keep it."
        )

    def show(self) -> None:
        for warning in self._warnings:
            log.warning("%s", warning)
        for remark in self._remarks:
            log.info("%s", remark)


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"
