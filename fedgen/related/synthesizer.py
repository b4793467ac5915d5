"""Sampling whole people."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import torch

from fedgen.compute import derive_seed, seeded
from fedgen.config.database_files import is_database
from fedgen.related.definitions import sample_definitions
from fedgen.related.folder import write_folder
from fedgen.related.layout import ROWS
from fedgen.related.output import (
    lookup_tables,
    new_entries,
    one_row_a_code,
    user_schema,
    user_tables,
)
from fedgen.related.sampling import draw_descendants
from fedgen.related.where import WantedPeople
from fedgen.runs.trained import Synthesizer, Where, checked_request
from fedgen.tables.sample.synthesizer import TableSynthesizer
from fedgen.tables.sample.writers import check_writable, write_rows

Tables = dict[str, pd.DataFrame]
# About how many rows, of all tables together, are drawn at a time.
_CHUNK_ROWS = 300_000
# The people who are drawn at a time, at least, where `where` rejects some.
_FEWEST_TRIED = 1_000


class PeopleSynthesizer(Synthesizer):
    @property
    def rules(self) -> tuple[str, ...]:
        """Those that every sample keeps. For related tables, each begins with its table."""
        schema = self._model.schema
        return tuple(
            rule if schema.layout.is_one_table else f"{name}: {rule}"
            for name, table in schema.tables.items()
            for rule in table.rules.texts
        )

    def sample(
        self, n: int, *, where: Where = None, seed: int | None = None
    ) -> pd.DataFrame | Tables:
        """The rows of `n` people: one table, or a dict of related ones.

        In `where`, a column of a child table means people who have such a row.
        """
        tables = self._tables(n, where, seed)
        return tables[ROWS] if self._model.schema.layout.is_one_table else tables

    def _write_samples(self, path: Path, n: int, where: Where, seed: int | None) -> None:
        schema = self._model.schema
        if schema.layout.is_one_table:
            check_writable(path, n)
            rows = self._tables(n, where, seed, as_text=True)[ROWS]
            write_rows(path, user_schema(schema, ROWS), [rows], len(rows))
            return
        n, seed = checked_request(n, seed)
        chunks = new_entries(schema.layout, self._chunks(n, where, seed, as_text=True))
        if is_database(path):
            from fedgen.databases.writing import write_database

            write_database(path, sample_definitions(schema), chunks)
        else:
            write_folder(path, schema, chunks)

    def _tables(self, n: int, where: Where, seed: int | None, *, as_text: bool = False) -> Tables:
        n, seed = checked_request(n, seed)
        layout, chunks = self._model.schema.layout, list(self._chunks(n, where, seed, as_text))
        tables = {
            name: pd.concat([chunk[name] for chunk in chunks], ignore_index=True)
            for name in chunks[0]
        }
        lookups = lookup_tables(layout)
        return tables | {name: one_row_a_code(layout, name, tables[name]) for name in lookups}

    def _chunks(self, n: int, where: Where, seed: int, as_text: bool) -> Iterator[Tables]:
        schema, wanted = self._model.schema, WantedPeople(self._model.schema, where, as_text)
        layout, top = schema.layout, schema.tables[schema.layout.top]
        rows = sum(table.row_count for table in schema.tables.values())
        size = max(1, int(_CHUNK_ROWS * top.row_count / rows))
        if wanted.rejects_some:
            size = min(size, max(n, _FEWEST_TRIED))
        frames = TableSynthesizer(self._spec, self._model.network(layout.top))._frames(
            sys.maxsize if wanted.rejects_some else n, wanted.on_top, seed
        )
        blocks = (
            people[start : start + size].reset_index(drop=True)
            for people in frames
            for start in range(0, len(people), size)
        )
        prefix, firsts = str(derive_seed(seed, "keys")), dict.fromkeys(layout.tree, 0)
        done = tried = 0
        for number, people in enumerate(blocks):
            with seeded(seed, "descendants", number), torch.inference_mode():
                drawn = draw_descendants(self._model, people, prefix, firsts)
            kept = wanted.among(drawn, n - done)
            done, tried = done + len(kept[layout.top].frame), tried + len(people)
            if len(kept[layout.top].frame):
                yield user_tables(schema, kept, prefix, firsts)
            if done == n:
                return
            wanted.check_yield(done, tried)
            firsts = {name: firsts[name] + len(drawn[name].frame) for name in firsts}
