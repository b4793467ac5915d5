"""Cho's tables 1 and 2, as docs/results.md gives them.

    python benchmarks/cho_grid.py OUT [DATA:ALPHA:SEED ...] [--jobs N] [--built-in]

A trial, such as mnist:0.1:0, trains the CVAE and then the classifier with and without pre-training.
ALPHA may be iid. The classifier is quick_exquisitenet.py's, or with --built-in the package's own.
Finished runs in OUT are not repeated, and the table covers all of them, so take a new OUT for other
code or the other classifier. Delete the folder of a run that was interrupted.
"""

import argparse
import json
import multiprocessing
import statistics
from collections import defaultdict
from functools import partial
from pathlib import Path

import torch
from quick_exquisitenet import QuickExquisiteNet

import fedgen

SCORES = {
    "generator": "generator.cas",
    "pretrained": "downstream.client_accuracy",
    "plain": "downstream.client_accuracy",
}


def run_trial(out: Path, built_in: bool, trial: str) -> None:
    torch.set_flush_denormal(True)  # Adam's moments for idle pixels would slow the CVAE.
    data, alpha, seed = trial.split(":")
    split = "partition=iid" if alpha == "iid" else f"partition.alpha={alpha}"
    shared, folder = ["experiment=cho2024", f"data={data}", split, f"seed={seed}"], out / trial
    loaded = [f"generator.load={folder / 'generator'}", "evaluation.generator=false"]
    runs = {"generator": ["downstream=none"], "pretrained": loaded, "plain": ["generator=none"]}
    for name, overrides in runs.items():
        if not (folder / name / "metrics.json").exists():
            job = [*shared, *overrides, f"output_dir={folder / name}"]
            if name != "generator" and not built_in:
                job.append("downstream=quick")
            fedgen.run(*job, plugins={"quick": QuickExquisiteNet})


def print_table(out: Path) -> None:
    found = defaultdict(lambda: {name: [] for name in SCORES})
    for path in sorted(out.glob("*:*:*/*/metrics.json")):
        data, alpha, _ = path.parent.parent.name.split(":")
        name = path.parent.name
        found[data, alpha][name].append(100 * json.loads(path.read_text())[SCORES[name]])
    print("| Data | Alpha | CAS | With pre-training | Without |")
    for setting, scores in found.items():
        print("|", " | ".join([*setting, *map(summary, scores.values())]), "|")


def summary(values: list[float]) -> str:
    listed = ", ".join(f"{value:.1f}" for value in values)
    if len(values) < 2:
        return listed
    return f"{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f} ({listed})"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("trials", nargs="*")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--built-in", action="store_true")
    args = parser.parse_intermixed_args()
    with multiprocessing.get_context("spawn").Pool(args.jobs) as pool:
        pool.map(partial(run_trial, args.out, args.built_in), args.trials, chunksize=1)
    print_table(args.out)


if __name__ == "__main__":
    main()
