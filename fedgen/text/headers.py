"""Columns' names."""

import difflib
import unicodedata
from collections.abc import Iterable

from fedgen.errors import FedgenError

MAX_COLUMNS = 1_000
MAX_CATEGORIES = 50_000


def column_key(name: object) -> str:
    """Headers that differ only in case or spaces name the same column."""
    return "".join(unicodedata.normalize("NFKC", tidy(str(name))).casefold().split())


def find_column(name: str, names: Iterable[str], where: str) -> str:
    """The header that `name` stands for."""
    by_key = {column_key(known): known for known in names}
    if column_key(name) in by_key:
        return by_key[column_key(name)]
    if close := difflib.get_close_matches(column_key(name), by_key, n=1, cutoff=0.75):
        raise FedgenError(f"{where} has no column {name!r}. Did you mean {by_key[close[0]]!r}?")
    listed = ", ".join(list(by_key.values())[:30])
    raise FedgenError(f"{where} has no column {name!r}. It has: {listed}.")


def check_width(columns: int, origin: str) -> None:
    if columns > MAX_COLUMNS:
        raise FedgenError(
            f"{origin} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save it with only the columns that you need."
        )


def tidy(text: str) -> str:
    """Without the differences that nobody can see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
        text = text.replace("\u200b", "").replace("\ufeff", "")
    return text.replace("\0", "").strip().replace("\r\n", "\n")
