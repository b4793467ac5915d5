"""`fedgen report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fedgen.progress import log

HELP = "summarise a sweep as tables and plots, or show one run's scores"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run, or a folder of runs")


def execute(args: Namespace) -> None:
    from fedgen.report.run import ensure_report
    from fedgen.report.sweep import write_sweep_report
    from fedgen.runs.folder import RunFolder

    folder = RunFolder(args.folder.expanduser().absolute())
    page = ensure_report(folder) if folder.is_started else write_sweep_report(folder.path)
    log.info("Report: %s", page)
