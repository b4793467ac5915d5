"""`fedgen schema`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedgen.config.database_files import is_database
from fedgen.config.urls import as_path, shown
from fedgen.errors import FedgenError
from fedgen.files import write_atomically

if TYPE_CHECKING:
    from fedgen.config.settings import Settings
    from fedgen.related.layout import Layout
    from fedgen.tables.columns import Column
    from fedgen.tables.rules.rulebook import RuleBook
    from fedgen.tables.schema import TableSchema

HELP = "show how a table's columns are read, and exactly what would leave the site"

_CLOSING = """
That is all that a site says about its columns. A run also sends its name, its number of rows,
and in each round the model's weights and loss after training on those rows. A run that keeps a
holdout counts fewer rows than these. Nothing was sent now."""

_TOTALS = """
With aggregation=secure, all else leaves the sites only inside totals: counts of rows by keyed
fingerprints of their values, and histograms. The coordinator reads this from them, and
aggregation=plain shows what each site would send without it:"""

_RULES = """
Samples of a run with these settings will keep these rules. For them a site sends counts of the
rows that keep and break each candidate, and the formulas that hold in its rows. Columns in
brackets above serve the rules too."""

_UNDER_PRIVACY = """\
Under privacy=dp a site sends noisy counts instead, which differ in every run.
What follows is what it would send without privacy.
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path",
        type=as_path,
        metavar="FILE_OR_FOLDER",
        help="or a database. A folder has one of these a site",
    )
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="such as data.min_count=10 data.columns=columns.yaml",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write a template for data.columns"
    )
    parser.add_argument(
        "--short", action="store_true", help="for people and related tables, show only the overview"
    )
    parser.add_argument(
        "--dictionary",
        action="store_true",
        help="draft each site's dictionary beside its data, and do nothing else",
    )


def execute(args: Namespace) -> None:
    from fedgen.config.compose import compose

    settings = compose(
        [f"data={_choice(args.path)}", f"data.path={shown(args.path)}", *args.overrides]
    )
    data = settings.data
    if data.name not in ("table", "tables") or data.path is None:
        raise FedgenError("fedgen schema is for your own tables, so data= cannot be set to that.")
    if args.output is not None and args.output.exists():
        raise FedgenError(f"{args.output} exists already. Choose another name for the template.")
    if args.output is not None and data.modality == "related":
        raise FedgenError("-o writes a template for one table. Leave out data.person and data=.")
    has_sites = data.path.is_dir() and (data.name == "table" or settings.partition.name == "files")
    requested = settings
    if settings.is_private:
        print(_UNDER_PRIVACY)

    from fedgen.coordinator.preflight import with_aggregation
    from fedgen.data.source import source_of
    from fedgen.modality import modality_for
    from fedgen.tables.agree.template import template
    from fedgen.tables.agree.transcript import describe_columns

    settings = settings.changed("privacy", name="none", noise="each").changed("data", holdout=0.0)
    paths = source_of(data).site_paths() if has_sites else [args.path]
    if args.dictionary:
        _draft_dictionaries(settings, paths)
        return
    settings = with_aggregation(settings.changed("partition", name="files", num_clients=len(paths)))
    modality = modality_for(settings)
    modality.check_site_files(settings, paths)
    tables, sites, federation = _opened(settings, paths)
    try:
        while (settled := modality.settle_people(federation)) is not None:
            tables, sites, federation = _opened(settled, paths)
        schema: Any = modality.agree(federation)
    except FedgenError:  # Where sites disagree, how each was read shows why.
        _print_sites(tables, sites, federation)
        raise
    agreed = _tables_of(schema)
    ruled = _with_rules_of_a_run(requested, paths, agreed)
    if data.modality == "related":
        from fedgen.related.overview import overview

        tables_shown = {n: _with_book(table, ruled[n].rules) for n, table in agreed.items()}
        keys = _keys_of_a_run(requested, paths[0], schema.layout)
        lines = overview(schema.model_copy(update={"tables": tables_shown}), keys)
        print(*map(_printable, lines), sep="\n")
        if args.short:
            return
        print("\nAll that leaves each site follows. --short leaves it out.\n")
    _print_sites(tables, sites, federation)
    if federation.is_secure:
        print(_TOTALS)
        for about, table in agreed.items():
            print(
                *_heading(about),
                *("\n    ".join(described) for described in describe_columns(table)),
                sep="\n",
            )
    for about, table in ruled.items():
        kinds = {name: column.kind for name, column in table.by_name.items()}
        if rules := table.rules.in_words(kinds):
            print(_RULES, *_heading(about), sep="\n")
            for text, sentence, source in rules:
                print(f"  {_printable(text)}\n    {_printable(sentence)} ({source})")
    print(_CLOSING)
    if requested.is_private:
        columns = [column for table in agreed.values() for column in table.user_columns]
        _advise(requested, columns, sum(map(len, tables.values())), len(tables))
    if args.output is not None:
        write_atomically(args.output, template(schema.user_columns))
        print(f"\nWrote {args.output}. Check it, and use it as data.columns={args.output}.")


def _keys_of_a_run(settings: "Settings", path: Path, found: "Layout") -> "Layout":
    """A private site does not look at its rows for keys, so it may find other ones or none."""
    from fedgen.data.split import own_rows
    from fedgen.related.people import as_people

    if not settings.is_private or found.is_one_table:
        return found
    return as_people(own_rows(settings, path)).layout.changed(order=found.order)


def _tables_of(schema: Any) -> "dict[Any, TableSchema]":
    return getattr(schema, "tables", {None: schema})


def _with_book(table: "TableSchema", book: "RuleBook") -> "TableSchema":
    return table.model_copy(update={"rules": book})


def _with_rules_of_a_run(
    settings: "Settings", paths: Sequence[Path], shown_tables: "dict[Any, TableSchema]"
) -> "dict[Any, TableSchema]":
    """A run deals the rows to its clients and holds some out, which may tip a close candidate."""
    from fedgen.modality import modality_for
    from fedgen.progress import log, quiet

    declared = {
        name: _with_book(table, table.rules.only_declared()) for name, table in shown_tables.items()
    }
    if settings.is_private:
        return declared
    has_files = settings.partition.name == "files"
    if not settings.data.find_rules or (has_files and not settings.data.holdout):
        return shown_tables
    modality = modality_for(settings)
    try:
        with quiet():
            federation = _clients_of_a_run(settings, paths)
            while (settled := modality.settle_people(federation)) is not None:
                federation = _clients_of_a_run(settled, paths)
            return shown_tables | _tables_of(modality.agree(federation))
    except FedgenError as error:  # One site's file may be too small for a run of its own.
        log.warning("A run on these data alone would stop, so no rules are sought: %s", error)
        return declared


def _clients_of_a_run(settings: "Settings", paths: Sequence[Path]) -> Any:
    from fedgen.coordinator.preflight import with_aggregation
    from fedgen.data.split import SimulatedSplit, own_rows, with_holdout
    from fedgen.site.in_process import InProcess
    from fedgen.site.policy import ReleasePolicy

    if settings.partition.name == "files":
        clients = [
            with_holdout(own_rows(settings, path), settings.data.holdout, settings.seed, index)
            for index, path in enumerate(paths)
        ]
    else:
        split = SimulatedSplit(settings)
        clients = [split.site(index) for index in range(len(split))]
    settings = with_aggregation(settings.changed("partition", num_clients=len(clients)))
    rows = {f"client {index}": client.train for index, client in enumerate(clients)}
    return InProcess(rows, ReleasePolicy(settings)).federation()


def _choice(path: Path) -> str:
    """A database says itself whether it holds related tables."""
    sites = sorted(path.glob("[!._]*")) if path.is_dir() else [path]
    databases = list(filter(is_database, sites))
    if not databases or any(site.suffix.lower() == ".csv" for site in sites):
        return "table"

    from fedgen.databases.reading import data_choice

    return data_choice(databases[0])


def _print_sites(tables: dict[str, Any], sites: Any, federation: Any) -> None:
    from fedgen.tables.agree.transcript import describe_replies
    from fedgen.tables.queries.column_headers import Headers

    data = federation.settings.data
    unit = "people" if data.modality == "related" else "rows"
    for name, table in tables.items():
        print(f"{shown(Path(name))}: {len(table):,} {unit}, data.min_count={data.min_count}")
        print(f"  {_printable(federation.identities[name].in_words())}")
        said_here = [said for said in sites.transcript if said.site == name]
        for about in dict.fromkeys(said.table for said in said_here):
            said = [said for said in said_here if said.table == about]
            if federation.is_secure:
                said = [said for said in said if isinstance(said.reply, Headers)]
            if described := describe_replies(said):
                print(*_heading(about), *("\n    ".join(lines) for lines in described), sep="\n")


def _opened(settings: "Settings", paths: Sequence[Path]) -> tuple[dict[str, Any], Any, Any]:
    """The sites' rows by name, their transport, and their federation."""
    from fedgen.data.split import own_rows
    from fedgen.site.in_process import InProcess
    from fedgen.site.policy import ReleasePolicy

    tables = {path.name: own_rows(settings, path) for path in paths}
    sites = InProcess(tables, ReleasePolicy(settings))
    return tables, sites, sites.federation()


def _draft_dictionaries(settings: "Settings", paths: Sequence[Path]) -> None:
    from fedgen.data.identity import identity_of
    from fedgen.data.split import own_rows
    from fedgen.tables.agree.dictionary_draft import dictionary_draft
    from fedgen.tables.read.dictionary import dictionary_beside

    lacking = [path for path in paths if not dictionary_beside(path).exists()]
    if not lacking:
        raise FedgenError(f"{dictionary_beside(paths[0])} exists already. Edit it, or remove it.")
    for path in lacking:
        rows: Any = own_rows(settings, path)
        draft = dictionary_draft(getattr(rows, "tables", {"": rows}), identity_of(rows))
        write_atomically(dictionary_beside(path), draft)
        print(f"Wrote {dictionary_beside(path)}. Check who the person is, and complete it.")


def _advise(settings: "Settings", columns: "Sequence[Column]", rows: int, sites: int) -> None:
    from fedgen.tables.agree.declared import is_fully_declared
    from fedgen.tables.agree.surveys.reach import Reach
    from fedgen.tables.agree.template import worth_declaring
    from fedgen.tables.read import column_key, column_specs

    specs = column_specs(settings.data.columns)
    undeclared = [
        column for column in columns if not is_fully_declared(specs.get(column_key(column.name)))
    ]
    reach = Reach.of(settings, rows, sites, len(columns), len(undeclared))
    print("", *reach.in_words(settings, sites), sep="\n")
    if names := list(worth_declaring(undeclared, reach, sites)):
        print(
            f"Declare these columns, or the noise may hide values: {_printable(', '.join(names))}."
        )
        print("-o FILE writes a template for that.")


def _heading(table: str | None) -> list[str]:
    return [] if table is None else [f" In {_printable(table or 'the people')}:"]


def _printable(text: str) -> str:
    """So that a header cannot steer the terminal."""
    return text if text.isprintable() else ascii(text)
