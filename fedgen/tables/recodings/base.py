"""What a recoding is, and what a sequence of them does to a table's columns."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import pandas as pd

from fedgen.config.settings import Section
from fedgen.errors import FedgenError
from fedgen.tables.columns import Column
from fedgen.tables.kinds import Kind
from fedgen.tables.read import Table, column_key
from fedgen.text.cells import frame_of

# By column name, an array or a Series with a cell for each row.
NewCells = dict[str, Any]


class Recoding(Section):
    """Stored in model files under its `kind`, so its fields are part of that format.

    In both directions a frame holds text or None, numbers and datetime64, as `Table.frame` does.
    """

    # Whether `backward` waits until the rules hold, because they cannot compute with its result.
    follows_rules: ClassVar[bool] = False

    @property
    @abstractmethod
    def sources(self) -> tuple[str, ...]:
        """The columns that it reads. What it adds goes just before the first that is the row's."""

    @property
    def revealed(self) -> tuple[str, ...]:
        """The sources whose values show in the added columns. None of them may be an identifier."""
        return self.sources

    @property
    def added(self) -> dict[str, Kind]:
        """New columns for the model. The sites agree on their bins or categories as for any."""
        return {}

    @property
    def removed(self) -> tuple[str, ...]:
        """The sources that the model does not see, since `backward` makes them."""
        return ()

    def never_fails(self, kinds: Mapping[str, Kind]) -> bool:
        """Whether `forward` takes any row of these kinds by itself, as a private site needs."""
        return False

    def forward(self, table: Table) -> NewCells:
        """At a site: the added columns. No row may affect another."""
        return {}

    def backward(self, frame: pd.DataFrame, columns: Mapping[str, Column]) -> NewCells:
        """After sampling: the removed columns, and any source that it corrects."""
        return {}

    def rewrite_where(self, where: dict[str, Any], columns: Mapping[str, Column]) -> dict[str, Any]:
        """A user's `where`, with what it asks of the sources put in terms of the added columns."""
        return where


def recoded(table: Table, recodings: Iterable[Recoding]) -> pd.DataFrame:
    """The table's frame with all added columns. The removed ones are still there."""
    for recoding in recodings:
        frame = with_cells(table.frame, recoding.forward(table))
        table = replace(table, frame=frame, kinds=table.kinds | recoding.added)
    return table.frame


def restored(
    frame: pd.DataFrame, recodings: Sequence[Recoding], columns: Mapping[str, Column]
) -> pd.DataFrame:
    for recoding in reversed(recodings):
        frame = with_cells(frame, recoding.backward(frame, columns))
    return frame


def with_cells(frame: pd.DataFrame, cells: NewCells) -> pd.DataFrame:
    return frame_of(dict(frame.items()) | cells) if cells else frame


def all_kinds(kinds: Mapping[str, Kind], recodings: Iterable[Recoding]) -> dict[str, Kind]:
    """The user's columns and the added ones, in the order in which a model sees them."""
    entries = list(kinds.items())
    for recoding in recodings:
        names = [name for name, _ in entries]
        taken = set(map(column_key, names))
        if clash := [name for name in recoding.added if column_key(name) in taken]:
            raise FedgenError(f"Rename the column {clash[0]!r}: fedgen needs that name itself.")
        place = names.index(next(name for name in recoding.sources if name in names))
        entries[place:place] = recoding.added.items()
    return dict(entries)


def needed_for(
    names: Iterable[str], recodings: Sequence[Recoding]
) -> tuple[set[str], list[Recoding]]:
    """The user's columns and the recodings that it takes to compute these columns."""
    wanted, steps = set(names), list[Recoding]()
    for recoding in reversed(recodings):
        if wanted & recoding.added.keys():
            wanted = (wanted - recoding.added.keys()) | set(recoding.sources)
            steps.insert(0, recoding)
    return wanted, steps


def lacking_columns(
    table: Table, kinds: Mapping[str, Kind], recodings: Sequence[Recoding]
) -> set[str]:
    """Those that the site has nothing to tell of, and all that are computed from them."""
    lacking = {name for name, kind in kinds.items() if table.lacks(name, kind)}
    for recoding in recodings:
        if any(name in kinds and kinds[name].is_identifier for name in recoding.revealed):
            lacking |= recoding.added.keys()
    return computed_from(lacking, recodings)


def computed_from(names: Iterable[str], recodings: Iterable[Recoding]) -> set[str]:
    """These columns, and all that recodings make from any of them."""
    found = set(names)
    for recoding in recodings:
        if found.intersection(recoding.sources):
            found |= recoding.added.keys()
    return found
