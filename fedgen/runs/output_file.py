"""Writes the file that `-o` names, and loses none but fedgen's own earlier output.

A model file does not know where the sites' data lie, and a CSV file has no room for a mark. So
the user's cache folder notes the size and time of each file that was written here.
"""

import hashlib
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fedgen.data.source import cache_folder
from fedgen.files import atomic_path
from fedgen.progress import log


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """As `atomic_path`, but any other file of that name stays beside it."""
    with atomic_path(path) as scratch:
        yield scratch
        if path.is_file() and path.stat().st_size and not _is_earlier_output(path):
            _put_aside(path)
    with suppress(OSError):  # Without a note, the next call merely keeps this file too.
        note = _note_of(path)
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(_stamp(path))


def _is_earlier_output(path: Path) -> bool:
    try:
        return _note_of(path).read_text() == _stamp(path)
    except OSError:
        return False


def _put_aside(path: Path) -> None:
    """A refusal would stop scripts that write over samples from another machine or release."""
    names = (path.with_name(f"{path.name}.kept-{number}") for number in itertools.count(1))
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    log.warning(
        "%s was not known as fedgen's output, so it is now %s. If it holds a site's data, "
        "move it back before the next run.",
        *(path, kept.name),
    )


def _note_of(path: Path) -> Path:
    return cache_folder() / "written" / hashlib.sha256(bytes(path.resolve())).hexdigest()


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"
