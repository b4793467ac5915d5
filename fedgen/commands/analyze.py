"""`fedgen analyze`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fedgen.api.analyze import analyze
from fedgen.errors import FedgenError

HELP = "compute a regression, survival curves or a first table on the sites' real rows"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help='such as "logistic: died ~ age + sex"')
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="such as data=table data.path=sites"
    )
    parser.add_argument(
        "-o", dest="output", type=Path, metavar="OUT.csv", help="also write the table, in full"
    )


def execute(args: Namespace) -> None:
    from fedgen.runs.output_file import output_file

    if args.output and args.output.suffix.lower() != ".csv":
        raise FedgenError(f"-o takes a .csv file, not {args.output}.")
    table = analyze(None, args.text, *args.overrides)
    print(table.to_string(float_format="{:.6g}".format, na_rep=""))
    if args.output:
        with output_file(args.output.expanduser()) as scratch:
            table.to_csv(scratch)
