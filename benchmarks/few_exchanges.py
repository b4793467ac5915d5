"""A classifier in few exchanges, against the same run without a generator.

    python benchmarks/few_exchanges.py OUT [--cifar FOLDER] [--seeds 0 1 2] [--only PATTERN]

It prints a table of the runs in OUT, and plots accuracy against exchanges and bytes there. Finished
runs are not repeated. --only matches a run's name, which is DATA-METHOD-SEED, as in "*-control-0".
"""

import argparse
import json
from fnmatch import fnmatch
from itertools import product
from pathlib import Path

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

import fedgen

SHARED = ["experiment=few_exchanges", "partition.alpha=0.01", "runtime=local"]
METHODS = {
    "generator": ["evaluation.generator=false"],
    # It has the rate of the default recipe, and more exchanges and bytes than the run above.
    "control": [
        "generator=none",
        "downstream.strategy.name=soap",
        "downstream.strategy.learning_rate=0.012",
        "downstream.rounds=28",
    ],
}
TITLES = {"fashion": "FashionMNIST", "cifar": "CIFAR-10, JPEG copy"}
LABELS = {"generator": "with the generator", "control": "without a generator"}


def read_rounds(out: Path) -> pd.DataFrame:
    """A row for each scored round of each finished run."""
    rows = []
    for metrics in sorted(out.glob("*/metrics.json")):
        data, method, seed = metrics.parent.name.split("-")
        for line in map(json.loads, metrics.with_name("history.jsonl").read_text().splitlines()):
            rows.append(
                {
                    "data": data,
                    "method": method,
                    "seed": int(seed),
                    "round": line["round"],
                    "exchanges": line["exchanges"],
                    "MB": (line["bytes_down"] + line["bytes_up"]) / 1e6,
                    "accuracy": 100 * line["accuracy"],
                }
            )
    return pd.DataFrame(rows)


def final_scores(rounds: pd.DataFrame) -> pd.DataFrame:
    """Each run's end, and its best accuracy within what its seed's run with a generator cost."""
    keys = ["data", "method", "seed"]
    final = rounds.groupby(keys).last()
    budgets = rounds[rounds["method"] == "generator"].groupby(["data", "seed"]).last()
    joined = rounds.join(budgets, on=["data", "seed"], rsuffix=" allowed")
    for cost in ("exchanges", "MB"):
        within = joined[joined[cost] <= joined[f"{cost} allowed"]]
        final[f"best at equal {cost}"] = within.groupby(keys)["accuracy"].max()
    return final


def plot(rounds: pd.DataFrame, path: Path) -> None:
    """A line for each seed."""
    names = [data for data in TITLES if data in set(rounds["data"])]
    figure = Figure(figsize=(8, 2.8 * len(names)), layout="constrained")
    grid = figure.subplots(len(names), 2, sharey="row", squeeze=False)
    for data, panels in zip(names, grid, strict=True):
        runs = rounds[rounds["data"] == data].groupby(["method", "seed"])
        for axes, cost in zip(panels, ("exchanges", "MB"), strict=True):
            for (method, _), run in runs:
                colour = f"C{list(METHODS).index(method)}"
                axes.plot(run[cost], run["accuracy"], colour, linewidth=1, label=LABELS[method])
            axes.set_xlabel("MB, down and up" if cost == "MB" else cost)
            axes.grid(alpha=0.3)
        best = runs["accuracy"].max().max()
        panels[0].set(ylabel=f"{TITLES[data]}\naccuracy, %", ylim=(best - 40, best + 3))
    lines = {line.get_label(): line for line in grid[0, 0].lines}
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=2, frameon=False)
    with rc_context({"svg.fonttype": "none"}):  # Text as text keeps the file small.
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cifar", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", default="*")
    args = parser.parse_args()

    sources = {"fashion": ["data=fashion_mnist"]}
    if args.cifar:
        folder_of_images = ["data=image_folder", f"data.path={args.cifar}", "data.holdout=0"]
        # The rounds that fit into 1 GB. The control sets its own.
        sources["cifar"] = [*folder_of_images, "downstream.augment=[flip]", "downstream.rounds=19"]
    for data, seed, method in product(sources, args.seeds, METHODS):
        folder = args.out / f"{data}-{method}-{seed}"
        if fnmatch(folder.name, args.only) and not (folder / "metrics.json").exists():
            overrides = [*SHARED, *sources[data], *METHODS[method], f"seed={seed}"]
            fedgen.run(*overrides, f"output_dir={folder}")

    rounds = read_rounds(args.out)
    if rounds.empty:
        parser.error(f"No run matches --only, and {args.out} holds no finished one.")
    print(final_scores(rounds).round(2).to_string())
    plot(rounds, args.out / "few-exchanges.svg")


if __name__ == "__main__":
    main()
