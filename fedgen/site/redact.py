"""Describes an exception in words taken from fedgen's source code alone.

An exception's own text may quote a cell or a file name. Its type, its place and the wording
around the values cannot, and they tell the coordinator what went wrong.
"""

import ast
import errno
import traceback
from pathlib import Path

from fedgen.errors import FedgenError

_PACKAGE = Path(__file__).parents[1]


def describe_without_values(error: Exception) -> str:
    """Such as `FedgenError at data/sites.py:12: "There is no file <path>."`."""
    summary = type(error).__name__
    if isinstance(error, OSError) and (code := errno.errorcode.get(error.errno or 0)):
        summary += f" ({code})"
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if Path(frame.filename).is_relative_to(_PACKAGE)]
    if not ours:
        return f"{summary}."
    file, line = Path(ours[-1].filename), ours[-1].lineno or 0
    summary += f" at {file.relative_to(_PACKAGE).as_posix()}:{line}"
    wording = _wording(file, line) if isinstance(error, FedgenError) else None
    return f'{summary}: "{wording}"' if wording else f"{summary}."


def _wording(file: Path, line: int) -> str | None:
    """The message of the `raise` on that line, with `<expression>` for each value."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Raise) and node.lineno == line:
            match node.exc:
                case ast.Call(args=[ast.Constant(value=str(text)), *_]):
                    return text
                case ast.Call(args=[ast.JoinedStr(values=pieces), *_]):
                    return "".join(map(_piece, pieces))
    return None


def _piece(piece: ast.expr) -> str:
    match piece:
        case ast.Constant(value=text):
            return str(text)
        case ast.FormattedValue(value=ast.Name() | ast.Attribute() as value):
            return f"<{ast.unparse(value)}>"
    return "<...>"
