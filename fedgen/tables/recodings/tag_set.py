"""A cell such as `bus;ferry;tram`, learned as a yes or no for each common tag."""

import itertools
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from fedgen.errors import FedgenError
from fedgen.tables.columns import CategoryColumn, Column
from fedgen.tables.kinds import CATEGORY, Kind
from fedgen.tables.read import Table, column_key
from fedgen.tables.recodings.base import NewCells, Recoding
from fedgen.text.tags import tags_in

_NO_OTHER = "(none)"


class TagSet(Recoding):
    """Tags that are not among `tags` go into further columns, the first to the first."""

    kind: Literal["tag_set"] = "tag_set"
    column: str
    separator: str
    # In the order in which the sites write them.
    tags: tuple[str, ...]
    places: PositiveInt

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def removed(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def others(self) -> list[str]:
        """The first also says whether the cell is empty."""
        return [f"{self.column} [other tag {number + 1}]" for number in range(self.places)]

    @property
    def flags(self) -> dict[str, str]:
        """By tag. They are numbered, because columns' names ignore case and tags do not."""
        return {tag: f"{self.column} [tag {n}: {tag}]" for n, tag in enumerate(self.tags, 1)}

    @property
    def added(self) -> dict[str, Kind]:
        return dict.fromkeys((*self.others, *self.flags.values()), CATEGORY)

    def forward(self, table: Table) -> NewCells:
        codes, texts = pd.factorize(table.frame[self.column])
        separator = table.forms.get(column_key(self.column), self.separator)
        rows = [self._parted(tags_in(text, separator)) for text in texts]
        cells = np.array([*rows, [None] * len(self.added)], dtype=object)
        return {name: cells[codes, place] for place, name in enumerate(self.added)}

    def _parted(self, tags: list[str]) -> list[str]:
        """A cell for each added column."""
        others = [tag for tag in dict.fromkeys(tags) if tag not in self.tags]
        flags = ["yes" if tag in tags else "no" for tag in self.tags]
        return [*others, *[_NO_OTHER] * self.places][: self.places] + flags

    def backward(self, frame: pd.DataFrame, columns: Mapping[str, Column]) -> NewCells:
        flags = frame[list(self.flags.values())].eq("yes").to_numpy()
        rare = self._rare_tags(columns)
        # A cell that is not empty has a tag, even if the model drew none.
        commonest = max(self.tags, key=lambda tag: _rows_with(columns[self.flags[tag]]))
        is_sorted, cells = list(self.tags) == sorted(self.tags), np.full(len(frame), None)
        for row, others in enumerate(frame[self.others].to_numpy()):
            if not pd.isna(others[0]):
                tags = list(itertools.compress(self.tags, flags[row]))
                tags += [tag for tag in dict.fromkeys(others) if tag in rare]
                cells[row] = self.separator.join(sorted(tags) if is_sorted else tags) or commonest
        return {self.column: cells}

    def rewrite_where(self, where: dict[str, Any], columns: Mapping[str, Column]) -> dict[str, Any]:
        if self.column not in where:
            return where
        where, wanted = dict(where), where[self.column]
        del where[self.column]
        if pd.api.types.is_list_like(wanted) and len(wanted) == 1:
            (wanted,) = wanted
        if not isinstance(wanted, str) and (pd.api.types.is_list_like(wanted) or pd.notna(wanted)):
            example = self.separator.join(self.tags[:2])
            raise FedgenError(f"The column {self.column!r} takes one set, such as {example!r}.")
        if pd.isna(wanted) or not (tags := tags_in(wanted, self.separator)):
            return where | {self.others[0]: None}
        if unknown := set(tags) - {*self.tags, *self._rare_tags(columns)}:
            raise FedgenError(
                f"The model has no tag {min(unknown)!r} in the column {self.column!r}. "
                f"It has: {', '.join(self.tags)}."
            )
        return where | dict(zip(self.added, self._parted(tags), strict=True))

    def _rare_tags(self, columns: Mapping[str, Column]) -> set[str]:
        named = (getattr(columns[name], "values", ()) for name in self.others)
        return set[str]().union(*named) - {_NO_OTHER}

    def user_column(self, columns: Mapping[str, Column]) -> CategoryColumn:
        """What stands for the sets in the schema: its values are the tags."""
        other = columns[self.others[0]]
        counts = [max(1.0, _rows_with(columns[name])) for name in self.flags.values()]
        return CategoryColumn(
            name=self.column,
            values=self.tags,
            counts=(*counts, other.counts[other.missing], 0),
        )


def _rows_with(flag: Column) -> float:
    return dict(zip(getattr(flag, "values", ()), flag.counts, strict=False)).get("yes", 0)
