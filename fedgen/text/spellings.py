"""Categories that programs spell in several ways: Excel's TRUE is Python's True, and 1.0 is 1."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import pandas as pd

_TRUTHS = {"TRUE": "True", "true": "True", "FALSE": "False", "false": "False"}


def canonical(text: str) -> str:
    """The one spelling that stands for all spellings of a value."""
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else _TRUTHS.get(text, text)


def unified(texts: Sequence[str], declared: Collection[str]) -> list[str]:
    """A column's distinct texts, as they would be read from a DataFrame."""
    # pandas writes 10 as 10.0 in a column that has gaps or decimals.
    if all(text.count(".") == 1 and text.replace(".", "").isdigit() for text in texts):
        return [text if text in declared else canonical(text) for text in texts]
    return [_TRUTHS.get(text, text) for text in texts]


def own_spellings(texts: Sequence[str]) -> dict[str, str]:
    """The way back from `unified`, so that samples look like the input. 10.0 alone is just 10."""
    if all(text.endswith(".0") for text in texts):
        return {}
    known = set(texts)
    return {canonical(text): text for text in texts if canonical(text) not in known}


def other_spellings(texts: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """For each text that `known` has only in another spelling, that spelling."""
    exact, by_canonical = set(known), {canonical(text): text for text in known}
    return {
        t: by_canonical[canonical(t)]
        for t in texts
        if t not in exact and canonical(t) in by_canonical
    }


def respelled(cells: pd.Series, known: Collection[str]) -> pd.Series:
    found = other_spellings(map(str, cells.dropna().unique()), known)
    return cells.map(lambda text: found.get(text, text)) if found else cells


def shared_spellings(sites: Sequence[Collection[str]]) -> dict[str, str]:
    """The canonical one where sites differ, unless a site has both: 250 and 250.0 may be codes."""
    texts = set[str]().union(*sites)
    ways = Counter(map(canonical, texts))
    apart = {
        text
        for site_texts in sites
        for text in site_texts
        if canonical(text) != text and canonical(text) in site_texts
    }
    return {text: canonical(text) for text in texts - apart if ways[canonical(text)] > 1}
