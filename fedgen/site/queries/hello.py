"""Who a node is. Flower's node ids are random, so they cannot put the sites in order."""

from pydantic import NonNegativeInt

from fedgen.data.rows import size_of
from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site


class Greeting(Reply):
    # None from a spare node.
    index: NonNegativeInt | None = None
    name: str = ""
    rows: NonNegativeInt = 0
    holdout_rows: NonNegativeInt = 0


class Hello(Query[Greeting]):
    purpose = "joining"

    def ledger_entry(self) -> str:
        return "hello"

    def answer(self, site: Site) -> Greeting:
        rows = site.policy.row_count(size_of(site.rows.train))
        # A private site gives no scores, so it does not tell of its holdout.
        holdout_rows = 0 if site.policy.is_private else len(site.rows.holdout)
        return Greeting(index=site.index, name=site.name, rows=rows, holdout_rows=holdout_rows)


QUERY = Hello
