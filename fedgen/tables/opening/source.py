"""The base of a plug-in that gives a table."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

from fedgen.config.settings import DataSettings
from fedgen.data.hugging_face import plain_data
from fedgen.data.source import Source
from fedgen.tables.person.finding import with_people
from fedgen.tables.read import Table, read_table
from fedgen.tables.read.dictionary import Dictionary


class TableSource(Source):
    """Its methods return a DataFrame, or the path of a file."""

    modality = "tables"

    @abstractmethod
    def train(self) -> Any: ...

    def test(self) -> Any:
        return None

    def load_train(self) -> Table:
        return with_people(self._read(self.train()), self.data, Dictionary())

    def load_test(self) -> Table | None:
        given = self.test()
        return None if given is None else self._read(given)

    def _read(self, given: Any) -> Table:
        table = read_table(plain_data(given), self.data.columns, label=f"data={self.data.name}")
        return with_target(table, self.data)


def with_target(table: Table, data: DataSettings) -> Table:
    return table if data.target is None else replace(table, target=table.column(data.target))
