"""Sampling rows, in chunks of bounded size."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from fedgen.compute import derive_seed, seeded
from fedgen.errors import FedgenError
from fedgen.files import atomic_path
from fedgen.runs.trained import Synthesizer, Where, checked_request
from fedgen.tables.models.base import BLOCK_ROWS
from fedgen.tables.models.conditions import Fixed
from fedgen.tables.sample.fill import fill_file, fill_frame
from fedgen.tables.sample.where import Demand, read_where
from fedgen.tables.sample.writers import writer_for
from fedgen.tables.schema.columns import NumberColumn
from fedgen.tables.schema.dtypes import typed

_CHUNK_CELLS = 1_000_000
# Thrown away, so that a sampler learns how likely the fixed values can be before it rejects any.
_PILOT_BLOCKS = 24
# `where` gives up once this many attempts have kept fewer than this share.
_PATIENCE = 500_000
_MIN_YIELD = 1e-4


class TableSynthesizer(Synthesizer):
    def sample(self, n: int, *, where: Where = None, seed: int | None = None) -> pd.DataFrame:
        """`where` holds columns to a value, a list or a range that includes both its ends.

        >>> model.sample(1000, where={"age": slice(40, 65), "sex": ["F", "X"], "pulse": None})
        """
        n, seed = checked_request(n, seed)
        demands = read_where(self._model.schema, where)
        return pd.concat(self._frames(n, demands, seed), ignore_index=True)

    def fill(self, frame: pd.DataFrame, *, seed: int | None = None) -> pd.DataFrame:
        """A copy in which each empty cell is drawn given all the other cells of its row."""
        return fill_frame(self._model, frame, checked_request(1, seed)[1])

    def _write_filled(self, source: Path, path: Path, seed: int | None) -> None:
        fill_file(self._model, source, path, checked_request(1, seed)[1])

    def _write_samples(self, path: Path, n: int, where: Where, seed: int | None) -> None:
        n, seed = checked_request(n, seed)
        demands, write = read_where(self._model.schema, where, as_text=True), writer_for(path, n)
        with atomic_path(path) as scratch:
            write(scratch, self._model.schema, self._frames(n, demands, seed))

    def _frames(self, n: int, demands: dict[int, Demand], seed: int) -> Iterator[pd.DataFrame]:
        schema = self._model.schema
        blocks = self._blocks({i: demand.condition for i, demand in demands.items()}, seed)
        # Placeholders of two samples do not collide, unless they have one seed.
        prefix = f"fake-{derive_seed(seed, 'placeholders') % 16**8:08x}"
        done = 0
        while done < n:
            wanted, gathered, count = min(n - done, _CHUNK_CELLS // len(schema.columns)), [], 0
            while count < wanted:
                gathered.append(next(blocks))
                count += len(gathered[-1])
            rows = torch.cat(gathered)[: n - done]
            frame = schema.decode(rows, prefix=prefix, first=done)
            for index, demand in demands.items():
                column = schema.columns[index]
                if isinstance(column, NumberColumn):
                    numbers = demand.numbers(rows[:, index].numpy())
                    frame[column.name] = typed(column, column.from_numbers(numbers))
            done += len(frame)
            yield frame

    def _blocks(self, fixed: Fixed, seed: int) -> Iterator[Tensor]:
        attempts = kept = 0
        number = -_PILOT_BLOCKS if fixed else 0
        while attempts < _PATIENCE or kept >= _MIN_YIELD * attempts:
            with seeded(seed, "sample", number), torch.inference_mode():
                block = self._model.generate(BLOCK_ROWS, fixed).cpu()
            if number >= 0:
                attempts, kept = attempts + BLOCK_ROWS, kept + len(block)
                yield block
            number += 1
        names = " and ".join(self._model.schema.columns[index].name for index in fixed)
        raise FedgenError(
            f"Only {kept} of {attempts:,} generated rows had the {names} that you asked for. "
            "The model has hardly seen such rows: fix fewer columns, or commoner values."
        )
