"""`fedgen schema`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fedgen.errors import FedgenError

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


def execute(args: Namespace) -> None:
    from fedgen.config.compose import compose

    settings = compose(["data=table", f"data.path={args.path}", *args.overrides])
    data = settings.data
    if data.name != "table" or data.path is None:
        raise FedgenError("fedgen schema is for your own tables, so data= cannot be set.")
    if settings.privacy.name == "dp":
        print(_UNDER_PRIVACY)

    from fedgen.coordinator.preflight import with_aggregation
    from fedgen.data.source import source_of
    from fedgen.data.split import read_site
    from fedgen.site.in_process import InProcess
    from fedgen.site.policy import ReleasePolicy
    from fedgen.tables.agree.agreement import agree
    from fedgen.tables.agree.transcript import describe_columns, describe_replies

    settings = settings.changed("privacy", name="none").changed("data", holdout=0.0)
    paths = source_of(data).site_paths() if data.path.is_dir() else [args.path]
    tables = {path.name: read_site(settings.data, path, 0, 0).train for path in paths}
    settings = with_aggregation(settings.changed("partition", name="files", num_clients=len(paths)))
    sites = InProcess(tables, ReleasePolicy(settings))
    federation = sites.federation()
    try:
        schema = agree(federation)
    finally:  # Where sites disagree, how each was read shows why.
        for name, table in tables.items():
            print(f"{name}: {len(table):,} rows, data.min_count={data.min_count}")
            said = [said for said in sites.transcript if said.site == name]
            for lines in describe_replies(said[:1] if federation.is_secure else said):
                print(*lines, sep="\n    ")
    if federation.is_secure:
        print(_TOTALS)
        for lines in describe_columns(schema):
            print(*lines, sep="\n    ")
    if rules := schema.rules.in_words(schema.column_kinds):
        print(_RULES)
        for text, sentence, source in rules:
            print(f"  {_printable(text)}\n    {_printable(sentence)} ({source})")
    print(_CLOSING)


def _printable(text: str) -> str:
    """So that a header cannot steer the terminal."""
    return text if text.isprintable() else ascii(text)
