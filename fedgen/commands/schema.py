"""`fedgen schema`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedgen.errors import FedgenError
from fedgen.files import write_atomically

if TYPE_CHECKING:
    from fedgen.config.settings import Settings
    from fedgen.tables.schema.columns import Column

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
Samples will keep these rules. For them a site sends counts of the rows that keep and break each
candidate, and the formulas that hold in its rows. Columns in brackets above serve the rules too."""

_UNDER_PRIVACY = """\
Under privacy=dp a site sends noisy counts instead, which differ in every run.
What follows is what it would send without privacy.
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path", type=Path, metavar="FILE_OR_FOLDER", help="a folder has one file a site"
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


def execute(args: Namespace) -> None:
    from fedgen.config.compose import compose

    settings = compose(["data=table", f"data.path={args.path}", *args.overrides])
    data = settings.data
    if data.name not in ("table", "tables") or data.path is None:
        raise FedgenError("fedgen schema is for your own tables, so data= cannot be set to that.")
    if args.output is not None and args.output.exists():
        raise FedgenError(f"{args.output} exists already. Choose another name for the template.")
    if args.output is not None and data.modality == "related":
        raise FedgenError("-o writes a template for one table. Leave out data.person and data=.")
    requested = settings
    if settings.privacy.name == "dp":
        print(_UNDER_PRIVACY)

    from fedgen.coordinator.preflight import with_aggregation
    from fedgen.data.source import source_of
    from fedgen.data.split import read_site
    from fedgen.modality import find_modality
    from fedgen.site.in_process import InProcess
    from fedgen.site.policy import ReleasePolicy
    from fedgen.tables.agree.template import template
    from fedgen.tables.agree.transcript import describe_columns, describe_replies

    settings = settings.changed("privacy", name="none", noise="each").changed("data", holdout=0.0)
    has_sites = data.path.is_dir() and (data.name == "table" or settings.partition.name == "files")
    paths = source_of(data).site_paths() if has_sites else [args.path]
    tables = {path.name: read_site(settings.data, path, 0, 0).train for path in paths}
    settings = with_aggregation(settings.changed("partition", name="files", num_clients=len(paths)))
    sites = InProcess(tables, ReleasePolicy(settings))
    federation, unit = sites.federation(), "people" if data.modality == "related" else "rows"
    try:
        schema: Any = find_modality(data.modality).agree(federation)
    finally:  # Where sites disagree, how each was read shows why.
        for name, table in tables.items():
            print(f"{name}: {len(table):,} {unit}, data.min_count={data.min_count}")
            own = [said for said in sites.transcript if said.site == name]
            for about in dict.fromkeys(said.table for said in own):
                said = [said for said in own if said.table == about]
                if described := describe_replies(said[:1] if federation.is_secure else said):
                    print(
                        *_heading(about), *("\n    ".join(lines) for lines in described), sep="\n"
                    )
    agreed = schema.tables if data.modality == "related" else {None: schema}
    if federation.is_secure:
        print(_TOTALS)
        for about, table in agreed.items():
            print(
                *_heading(about), *("\n    ".join(own) for own in describe_columns(table)), sep="\n"
            )
    for about, table in agreed.items():
        if rules := table.rules.in_words({name: own.kind for name, own in table.by_name.items()}):
            print(_RULES, *_heading(about), sep="\n")
            for text, sentence, source in rules:
                print(f"  {_printable(text)}\n    {_printable(sentence)} ({source})")
    print(_CLOSING)
    if requested.privacy.name == "dp":
        columns = [column for table in agreed.values() for column in table.user_columns]
        _advise(requested, columns, sum(map(len, tables.values())), len(tables))
    if args.output is not None:
        write_atomically(args.output, template(schema.user_columns))
        print(f"\nWrote {args.output}. Check it, and use it as data.columns={args.output}.")


def _advise(settings: "Settings", columns: "Sequence[Column]", rows: int, sites: int) -> None:
    from fedgen.tables.agree.declared import is_fully_declared
    from fedgen.tables.agree.noisy.advice import Reach
    from fedgen.tables.agree.template import worth_declaring
    from fedgen.tables.read import column_key, column_specs

    specs = column_specs(settings.data.columns)
    undeclared = [own for own in columns if not is_fully_declared(specs.get(column_key(own.name)))]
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
