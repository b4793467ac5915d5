"""The CSV files of a report."""

import re
from pathlib import Path

import pandas as pd

from fedgen.files import write_atomically

_FORMULA = re.compile(r"^(?=[=+@\t\r]|-(?![0-9.]+$))")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    # A cell may hold a user's name for something, which a spreadsheet must not take for a formula.
    safe = table.astype(object).map(lambda c: _FORMULA.sub("'", c) if isinstance(c, str) else c)
    write_atomically(path, safe.to_csv(index=False))
