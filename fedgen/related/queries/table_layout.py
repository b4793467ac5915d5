"""The names of a site's tables and columns, and the keys that it finds between them. No value."""

from typing import Annotated

from fedgen.protocol.guards import NoValue
from fedgen.protocol.messages import Query, Reply
from fedgen.related.layout import Layout
from fedgen.related.people import as_people
from fedgen.related.private.rows import PersonRows
from fedgen.site.site import Site


class OwnLayout(Reply):
    layout: Annotated[Layout, NoValue("names of tables and keys")]


class TableLayout(Query[OwnLayout]):
    def ledger_entry(self) -> str:
        return "columns-layout"

    def answer(self, site: Site) -> OwnLayout:
        rows = site.rows.train
        return OwnLayout(layout=(rows if isinstance(rows, PersonRows) else as_people(rows)).layout)


QUERY = TableLayout
