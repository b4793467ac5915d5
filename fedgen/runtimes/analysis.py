"""Starts an analysis on the runtime that the settings choose."""

import tempfile
from collections.abc import Sequence

import pandas as pd

from fedgen.analysis.stored import basis_in_words, from_json
from fedgen.config.compose import compose
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.runs.folder import RunFolder
from fedgen.runtimes.launch import checked, execute
from fedgen.warning_groups import grouped_warnings


def start_analysis(text: str, overrides: Sequence[str]) -> pd.DataFrame:
    with tempfile.TemporaryDirectory(prefix="fedgen-") as scratch:
        settings = compose(["runtime=local", f"output_dir={scratch}", *overrides])
        if settings.data.modality == "images":
            raise FedgenError("An analysis needs tables, as in data=table data.path=FOLDER.")
        is_split = any(key.split(".")[0] == "partition" for key in settings.explicit)
        if settings.partition.name != "files" and not is_split:
            settings = settings.changed("partition", name="centralized", num_clients=1)
        settings = settings.changed("data", holdout=0.0)
        settings = settings.model_copy(update={"analysis": text, "downstream": None, "brought": {}})
        folder = RunFolder(settings.output_dir)
        with grouped_warnings():
            folder.start(checked(settings), requested=settings)
            execute(folder)
        table = from_json(folder.metrics()["analysis"])
    log.info("%s", basis_in_words(table))
    return table
