"""`fedgen evaluate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fedgen.api.evaluate import check_destination, evaluate
from fedgen.progress import log

HELP = "score a synthetic table against real rows, and write a report"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--real", required=True, metavar="FILE", help="the training rows")
    parser.add_argument("--synthetic", required=True, metavar="FILE")
    parser.add_argument(
        "--holdout",
        metavar="FILE",
        help="real rows that the generator never saw; the membership audit needs them",
    )
    parser.add_argument("--target", metavar="COLUMN", help="a column to predict")
    parser.add_argument(
        "--columns", metavar="FILE", help="YAML that overrides how columns are read"
    )
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder for metrics.json and report.html",
    )


def execute(args: Namespace) -> None:
    check_destination(args.output.expanduser())
    evaluation = evaluate(
        args.real, args.synthetic, holdout=args.holdout, target=args.target, columns=args.columns
    )
    report = evaluation.save(args.output)

    from fedgen.report.scores import scores_section
    from fedgen.report.verdict import verdict_lines

    metrics = evaluation.metrics
    for key, value, meaning in scores_section(metrics).rows:
        print(f"{key:<26} {value}" + (f": {meaning}" if metrics[str(key)] is None else ""))
    print(*verdict_lines(metrics), sep="\n", flush=True)
    log.info("Wrote %s", report)
