"""The one layout that all sites use, from those that each found in its own tables."""

from collections.abc import Iterator, Mapping

from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.protocol.federation import Federation
from fedgen.related.layout import PEOPLE, ROWS, Layout, listed_key
from fedgen.related.queries.link_counts import LinkCounts, LinkTally, orphans_in_words
from fedgen.related.queries.table_layout import TableLayout
from fedgen.tables.agree.agreement import common_names
from fedgen.tables.read import column_key
from fedgen.tables.read.mismatches import listed

# A column is fixed if it changes for at most this share of the people with several rows.
TYPING_ERRORS = 0.005
# A rare event changes for few people too, but hardly anybody keeps it through all their rows.
_STEADY_PER_CHANGE = 5


def largest_sites_layout(federation: Federation) -> Layout:
    """In a few rows, any column may look like a key."""
    replies = federation.each(TableLayout(), everyone=True)
    _check_same_tables({client.name: reply.layout for client, reply in replies.items()})
    return replies[max(replies, key=lambda client: client.rows)].layout


def agree_layout(federation: Federation) -> Layout:
    layout = largest_sites_layout(federation)
    query = LinkCounts(layout=layout)
    counts = federation.total(query, query.zero(), everyone=True).sum
    _report_strays(layout, counts)
    if layout.is_one_table:
        return with_fixed_columns(federation, layout, _fixed(federation, counts))
    return _as_at_all_sites(layout, counts)


def _as_at_all_sites(layout: Layout, counts: LinkTally) -> Layout:
    """A link is optional if any site has it so, and columns are unique only if all have."""
    optional = tuple(name for name in layout.tree[1:] if counts.rows[name][2])
    unique = []
    for key in layout.unique:
        repeats, miscounted = counts.repeats[str(key)].tolist()
        if not repeats:
            unique.append(key.model_copy(update={"is_counter": key.is_counter and not miscounted}))
    incomplete = tuple(link for link, rows in counts.unlisted.items() if rows.any())
    return layout.changed(optional=optional, unique=tuple(unique), incomplete=incomplete)


def in_words(layout: Layout) -> Iterator[str]:
    if layout.is_one_table:
        fixed = ", ".join(layout.data_columns(PEOPLE)) or "none"
        yield f"Columns that never change within a person: {fixed}."
        yield f"A person's rows follow {layout.order.get(ROWS, 'the order of the file')}."
        return
    yield f"The top table is {layout.top}."
    for link in layout.links:
        order = layout.order.get(link.table, "the order of the file")
        key = listed_key(link.columns)
        yield f"Rows of {link.table} belong to {link.parent} by {key}, and follow {order}."
        if link.table in layout.optional:
            yield f"Some rows of {link.table} have no row of {link.parent}."
    for name in layout.vocabularies:
        links = sum(link.parent == name for link in (*layout.lookups, *layout.vocabulary_links))
        yield f"{name} is a vocabulary for {links} columns."
    for link in (link for link in layout.lookups if link.parent not in layout.vocabularies):
        yield f"{link.parent} is a lookup for {link.table}.{listed_key(link.columns)}."
    for link in layout.side:
        yield f"{link.table}.{listed_key(link.columns)} names a row of {link.parent}."
    for unique in (unique for unique in layout.unique if len(unique.columns) > 1):
        yield f"{unique} is unique."


def _check_same_tables(layouts: Mapping[str, Layout]) -> None:
    for table in sorted({name for layout in layouts.values() for name in layout.headers}):
        if lacking := [site for site, layout in layouts.items() if table not in layout.headers]:
            raise FedgenError(
                f"The table {table} is missing at {listed(lacking)}. Add it there under that "
                "name, or take it out at the other sites."
            )
        try:
            common_names({site: layout.headers[table] for site, layout in layouts.items()})
        except FedgenError as error:
            raise error if table == ROWS else FedgenError(f"In {table}: {error}") from None


def _report_strays(layout: Layout, counts: LinkTally) -> None:
    for link in layout.links:
        used, dangling, _, left_out = counts.rows[link.table].tolist()
        of_all, fault = f"of the {used + left_out:,}", orphans_in_words(layout, link)
        if dangling:
            kept = "They are kept, and the key that does not fit counts as empty."
            log.warning("%s %s %s. %s", f"{dangling:,}", of_all, fault, kept)
        if left_out and not layout.is_one_table:
            fault = f"rows of {link.table} have no row of {link.parent} to lie beside"
        if left_out:
            log.warning("%s %s %s. They are left out.", f"{left_out:,}", of_all, fault)
    for link in layout.lookups:
        if unlisted := int(counts.unlisted[str(link)]):
            log.warning(
                "%s rows of %s have a %s that is not in %s. They are kept, with empty cells for "
                "that table's other columns.",
                *(f"{unlisted:,}", link.table, link.column, link.parent),
            )


def _fixed(federation: Federation, counts: LinkTally) -> list[str]:
    """With few people to go by, no column is called fixed."""
    data, changes = federation.settings.data, {k: v.tolist() for k, v in counts.changes.items()}
    fixed = [
        name
        for name, (people, changed, steady) in changes.items()
        if people >= federation.min_count
        and changed <= min(TYPING_ERRORS * people, steady / _STEADY_PER_CHANGE)
        and column_key(name) != column_key(data.order)
    ]
    for name in (name for name in fixed if changes[name][1]):
        log.warning(
            "%r changes for only %s people, so it counts as fixed, as in their first row.",
            *(name, f"{changes[name][1]:,}"),
        )
    return fixed


def with_fixed_columns(federation: Federation, layout: Layout, fixed: list[str]) -> Layout:
    """They move to the people's table."""
    if len(fixed) == len(layout.data_columns(ROWS)):
        raise FedgenError(
            f"Rows with one {federation.settings.data.person} are all alike. Remove the "
            "duplicates, and data.person."
        )
    key = layout.links[0].column
    headers = {
        PEOPLE: (key, *fixed),
        ROWS: tuple(n for n in layout.headers[ROWS] if n not in fixed),
    }
    return layout.changed(headers=headers, whole_header=layout.headers[ROWS])
