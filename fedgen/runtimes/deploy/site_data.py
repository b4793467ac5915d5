"""Reads a site's data before it joins, so that its operator is the one who sees a mistake."""

from pathlib import Path

from fedgen.config.settings import DataSettings, Modality
from fedgen.data.source import source_of
from fedgen.data.split import MIN_ROWS_FOR_HOLDOUT
from fedgen.errors import FedgenError
from fedgen.images.read.layout import sub_folders
from fedgen.progress import log


def check_data(path: Path, state: Path) -> str:
    """Returns the `data=` choice that reads `path`."""
    if not path.exists():
        raise FedgenError(f"--data: there is no file or folder {path}.")
    name = "image_folder" if path.is_dir() and sub_folders(path) else "table"
    if path.suffix.lower() == ".npz":
        name = "arrays"
    has_images = name != "table"
    modality: Modality = "images" if has_images else "tables"
    data = DataSettings(name=name, modality=modality, path=path, root=state)
    try:
        count = len(source_of(data).load_train())
    except FedgenError as error:
        # That setting comes with each run, so refusing to join would rule out the cure.
        if "data.columns" not in str(error):
            raise
        log.warning("%s", error)
        log.warning("Runs fail here until the file is changed or the coordinator sets that.")
        return name
    log.info("Read %d %s from %s.", count, "images" if has_images else "rows", path)
    if count < MIN_ROWS_FOR_HOLDOUT:
        log.warning("With fewer than %d, this site gets no scores.", MIN_ROWS_FOR_HOLDOUT)
    return name
