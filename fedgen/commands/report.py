"""`fedgen report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fedgen.errors import FedgenError
from fedgen.progress import log

HELP = "summarise a sweep as tables and plots, or show one run's scores"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run, or a folder of runs")
    parser.add_argument(
        "--rows", metavar="KEY", help="also write a table as text, CSV and LaTeX, by this setting"
    )
    parser.add_argument("--columns", metavar="KEY", help="the setting of that table's columns")
    parser.add_argument("--score", metavar="KEY", help="its score, if not the headline one")


def execute(args: Namespace) -> None:
    from fedgen.report.run import ensure_report
    from fedgen.report.sweep import write_sweep_report
    from fedgen.report.table import ScoreTable
    from fedgen.report.trials import Trials
    from fedgen.runs.folder import RunFolder

    folder = RunFolder(args.folder.expanduser().absolute())
    wants_table = args.rows or args.columns or args.score
    if folder.is_started:
        if wants_table:
            raise FedgenError(f"{args.folder} holds one run. A table needs a folder of runs.")
        log.info("Report: %s", ensure_report(folder))
        return
    trials, panel_key = Trials(folder.path), None
    if wants_table:
        table = ScoreTable(trials, args.rows, args.columns, args.score)
        panel_key = table.column_key
        print(table.write())
        log.info("Table: %s, with .csv and .txt beside it", folder.path / "table.tex")
    log.info("Report: %s", write_sweep_report(trials, panel_key))
