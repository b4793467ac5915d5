"""A column's type in each database, and samples' cells as values of that type."""

from collections.abc import Callable
from datetime import time
from decimal import Decimal
from typing import Any

import pandas as pd
import sqlalchemy as sa

from fedgen.databases.definition import Field, TypeName
from fedgen.text.cells import YES_TEXTS, spelled

_BY_KIND: dict[str, TypeName] = {
    "i": "bigint",
    "u": "bigint",
    "f": "double",
    "b": "boolean",
    "M": "timestamp",
    "m": "interval",
}
_BY_CONTENT: dict[str, TypeName] = {"date": "date", "time": "time", "decimal": "numeric"}


def field_for(cells: pd.Series) -> Field:
    """For a column that no database has declared."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.cat.categories.to_series()
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        return Field(type="timestamptz")
    by_content = _BY_CONTENT.get(pd.api.types.infer_dtype(cells), "text")
    return Field(type=_BY_KIND.get(cells.dtype.kind, by_content))


def sql_type(field: Field, dialect: str) -> sa.types.TypeEngine[Any]:
    is_sqlite = dialect == "sqlite"
    # Without a precision, DuckDB would keep three decimals.
    is_float = dialect == "duckdb" and field.length is None
    types: dict[TypeName, sa.types.TypeEngine[Any]] = {
        "smallint": sa.SMALLINT(),
        "integer": sa.INTEGER(),
        "bigint": sa.BIGINT(),
        "numeric": sa.DOUBLE_PRECISION() if is_float else sa.NUMERIC(field.length, field.scale),
        "real": sa.REAL(),
        "double": sa.REAL() if is_sqlite else sa.DOUBLE_PRECISION(),
        "boolean": sa.BOOLEAN(),
        "char": sa.CHAR(field.length),
        "varchar": sa.VARCHAR(field.length),
        "text": sa.TEXT(),
        "uuid": sa.TEXT() if is_sqlite else sa.UUID(),
        "date": sa.DATE(),
        "time": sa.TIME(),
        "timestamp": sa.TIMESTAMP(),
        "timestamptz": sa.TIMESTAMP(timezone=True),
        "interval": sa.TEXT() if is_sqlite else sa.Interval(),
    }
    return types[field.type]


def stored_values(cells: pd.Series, field: Field, dialect: str) -> list[Any]:
    """Raises ValueError or TypeError for a cell that the type cannot hold."""
    convert = _converter(field)
    is_text = dialect == "sqlite" and not field.is_number and field.type != "boolean"
    codes, distinct = pd.factorize(cells)
    values = []
    for cell in distinct.tolist():
        try:
            values.append(str(convert(cell)) if is_text else convert(cell))
        except ValueError:
            if dialect != "sqlite":  # There, as in the site's, any column holds any value.
                raise
            values.append(str(cell))
    return [None if code < 0 else values[code] for code in codes.tolist()]


def _converter(field: Field) -> Callable[[Any], Any]:
    if field.is_whole:
        return _whole
    if field.is_number:
        return float
    converters: dict[str, Callable[[Any], Any]] = {
        "boolean": lambda cell: str(cell).lower() in (*YES_TEXTS, "1.0"),
        "date": lambda cell: pd.Timestamp(cell).date(),
        "time": lambda cell: cell if isinstance(cell, time) else pd.Timestamp(str(cell)).time(),
        "timestamp": lambda cell: pd.Timestamp(cell).to_pydatetime(warn=False),
        "timestamptz": lambda cell: pd.Timestamp(cell).to_pydatetime(warn=False),
        "interval": lambda cell: pd.Timedelta(cell).to_pytimedelta(),
    }
    return converters.get(field.type, spelled)


def _whole(cell: Any) -> int:
    if isinstance(cell, str) and cell.removeprefix("-").isdecimal():
        return int(cell)
    if not isinstance(cell, int | Decimal) and not float(cell).is_integer():
        raise ValueError("not a whole number")
    return int(float(cell) if isinstance(cell, str) else cell)
