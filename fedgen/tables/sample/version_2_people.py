"""Samples a private model of people from a file of version 2, which has one network for all."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedgen.compute import derive_seed, seeded
from fedgen.errors import FedgenError
from fedgen.runs.trained import Synthesizer, Where, checked_request
from fedgen.tables.models.base import BLOCK_ROWS
from fedgen.tables.models.sequential import SequentialGenerator
from fedgen.tables.read import column_key, read_table
from fedgen.tables.sample.synthesizer import TableSynthesizer
from fedgen.tables.sample.where import read_where
from fedgen.tables.sample.writers import check_writable, write_rows
from fedgen.tables.schema import TableSchema

ROW_COUNT = "[number of rows]"


class Version2People(Synthesizer):
    rules: tuple[str, ...] = ()

    def sample(self, n: int, *, where: Where = None, seed: int | None = None) -> pd.DataFrame:
        """The rows of `n` people. `where` takes the columns that are fixed within a person."""
        return pd.concat(self._frames(n, where, seed), ignore_index=True)

    def _write_samples(self, path: Path, n: int, where: Where, seed: int | None) -> None:
        schema = self._model.schema
        check_writable(path, n)
        frames = list(self._frames(n, where, seed, as_text=True))
        columns = tuple(schema.by_name[name] for name in schema.person.header)
        write_rows(path, TableSchema(columns=columns), frames, sum(map(len, frames)))

    def _frames(
        self, n: int, where: Where, seed: int | None, *, as_text: bool = False
    ) -> Iterator[pd.DataFrame]:
        (n, seed), schema = checked_request(n, seed), self._model.schema
        person = schema.person
        for name in where or ():
            if column_key(name) not in map(column_key, person.fixed):
                raise FedgenError(
                    f"`where` cannot take {name!r}. It takes the columns that are fixed within a "
                    f"person: {', '.join(person.fixed) or 'there are none'}."
                )
        demands, shared = read_where(schema, where, as_text=as_text), [person.key, *person.fixed]
        prefix, done = f"fake-{derive_seed(seed, 'keys') % 16**8:08x}", 0
        for people in TableSynthesizer(self._spec, self._model)._frames(n, demands, seed):
            people[person.key] = [f"{prefix}-{done + row + 1}" for row in range(len(people))]
            sizes = people[ROW_COUNT].fillna(1).to_numpy(np.int64)
            owners = np.repeat(np.arange(len(people)), sizes)
            encoded = schema.encode(read_table(people, kinds=schema.column_kinds)).features
            with seeded(seed, "rows", done), torch.inference_mode():
                given = encoded[owners, : 1 + len(shared)].split(BLOCK_ROWS)
                drawn = torch.cat([_completed(self._model, block) for block in given])
            if person.order:
                moments = drawn[:, list(schema.by_name).index(person.order)].numpy()
                drawn = drawn[np.lexsort((moments, owners))]
            rows = schema.decode(drawn, prefix=f"{prefix}-{done}")
            rows[shared] = people[shared].take(owners).reset_index(drop=True)
            yield rows[list(person.header)]
            done += len(people)


def _completed(model: SequentialGenerator, given: Tensor) -> Tensor:
    """Encoded rows that begin with these cells."""
    state, cells = model.start(len(given)), list(given.T)
    for position in range(len(model.columns)):
        if position:
            state = model.advance(position - 1, state, cells[position - 1])
        if position == len(cells):
            prediction = model.predict(position, state)
            codes = prediction.draw(torch.rand(len(given))).long()
            cells.append(prediction.shown(prediction.place(codes)))
    return torch.stack(cells, dim=1)
