"""Users' own tables: a file, or a folder of files."""

from dataclasses import replace
from pathlib import Path

from fedgen.config.settings import DataSettings
from fedgen.data.tables import Table, read_table, table_files
from fedgen.data.tables.table import stack
from fedgen.errors import FedgenError


def load_train(data: DataSettings) -> Table:
    if not (path := _path(data)).is_dir():
        return with_target(read_table(path, data.columns), data)
    tables = [read_table(site, data.columns) for site in site_paths(data)]
    return with_target(stack(tables, str(path)), data)


def load_test(data: DataSettings) -> Table | None:
    if data.test_path is None:
        return None
    return with_target(read_table(data.test_path, data.columns), data)


def site_paths(data: DataSettings) -> list[Path]:
    if not (path := _path(data)).is_dir():
        raise FedgenError(
            f"partition=files needs a folder with one file a site, and {path} is not a folder."
        )
    test = data.test_path and data.test_path.resolve()
    if sites := [site for site in table_files(path, folders=True) if site.resolve() != test]:
        return sites
    raise FedgenError(f"{path} holds only data.test_path, and nothing to train on.")


def with_target(table: Table, data: DataSettings) -> Table:
    return table if data.target is None else replace(table, target=table.column(data.target))


def _path(data: DataSettings) -> Path:
    if data.path is None:
        raise FedgenError("data=table needs data.path=FILE_OR_FOLDER.")
    return data.path
