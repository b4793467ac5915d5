"""How tables hang together. Sites find it in their files, and model files store it."""

from typing import Literal, Self

from fedgen.config.settings import Section
from fedgen.databases.definition import Definition
from fedgen.tables.keys.forms import Form
from fedgen.tables.keys.links import Rise
from fedgen.tables.kinds import INTEGER, NUMBER, Kind

# One table with `data.person` is treated as two: the people with their fixed cells, and their rows.
PEOPLE, ROWS = "", "rows"
# A parent with more rows in one table is refused, since sampling makes them one after another.
MAX_CHILDREN = 50_000
# The column that tells how many of its nearest ancestors a row lacks, where some rows lack any.
LACKING = "[ancestors lacking]"


class Link(Section):
    """A foreign key."""

    table: str
    column: str
    parent: str
    parent_column: str
    # Of a key of several columns, those before the last, each with the parent's.
    leading: tuple[tuple[str, str], ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (*(column for column, _ in self.leading), self.column)

    @property
    def parent_columns(self) -> tuple[str, ...]:
        return (*(column for _, column in self.leading), self.parent_column)

    @property
    def plain(self) -> "Link":
        """Without what a subclass adds."""
        return Link(**{name: getattr(self, name) for name in Link.model_fields})

    def __str__(self) -> str:
        child, parent = listed_key(self.columns), listed_key(self.parent_columns)
        return f"{self.table}.{child}: {self.parent}.{parent}"


class Lookup(Link):
    # Set where the entries are people or single rows' details, whose keys are withheld.
    rows_an_entry: int | None = None
    # For a lookup of a lookup, the real links that lead to it. This one then starts at a column
    # that `table` has from the first lookup.
    path: tuple[Link, ...] = ()


class SideLink(Link):
    """A link that is not to the row's parent. A model learns only whether it is filled."""

    # The table whose row both ends lie under, if there is one.
    scope: str | None = None
    # Within one table and a scope: whether it names the next row, and not the one before.
    is_forward: bool = False
    # And whether every row that has such a neighbour names it.
    is_chain: bool = False
    # Within one table and no scope.
    rise: Rise | None = None


class Unique(Section):
    """Columns in which no two rows of a table are equal."""

    table: str
    columns: tuple[str, ...]
    # Whether the last column numbers a parent's rows from 1.
    is_counter: bool = False

    def __str__(self) -> str:
        return f"{self.table}.{listed_key(self.columns)}"


class Aggregate(Section):
    """One cell for each row of the parent of `table`, from that row's children there."""

    # `only` is the cell of a parent's one child.
    function: Literal["sum", "count", "min", "max", "all", "any", "only"]
    table: str
    column: str | None = None

    @property
    def keeps_kind(self) -> bool:
        """Whether its result is one of the column's own cells."""
        return self.function in ("min", "max", "only")


class Layout(Section):
    # Its row is a person.
    top: str
    # Each table's columns, without those that `data.columns` drops.
    headers: dict[str, tuple[str, ...]]
    # For one table, its columns before the fixed ones were moved to `PEOPLE`.
    whole_header: tuple[str, ...] = ()
    # From each other table of the tree to its parent. Parents come before their children.
    links: tuple[Link, ...]
    # Keys of an ancestor further up, which follow from the parent's.
    repeated: tuple[Link, ...] = ()
    # To tables of codes, whose columns are modelled as those of the table that refers to them.
    lookups: tuple[Lookup, ...] = ()
    side: tuple[SideLink, ...] = ()
    unique: tuple[Unique, ...] = ()
    # The tables in which a row may lack its parent.
    optional: tuple[str, ...] = ()
    # The links to lookups that lack some of the real codes.
    incomplete: tuple[str, ...] = ()
    # By table: the form of each key that others name, and the columns that are read as identifiers
    # because they must be unique.
    forms: dict[str, dict[str, Form]] = {}
    identifiers: dict[str, tuple[str, ...]] = {}
    # By table, what the site's database declares.
    definitions: dict[str, Definition] = {}
    # By table, the column in which a parent's rows follow one another.
    order: dict[str, str] = {}
    # By table, the agreed kinds of its columns. Until they are agreed, a site uses its own.
    kinds: dict[str, dict[str, Kind]] = {}
    # By table, the columns of dates that only repeat another, each with that one.
    copies: dict[str, dict[str, str]] = {}
    # The tables that have at most one row for each parent.
    singles: tuple[str, ...] = ()
    # The tables whose rows keep their distance to the parent's first row, as planned visits do.
    schedules: tuple[str, ...] = ()
    # By table, what its rows are given of earlier tables beside it, and of their own children.
    aggregates: dict[str, tuple[Aggregate, ...]] = {}
    # The lookups whose entries a model lists and does not learn, with their columns' dtypes, and
    # the links among them.
    vocabularies: dict[str, dict[str, str]] = {}
    vocabulary_links: tuple[Link, ...] = ()

    @property
    def tree(self) -> list[str]:
        return [self.top, *(link.table for link in self.links)]

    @property
    def is_one_table(self) -> bool:
        return self.top == PEOPLE

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)

    def link_of(self, table: str) -> Link | None:
        return next((link for link in self.links if link.table == table), None)

    def ancestors(self, table: str) -> list[str]:
        """The parent first."""
        link = self.link_of(table)
        return [] if link is None else [link.parent, *self.ancestors(link.parent)]

    def children(self, table: str) -> list[str]:
        return [link.table for link in self.links if link.parent == table]

    @property
    def all_links(self) -> tuple[Link, ...]:
        return (*self.links, *self.repeated, *self.lookups, *self.side)

    def foreign_keys(self, table: str) -> set[str]:
        """The columns that a row takes from its ancestors."""
        links = (link for link in (*self.links, *self.repeated) if link.table == table)
        return {column for link in links for column in link.columns}

    def keys(self, table: str) -> set[str]:
        """The columns that only join rows. Samples get new values for them.

        The other part of a key of several columns, such as a visit's number or date, is data.
        """
        links = (*self.links, *self.repeated, *self.side)
        named = {link.parent_column for link in links if link.parent == table and not link.leading}
        return self.foreign_keys(table) | named

    def withheld(self, table: str) -> list[str]:
        """The data columns that are identifiers, whatever their values look like."""
        side = [column for link in self.side if link.table == table for column in link.columns]
        entries = [k.column for k in self.lookups if k.table == table and k.rows_an_entry]
        names = {*side, *entries, *self.identifiers.get(table, ())}
        return [name for name in self.data_columns(table) if name in names]

    def tells_lacking(self, table: str) -> bool:
        """Whether it has the column `LACKING`. A table of keys alone has, as a model needs one."""
        keys = {u.columns[0] for u in self.unique if u.table == table and len(u.columns) == 1}
        is_bare = {*self.data_columns(table)} <= {*self.withheld(table), *keys}
        return table in self.optional or (is_bare and not self.children(table))

    def definition(self, table: str) -> Definition:
        return self.definitions.get(table, Definition())

    def data_columns(self, table: str) -> list[str]:
        keys = self.keys(table)
        return [name for name in self.headers[table] if name not in keys]

    def looked_up(self, link: Link) -> dict[str, str]:
        """The names that a lookup's other columns have in the table that refers to it."""
        if link.parent in self.vocabularies:
            return {}
        others = (name for name in self.headers[link.parent] if name not in link.parent_columns)
        return {name: f"{link.parent}.{name} [of {link.column}]" for name in others}

    def given_columns(self, table: str) -> dict[str, tuple[str, str]]:
        """A row's context, which its rules and its verdict may use: each with its table and column.

        All but the `totals` are known before the row is drawn.
        """
        totals = {name: (table, name) for name in self.totals(table)}
        return self.inherited_columns(table) | totals

    def inherited_columns(self, table: str) -> dict[str, tuple[str, str]]:
        """Its ancestors' cells, what their earlier tables hold, and its parent's earlier rows."""
        given = {
            self.qualified(above, name): (above, name)
            for above in reversed(self.ancestors(table))
            for name in self.modelled_columns(above)
        }
        for name, aggregate in self.beside(table).items():
            given[name] = self.ancestors(aggregate.table)[0], name
        if self.has_sequence(table):
            given |= {before(name): (table, name) for name in self.modelled_columns(table)}
        if table in self.schedules:
            given[first(self.order[table])] = table, self.order[table]
        return given

    def aggregates_of(self, table: str) -> dict[str, Aggregate]:
        """By name, all that its rows are given."""
        return {self.name_of(one): one for one in self.aggregates.get(table, ())}

    def beside(self, table: str) -> dict[str, Aggregate]:
        """Those of earlier tables."""
        children = self.children(table)
        return {n: one for n, one in self.aggregates_of(table).items() if one.table not in children}

    def totals(self, table: str) -> dict[str, Aggregate]:
        """Those of its rows' own children."""
        children = self.children(table)
        return {n: one for n, one in self.aggregates_of(table).items() if one.table in children}

    def given_kinds(self, table: str) -> dict[str, Kind]:
        aggregates, kinds = self.aggregates_of(table), {}
        for name, (source, column) in self.given_columns(table).items():
            aggregate = aggregates.get(name)
            kinds[name] = self.kind_of(aggregate) if aggregate else self.kinds[source][column]
        return kinds

    def kind_of(self, aggregate: Aggregate) -> Kind:
        if aggregate.keeps_kind:
            return self.kinds[aggregate.table][aggregate.column or ""]
        return NUMBER if aggregate.function == "sum" else INTEGER

    def name_of(self, aggregate: Aggregate) -> str:
        if aggregate.column is None:
            return f"{aggregate.function}({aggregate.table})"
        column = self.qualified(aggregate.table, aggregate.column)
        return column if aggregate.function == "only" else f"{aggregate.function}({column})"

    def qualified(self, table: str, column: str) -> str:
        """A column's name among those of all tables."""
        return column if self.is_one_table else f"{table}.{column}"

    def modelled_columns(self, table: str) -> list[str]:
        names = (
            name for name in self.data_columns(table) if name not in self.copies.get(table, ())
        )
        return [name for name in names if self.kinds[table][name].is_modelled]

    def has_sequence(self, table: str) -> bool:
        """Whether a parent's rows follow one another."""
        return table in self.order and table not in self.singles


def one_table_layout(person: str, header: tuple[str, ...]) -> Layout:
    link = Link(table=ROWS, column=person, parent=PEOPLE, parent_column=person)
    return Layout(top=PEOPLE, headers={PEOPLE: (person,), ROWS: header}, links=(link,))


def listed_key(columns: tuple[str, ...]) -> str:
    """As `data.keys` writes it."""
    return columns[0] if len(columns) == 1 else f"({', '.join(columns)})"


def before(column: str) -> str:
    """The same column in the previous row of the same parent."""
    return f"{column} [before]"


def first(column: str) -> str:
    """The same column in the first row of the same parent. That row itself has it empty."""
    return f"{column} [first]"


def count_of(child: str) -> str:
    """The column of a parent that says how many rows it has in `child`."""
    return f"[number of {child}]"
