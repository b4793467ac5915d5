"""`fedgen run`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fedgen.config.plug_in_files import USAGE, load_plug_ins
from fedgen.registry import passing

HELP = "train and score one job, or a sweep of jobs"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="such as data=mnist partition.alpha=0.01 generator=cvae downstream=cnn seed=1",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "-m",
        "--multirun",
        action="store_true",
        help="run every combination of comma-separated values, as in seed=0,1,2",
    )
    mode.add_argument(
        "-c", "--cfg", choices=["job", "hydra", "all"], help="print the settings, and run nothing"
    )
    mode.add_argument(
        "-i",
        "--info",
        nargs="?",
        const="all",
        choices=["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"],
        help="print where the settings come from, and run nothing",
    )
    parser.add_argument("-p", "--package", metavar="KEY", help="with --cfg, print only this part")
    parser.add_argument("--resolve", action="store_true", help="--cfg always resolves ${...}")
    parser.add_argument(
        "-cd", "--config-dir", type=Path, metavar="DIR", help="your own experiment/NAME.yaml files"
    )
    add_plugin_flag(parser)


def add_plugin_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--plugin", action="append", default=[], metavar=USAGE, help="names a class of your own"
    )


def execute(args: Namespace) -> None:
    with passing(load_plug_ins(args.plugin)):
        _run(args)


def _run(args: Namespace) -> None:
    from fedgen.config import hydras
    from fedgen.config.compose import compose

    arguments, user_folder = args.overrides, args.config_dir
    if args.cfg:
        print(hydras.config_as_yaml(arguments, user_folder, args.cfg, args.package), end="")
        return
    if args.info:
        hydras.show_info(arguments, user_folder, args.info)
        return
    is_sweep = args.multirun
    if not is_sweep and hydras.may_be_set(arguments, user_folder):
        is_sweep = str(hydras.hydra_config(arguments, user_folder).hydra.mode).endswith("MULTIRUN")
    if is_sweep:
        from fedgen.runtimes.multirun import multirun

        multirun(arguments, user_folder)
    else:
        settings = compose(arguments, user_folder)

        from fedgen.runtimes.launch import start

        start(settings)
