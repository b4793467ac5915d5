"""The agreed columns of a table, and its rows as tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor

from fedgen.compute import generator_for
from fedgen.config.settings import Section
from fedgen.errors import FedgenError, Refusal
from fedgen.learning.examples import Examples
from fedgen.learning.schema import NoisyVotes, Schema
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn, PlaceholderColumn
from fedgen.tables.keys.forms import Form
from fedgen.tables.keys.links import draw_links, levels_of, linked_keys
from fedgen.tables.kinds import Kind
from fedgen.tables.read import Table, cell_by_cell, column_key, read_table
from fedgen.tables.recodings.base import all_kinds, lacking_columns, needed_for, recoded, restored
from fedgen.tables.recodings.stored import AnyRecoding
from fedgen.tables.rules.rulebook import RuleBook
from fedgen.tables.solving.rows import PRESENT
from fedgen.tables.solving.solver import Solver
from fedgen.text.numbers import as_numbers


class PersonColumns(Section):
    """Of a private model of version 2, whose row begins with its person's number of rows."""

    key: str
    # They follow the key, and are the same in all of a person's rows.
    fixed: tuple[str, ...]
    order: str | None
    # The user's columns, in their order.
    header: tuple[str, ...]


class TableSchema(Schema):
    """Encoded rows are float64 (N, columns), as `columns.py` describes.

    `columns` are those that a model sees. They are the user's own, unless there are `recodings`.
    """

    modality: str = "tables"
    columns: tuple[Column, ...] = Field(min_length=1)
    target: str | None = None
    recodings: tuple[AnyRecoding, ...] = ()
    # The columns that recodings hide from the model, and the names of the user's, in order.
    removed: tuple[Column, ...] = ()
    header: tuple[str, ...] = ()
    rules: RuleBook = RuleBook()
    person: PersonColumns | None = None
    # The columns that some site does not record.
    partial: tuple[str, ...] = ()

    @property
    def by_name(self) -> dict[str, Column]:
        """Every column: the user's, and those that recodings add."""
        return {column.name: column for column in (*self.columns, *self.removed)}

    @property
    def user_columns(self) -> tuple[Column, ...]:
        """Those of the sites' tables, and of samples."""
        by_name = self.by_name
        return tuple(by_name[name] for name in self.header) or self.columns

    @property
    def column_kinds(self) -> dict[str, Kind]:
        """Of the user's columns."""
        return {column.name: column.kind for column in self.user_columns}

    @property
    def source_kinds(self) -> dict[str, Kind]:
        """Of all that recodings may read: the user's columns, and those that a row is given."""
        return self.column_kinds | {name: self.by_name[name].kind for name in self.rules.given}

    @property
    def row_count(self) -> float:
        """About how many rows the sites hold together."""
        return max(sum(column.counts) for column in self.columns)

    @property
    def target_index(self) -> int | None:
        names = [column.name for column in self.columns]
        return None if self.target is None else names.index(self.target)

    @property
    def labels(self) -> tuple[Any, ...]:
        if not (classes := self._class_count):
            return ()
        column = self.columns[self.target_index or 0]
        return tuple(column.written(column.decode(np.arange(classes, dtype=float))).tolist())

    @property
    def _class_count(self) -> int:
        """A target has classes if it is a category, or a number with only a few values."""
        column = None if self.target_index is None else self.columns[self.target_index]
        if isinstance(column, NumberColumn):
            return column.missing if column.lows == column.highs else 0
        return column.missing if isinstance(column, CategoryColumn) else 0

    def encode(self, rows: Table) -> Examples:
        """A column that the site does not record is drawn by its counts, and is `unknown`."""
        features = self._features(rows, self.columns)
        lacking = lacking_columns(rows, self.column_kinds, self.recodings)
        unknown = tuple(i for i, column in enumerate(self.columns) if column.name in lacking)
        examples, rng = self.examples(features), np.random.default_rng(len(rows))
        for index in unknown:
            counts = np.array(self.columns[index].counts)
            codes = rng.choice(len(counts), len(rows), p=counts / counts.sum())
            features[:, index] = torch.from_numpy(codes + rng.random(len(rows)))
        return replace(examples, unknown=unknown)

    def encode_each_row(self, rows: Table, votes: NoisyVotes) -> Examples:
        frame = cell_by_cell.read(rows, self.column_kinds, cell_by_cell.spelling_of(rows, votes))
        return self.examples(self.private_features(frame))

    def private_features(self, frame: pd.DataFrame) -> Tensor:
        """No schema can make a row cause an error, which would tell on that row."""
        kinds = all_kinds(self.source_kinds, self.recodings)
        is_consistent = all(kinds.get(column.name) == column.kind for column in self.columns)
        if not is_consistent or not all(step.never_fails(kinds) for step in self.recodings):
            raise Refusal("Under privacy=dp a site computes no columns from others.")
        features = self._features(Table(frame, self.source_kinds), self.columns)
        sizes = torch.tensor([column.size for column in self.columns])
        return features.where((features >= 0) & (features < sizes), 0)

    def examples(self, features: Tensor) -> Examples:
        """Encoded rows with their labels."""
        if not (classes := self._class_count):
            return Examples.of(features, torch.zeros(len(features), dtype=torch.int64))
        codes = features[:, self.target_index].long()
        return Examples.of(features, codes.where(codes < classes, -1))

    def encode_inputs(self, inputs: Any) -> Tensor:
        """Only the columns that a classifier looks at need be there."""
        if not isinstance(inputs, pd.DataFrame):
            raise FedgenError(f"Expected a pandas DataFrame, got {type(inputs).__name__}.")
        given = {column_key(str(name)): name for name in inputs.columns}
        predictors = [self.columns[index] for index in self.predictors]
        needed = self._source_kinds(predictors)
        if lacking := [name for name in needed if column_key(name) not in given]:
            raise FedgenError(f"The rows lack these columns: {', '.join(lacking)}.")
        features = torch.zeros(len(inputs), len(self.columns), dtype=torch.float64)
        if len(inputs):
            table = read_table(inputs[[given[column_key(name)] for name in needed]], kinds=needed)
            features[:, self.predictors] = self._features(table, predictors)
        return features

    @property
    def predictors(self) -> list[int]:
        """The columns that may tell something about the target, and are not computed from it."""
        return [
            index
            for index, column in enumerate(self.columns)
            if column.kind.is_modelled
            and self.target not in needed_for([column.name], self.recodings)[0]
        ]

    def _source_kinds(self, columns: Sequence[Column]) -> dict[str, Kind]:
        sources, _ = needed_for((column.name for column in columns), self.recodings)
        return {name: kind for name, kind in self.source_kinds.items() if name in sources}

    def _features(self, rows: Table, columns: Sequence[Column]) -> Tensor:
        _, steps = needed_for((column.name for column in columns), self.recodings)
        frame = recoded(rows.as_kinds(self._source_kinds(columns)), steps)
        encoded = [
            np.zeros(len(frame)) if column.kind.is_empty else column.encode(frame[column.name])
            for column in columns
        ]
        return torch.from_numpy(np.stack(encoded, axis=1))

    def decode(self, features: Tensor, *, prefix: str = "fake", first: int = 0) -> pd.DataFrame:
        """The user's columns. `drafted`, the rules and `finished` are its three stages."""
        settled = self.solver().settle(self.drafted(features), f"{prefix}-{first}")
        return self.finished(settled.frame, prefix=prefix, first=first)

    def drafted(
        self,
        features: Tensor,
        narrowed: Mapping[str, Column] | None = None,
        given: Mapping[str, pd.Series] = {},
    ) -> pd.DataFrame:
        """Every column, as `Table.frame` would hold it. Numbers stay within `narrowed` bins."""
        series = dict(given)
        for name in (name for name in self.rules.given if name not in given):
            column = self.by_name[name]
            series[name] = pd.Series(column.decode(np.full(len(features), column.missing + 0.0)))
        for column, encoded in zip(self.columns, features.cpu().numpy().T, strict=True):
            if isinstance(column, PlaceholderColumn):
                cells = np.array([PRESENT, None])[encoded.astype(np.int64)]
            else:
                cells = column.decode(encoded)
            if isinstance(allowed := (narrowed or {}).get(column.name), NumberColumn):
                cells = allowed.from_numbers(allowed.clipped(as_numbers(pd.Series(cells))))
            series[column.name] = pd.Series(cells, dtype=cells.dtype)
        early = [recoding for recoding in self.recodings if not recoding.follows_rules]
        return restored(
            pd.DataFrame(series, copy=False), early, {**self.by_name, **(narrowed or {})}
        )

    def solver(self) -> Solver:
        return Solver(self.rules, self.recodings, self.by_name)

    def finished(
        self, frame: pd.DataFrame, *, prefix: str = "fake", first: int = 0
    ) -> pd.DataFrame:
        """Identifiers become placeholders. Those of one `prefix` are counted on from `first`."""
        frame = restored(
            frame, [recoding for recoding in self.recodings if recoding.follows_rules], self.by_name
        )
        series = {}
        for column in self.user_columns:
            cells = frame[column.name].values
            if isinstance(column, PlaceholderColumn):
                cells = column.decode(column.encode(frame[column.name]), prefix, first)
            series[column.name] = column.written(cells)
        for column in self.user_columns:
            form = Form.read(column.form) if column.kind.is_identifier else Form()
            if form.key in series and self.by_name[form.key].kind.is_identifier:
                rows = self._linked_rows(column, form, frame, f"{prefix}-{first}")
                keys = series[form.key]
                series[column.name] = linked_keys(keys, rows, may_be_empty=column.style.has_gaps)
        return pd.DataFrame(series, copy=False)

    def _linked_rows(
        self, column: Column, form: Form, frame: pd.DataFrame, seed: str
    ) -> np.ndarray:
        """The row of `frame` that each of its rows names in this column, or -1."""
        ordered = [name for name, kind in self.column_kinds.items() if kind.is_ordered]
        levels = levels_of(form.rise, frame[ordered])
        rows = draw_links(levels, len(frame), generator_for(0, seed, column.name))
        if not column.style.has_gaps:  # Those at the top then name themselves.
            return np.where(rows < 0, np.arange(len(frame)), rows)
        return np.where(frame[column.name].isna(), -1, rows)

    def check_serves(self, agreed: Self) -> None:
        stored = {column_key(column.name): column for column in self.user_columns}
        others = {column_key(column.name): column for column in agreed.user_columns}
        if odd := sorted((stored | others)[key].name for key in stored.keys() ^ others.keys()):
            raise FedgenError(
                f"The loaded model and this run's data differ in these columns: {', '.join(odd)}."
            )
        for key, column in stored.items():
            if not _are_alike(column.kind, others[key].kind):
                raise FedgenError(
                    f"The loaded model has {column.name!r} as {column.kind}, "
                    f"but this run's data have it as {others[key].kind}."
                )
        if agreed.target and column_key(agreed.target) != column_key(self.target or ""):
            raise FedgenError(
                f"The loaded model was trained with data.target={self.target or 'null'}, "
                f"but this run has data.target={agreed.target}."
            )


def _are_alike(first: Kind, second: Kind) -> bool:
    if not first.is_ordered and not second.is_ordered:
        return True
    both = (first, second)
    return first == second or any(k.is_empty for k in both) or all(k.is_numeric for k in both)
