"""Under secure aggregation: the rows with each value, by a fingerprint that hides the value."""

from pydantic import Field

from fedgen.protocol.messages import Reply
from fedgen.site.site import Site
from fedgen.tables.agree.exact.fingerprints import (
    BLOCK_BYTES,
    Entry,
    empty_table,
    filled_table,
    fingerprint,
    padded_text,
)
from fedgen.tables.queries.value_census import PooledQuery
from fedgen.tensors import Tensors, count_tensors

MAX_CAPACITY = 5_000_000


class Fingerprints(Reply):
    table: Tensors


class ValueFingerprints(PooledQuery[Fingerprints]):
    # The candidate values of all sites together.
    capacity: int = Field(ge=0, le=MAX_CAPACITY)

    def zero(self) -> Fingerprints:
        return Fingerprints(table=count_tensors({"": empty_table(self.capacity)}))

    def answer(self, site: Site) -> Fingerprints:
        entries = {
            key: Entry(rows, len(text) // BLOCK_BYTES)
            for key, (text, rows) in by_fingerprint(self, site).items()
        }
        return Fingerprints(table=count_tensors({"": filled_table(entries, self.capacity)}))


def by_fingerprint(query: PooledQuery, site: Site) -> dict[int, tuple[bytes, int]]:
    """Each candidate value's text, and its rows at this site."""
    texts = (
        (padded_text((name, value)), rows)
        for name, column in query.columns(site).items()
        for value, rows in query.candidates(name, column).items()
    )
    return {fingerprint(text, site.policy.shared_secret): (text, rows) for text, rows in texts}


QUERY = ValueFingerprints
