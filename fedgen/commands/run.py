"""`fedgen run`."""

from argparse import ArgumentParser, Namespace

HELP = "train and score one job, or a sweep of jobs"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="such as data=mnist partition.alpha=0.01 generator=cvae downstream=cnn seed=1",
    )
    parser.add_argument(
        "-m",
        "--multirun",
        action="store_true",
        help="run every combination of comma-separated values, as in seed=0,1,2",
    )


def execute(args: Namespace) -> None:
    from fedgen.config.compose import compose, compose_sweep

    jobs = compose_sweep(args.overrides) if args.multirun else [compose(args.overrides)]

    from fedgen.runtimes import launch

    if args.multirun:
        launch.sweep(jobs)
    else:
        launch.start(jobs[0])
