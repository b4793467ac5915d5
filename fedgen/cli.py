"""The `fedgen` command: arguments in, exit code out."""

import argparse
import importlib
import signal
from collections.abc import Sequence
from importlib.metadata import version

from fedgen.errors import FedgenError
from fedgen.progress import console, show_log
from fedgen.registry import module_names


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="fedgen", description="Train generative models across sites that keep their data."
    )
    parser.add_argument("--version", action="version", version=f"fedgen {version('fedgen')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in module_names("fedgen.commands"):
        module = importlib.import_module(f"fedgen.commands.{name}")
        command = commands.add_parser(name, help=module.HELP, description=module.HELP)
        command.set_defaults(execute=module.execute)
        module.configure(command)
    args, rest = parser.parse_known_args(arguments)
    # argparse gives up on KEY=VALUE arguments that stand on both sides of a flag.
    if hasattr(args, "overrides") and not any(word.startswith("-") for word in rest):
        args.overrides += rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")

    show_log()
    # Unwind as for Ctrl-C, so that the processes which we started end too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        args.execute(args)
    except (FedgenError, OSError) as error:
        console.print(f"Error: {error}")
        return 1
    except KeyboardInterrupt:
        console.print("Interrupted.")
        return 130
    return 0
