"""Cells that hold a set of tags, such as `bus;ferry;tram`."""

from collections import Counter, defaultdict

import pandas as pd

SEPARATORS = (";", "|", ",")
_SAMPLE = 5_000
# With no more different cells than this, each is best learned as a category.
_FEW_SETS = 15


def tags_in(text: str, separator: str) -> list[str]:
    return [tag for part in text.split(separator.strip()) if (tag := part.strip())]


def each_tag(cells: pd.Series, separator: str) -> pd.Series:
    """A value for each different tag in a cell, under that cell's index."""
    sets = {text: list(dict.fromkeys(tags_in(text, separator))) for text in cells.dropna().unique()}
    return cells.dropna().map(sets).explode()


def separator_of(texts: list[str], *, is_declared: bool) -> str | None:
    """With its space, if it has one. None where the column's distinct `texts` are not sets."""
    texts = texts[:: max(1, len(texts) // _SAMPLE)]
    joined = "\n".join(texts)
    for mark in filter(joined.count, SEPARATORS):
        if is_declared or _are_sets([tags_in(text, mark) for text in texts]):
            return f"{mark} " if 2 * joined.count(f"{mark} ") > joined.count(mark) else mark
    return SEPARATORS[0] if is_declared else None


def _are_sets(cells: list[list[str]]) -> bool:
    """A few tags in many combinations, and not the levels of a path or `Surname, Given name`."""
    places = defaultdict[str, set[int]](set)
    for tags in cells:
        for place, tag in enumerate(tags):
            places[tag].add(place)
    uses = Counter(tag for tags in cells for tag in tags)
    movable = sum(count for tag, count in uses.items() if len(places[tag]) > 1)
    return (
        len(cells) > max(_FEW_SETS, len(uses))
        and len(set(map(len, cells))) > 1
        # Parted at its commas, ['a', 'b'] would come back with its brackets anywhere.
        and not all(tags[0].startswith(("[", "{", "(")) for tags in cells if tags)
        and 2 * movable > uses.total()
        and 20 * sum(len(set(tags)) < len(tags) for tags in cells) < len(cells)
    )
