"""What a person sees while waiting: bars on a terminal, and log lines everywhere."""

import logging
from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

Item = TypeVar("Item")

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
log = logging.getLogger("fedgen")


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        console.print(("Warning: " if warning else "") + self.format(record))


def show_log() -> None:
    """For programs that own the process. A library user configures the `fedgen` logger."""
    log.handlers = [_ConsoleHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False


def track(items: Sequence[Item], description: str) -> Iterator[Item]:
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        yield from bars.track(items, description=description)
