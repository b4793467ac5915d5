"""Reads a site's data before it joins, so that its operator is the one who sees a mistake."""

from pathlib import Path

from fedgen.config.database_files import is_database
from fedgen.config.settings import DataSettings, ModalityName
from fedgen.config.urls import shown, url_of
from fedgen.data.identity import first_rows, identity_of, people_of
from fedgen.data.source import SiteStatement, source_of
from fedgen.data.split import MIN_ROWS_FOR_HOLDOUT
from fedgen.databases.reading import data_choice
from fedgen.errors import FedgenError
from fedgen.images.read.layout import sub_folders
from fedgen.progress import log
from fedgen.tables.read.reading import holds_related_tables

_UNITS = {"images": "images", "tables": "rows", "related": "people"}


def check_data(path: Path, state: Path, statement: SiteStatement | None = None) -> str:
    """Returns the `data=` choice that reads `path`."""
    if not path.exists() and url_of(path) is None:
        raise FedgenError(f"--data: there is no file or folder {path}.")
    name = "image_folder" if path.is_dir() and sub_folders(path) else "table"
    if path.suffix.lower() == ".npz":
        name = "arrays"
    modality: ModalityName = "tables" if name == "table" else "images"
    try:
        if is_database(path):
            name = data_choice(path)
        elif name == "table" and path.is_dir() and holds_related_tables(path):
            name = "tables"
        if name == "tables":
            modality = "related"
        data = DataSettings(name=name, modality=modality, path=path, root=state)
        rows = source_of(data, statement).load_train()
    except FedgenError as error:
        # Those settings come with each run, so refusing to join would rule out the cure.
        if "data.columns" not in str(error) and "data.keys" not in str(error):
            raise
        log.warning("%s", error)
        log.warning("Runs fail here until the file is changed or the coordinator sets that.")
        return name
    log.info("Read %d %s from %s.", len(rows), _UNITS[modality], shown(path))
    if modality != "images":
        log.info("%s", identity_of(rows).in_words())
    if len(first_rows(people_of(rows))) < MIN_ROWS_FOR_HOLDOUT:
        log.warning("With fewer than %d, this site gets no scores.", MIN_ROWS_FOR_HOLDOUT)
    return name
