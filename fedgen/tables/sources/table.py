"""Users' own tables: a file, or a folder of files."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from fedgen.config.settings import DataSettings
from fedgen.data.source import Source
from fedgen.errors import FedgenError
from fedgen.tables.read import Table, read_table, table_files
from fedgen.tables.read.line_by_line import read_site_table
from fedgen.tables.read.table import stack


class OwnTable(Source):
    def load_train(self, *, is_lenient: bool = False) -> Table:
        read = partial(read_table, columns=self.data.columns, is_lenient=is_lenient)
        if not (path := _path(self.data)).is_dir():
            return with_target(read(path), self.data)
        return with_target(stack(list(map(read, self.site_paths())), str(path)), self.data)

    def load_leniently(self) -> Table:
        return self.load_train(is_lenient=True)

    def load_each_row(self) -> Table:
        return with_target(read_site_table(_path(self.data), self.data.columns), self.data)

    def load_test(self) -> Table | None:
        if self.data.test_path is None:
            return None
        return with_target(read_table(self.data.test_path, self.data.columns), self.data)

    def site_paths(self) -> list[Path]:
        if not (path := _path(self.data)).is_dir():
            raise FedgenError(
                f"partition=files needs a folder with one file a site, and {path} is not a folder."
            )
        test = self.data.test_path and self.data.test_path.resolve()
        if sites := [site for site in table_files(path, folders=True) if site.resolve() != test]:
            return sites
        raise FedgenError(f"{path} holds only data.test_path, and nothing to train on.")


def with_target(table: Table, data: DataSettings) -> Table:
    return table if data.target is None else replace(table, target=table.column(data.target))


def _path(data: DataSettings) -> Path:
    if data.path is None:
        raise FedgenError("data=table needs data.path=FILE_OR_FOLDER.")
    return data.path


SOURCE = OwnTable
