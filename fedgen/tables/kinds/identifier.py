"""Identifiers, names and free text. No value of theirs leaves a site."""

import numpy as np

from fedgen.tables.kinds.base import Kind, RawColumn
from fedgen.tables.kinds.category import separator_in
from fedgen.text.cells import as_text, text_cells
from fedgen.text.identifiers import text_is_identifier
from fedgen.text.tags import tags_in


class Identifier(Kind):
    plural = "text that differs from row to row"
    rank = 80
    is_identifier = True

    def recognises(self, column: RawColumn) -> bool:
        """Sets differ from row to row like identifiers, so they are judged by their tags."""
        if not (separator := separator_in(column)):
            return text_is_identifier(column.name, as_text(column.cells))
        tags = [tag for text in column.texts for tag in tags_in(text, separator)]
        return text_is_identifier(column.name, text_cells(np.arange(len(tags)), tags))


ID = Identifier("id")
