"""`fedgen.fit`."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedgen.api.runs import load, run
from fedgen.errors import FedgenError

if TYPE_CHECKING:
    import pandas as pd

# With no folder to keep them in, scores and a classifier would be thrown away.
_MODEL_ONLY = ("data.holdout=0", "evaluation.generator=false", "downstream=none")


def fit(
    sites: "Sequence[pd.DataFrame | str | os.PathLike[str]]", *overrides: str, seed: int = 0
) -> Any:
    """Train one synthesizer on several tables, one DataFrame or path a site, and return it.

    >>> fedgen.fit([north, south], "generator=tvae", seed=0).sample(1000)

    Nothing stays on disk, unless `output_dir=` asks for a run folder with scores and a report.
    """
    import pandas as pd

    tables = [sites] if isinstance(sites, pd.DataFrame | str | os.PathLike) else sites
    keys = _check(tables, overrides)
    with tempfile.TemporaryDirectory(prefix="fedgen-") as scratch:
        folder = Path(scratch, "sites")
        folder.mkdir()
        labels = dict(
            _place(table, folder / f"site {number:0{len(str(len(tables)))}}")
            for number, table in enumerate(tables, start=1)
        )
        settings = ["data=table", f"data.path={folder}", "partition=files", f"seed={seed}"]
        if "output_dir" not in keys:
            settings += [f"output_dir={Path(scratch, 'run')}", *_MODEL_ONLY]
        try:
            return load(run(*settings, *overrides).path)
        except FedgenError as error:
            message = str(error).replace(f"{folder}{os.sep}", "")
            for name, label in labels.items():
                message = message.replace(name, label)
            raise FedgenError(message) from None


def _check(tables: object, overrides: Sequence[object]) -> set[str]:
    if not isinstance(tables, Sequence) or not tables:
        raise FedgenError("fit takes a list with one DataFrame or path a site.")
    if not all(isinstance(override, str) for override in overrides):
        raise FedgenError("Put all sites in one list, as in fit([north, south], 'generator=tvae').")
    keys = {str(override).partition("=")[0] for override in overrides}
    for key in sorted(keys):
        if key in ("data", "data.path") or key.split(".")[0] == "partition":
            raise FedgenError(f"fit takes its sites from the list, so {key} cannot be set.")
    if "generator=none" in overrides:
        raise FedgenError("fit returns a generator. For generator=none use fedgen.run.")
    return keys


def _place(table: Any, stem: Path) -> tuple[str, str]:
    """Put one site where the run finds it. Returns its name there, and the user's name for it."""
    import pandas as pd

    from fedgen.tables.read.files import listed_suffix, table_files
    from fedgen.tables.read.frame_file import write_frame

    if isinstance(table, pd.DataFrame):
        path = stem.with_suffix(".parquet")
        write_frame(table, path, stem.name)
        return path.name, stem.name
    if not isinstance(table, str | os.PathLike):
        raise FedgenError(f"{stem.name} is a {type(table).__name__}, not a DataFrame or a path.")
    source = Path(table).expanduser().absolute()
    if not source.exists():
        raise FedgenError(f"There is no file {source}.")
    # Copies, because an ordinary Windows account may not make links.
    if source.is_dir():
        stem.mkdir()
        for file in table_files(source):
            shutil.copyfile(file, stem / file.name)
        return stem.name, os.fspath(table)
    return shutil.copyfile(source, stem.with_suffix(listed_suffix(source))).name, os.fspath(table)
