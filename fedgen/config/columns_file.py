"""The YAML file that `data.columns` may name."""

from pathlib import Path
from typing import Any

import yaml

from fedgen.errors import FedgenError


def read_columns_file(path: Path) -> dict[str, Any]:
    try:
        # BaseLoader keeps `00501`, `no` and `2020` as the text that was typed.
        columns = yaml.load(path.expanduser().read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError) as error:
        raise FedgenError(f"Cannot read data.columns={path}: {error}") from None
    if not isinstance(columns, dict | None):
        raise FedgenError(f"{path} must map each column to its entry, as in `zip: {{kind: id}}`.")
    return columns or {}
