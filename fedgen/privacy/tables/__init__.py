"""A table's schema from noisy counts. Only the header and the file's spelling are public."""

from fedgen.privacy.tables.agreement import agree
from fedgen.privacy.tables.answers import answer
from fedgen.privacy.tables.cells import encode

__all__ = ["agree", "answer", "encode"]
