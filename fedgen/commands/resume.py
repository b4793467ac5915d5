"""`fedgen resume`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

HELP = "continue an interrupted run from its last round"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="the run's folder")


def execute(args: Namespace) -> None:
    from fedgen.runtimes.launch import resume

    resume(args.run)
