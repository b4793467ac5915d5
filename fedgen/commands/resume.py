"""`fedgen resume`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fedgen.commands.run import add_plugin_flag
from fedgen.config.plug_in_files import load_plug_ins
from fedgen.registry import passing

HELP = "continue an interrupted run from its last round"
_ACCEPT = "evaluation.accept_disclosure=true"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="the run's folder")
    parser.add_argument(
        "accept",
        nargs="?",
        choices=[_ACCEPT],
        metavar=_ACCEPT,
        help="write the model file although the disclosure verdict fails",
    )
    add_plugin_flag(parser)


def execute(args: Namespace) -> None:
    from fedgen.runtimes.launch import resume

    with passing(load_plug_ins(args.plugin)):
        resume(args.run, accept_disclosure=args.accept is not None)
