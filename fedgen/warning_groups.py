"""A run's warnings, grouped by kind so that they do not come as a flood."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from fedgen.progress import log

_SHOWN_OF_A_KIND = 3


class WarningGroups(logging.Filter):
    """Lets each text pass once, and only the first few of a kind.

    Warnings are of one kind if they have one format string, or one `extra={"kind": ...}`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.by_kind: dict[str, list[str]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        texts, text = self.by_kind.setdefault(kind_of(record), []), record.getMessage()
        if text in texts:
            return False
        texts.append(text)
        return len(texts) <= _SHOWN_OF_A_KIND


def kind_of(record: logging.LogRecord) -> str:
    return getattr(record, "kind", record.getMessage() if record.msg == "%s" else str(record.msg))


@contextmanager
def grouped_warnings() -> Iterator[WarningGroups]:
    """Blocks may nest. The outermost ends by saying how many warnings it held back."""
    if outer := [groups for groups in log.filters if isinstance(groups, WarningGroups)]:
        yield outer[0]
        return
    log.addFilter(groups := WarningGroups())
    try:
        yield groups
    finally:
        log.removeFilter(groups)
        for texts in groups.by_kind.values():
            if held_back := texts[_SHOWN_OF_A_KIND:]:
                more = f" ({len(held_back) - 1} more of this kind.)" if held_back[1:] else ""
                log.warning("%s", held_back[0] + more)
