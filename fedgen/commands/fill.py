"""`fedgen fill`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fedgen.api.runs import load
from fedgen.errors import FedgenError
from fedgen.progress import log

HELP = "draw each empty cell of a table, given the other cells of its row"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN_OR_FILE")
    parser.add_argument("table", type=Path, metavar="FILE", help="the rows with empty cells")
    parser.add_argument(
        "-o", dest="output", type=Path, required=True, metavar="OUT", help=".csv, .parquet or .xlsx"
    )
    parser.add_argument("--seed", type=int, help="the same seed gives the same cells")


def execute(args: Namespace) -> None:
    from fedgen.api.destination import check_destination
    from fedgen.tables.sample.synthesizer import TableSynthesizer

    model, table, output = load(args.model), args.table.expanduser(), args.output.expanduser()
    if not isinstance(model, TableSynthesizer):
        raise FedgenError(
            f"{args.model} holds no generator of tables with one row a person, which fill needs."
        )
    if output.resolve() == table.resolve():
        raise FedgenError("Write to another file, or the drawn cells cannot be told from the real.")
    check_destination(output, args.model.expanduser())
    model._write_filled(table, output, args.seed)
    log.info("Wrote %s", args.output)
