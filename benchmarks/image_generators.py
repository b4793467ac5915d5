"""The runs behind docs/results-images.md, and the full ones that they stand in for.

    python benchmarks/image_generators.py SUITE OUT [--short] [--only NAME] [KEY=VALUE ...]

SUITE is defaults, mnist_study or cifar10_study. Finished runs in OUT are not repeated. It prints a
table of scores, and draws the samples and the curves into OUT. For the JPEG copy of CIFAR-10, add
data=image_folder data.path=FOLDER.
"""

import argparse
import json
import time
from pathlib import Path

import torch
from matplotlib.figure import Figure

import fedgen
from fedgen.config.compose import compose
from fedgen.progress import show_log
from fedgen.report.plots import image_grid

SCORES = ("cas", "classifier_score", "precision", "recall", "frechet_distance", "emd")
POINTS_ON_A_CURVE = {"mnist": 5, "cifar10": 3}
SET_UPS = ("centralized", "iid", "shard")


def defaults(short: bool) -> dict[str, list[str]]:
    shared = ["data=mnist", "downstream=none", "evaluation.samples=5000", "evaluation.judge=cnn"]
    return {
        f"{model}_{split}": [*shared, f"generator={model}", f"partition={split}"]
        + ["generator.rounds=2"] * (short and split == "shard")
        for model in ("cgan", "diffusion")
        for split in ("iid", "shard")
    }


def mnist_study(short: bool) -> dict[str, list[str]]:
    return study("mnist", ("cgan", "cvae"), (2, 20) if short else None, ["evaluation.samples=500"])


def cifar10_study(short: bool) -> dict[str, list[str]]:
    smaller = ["evaluation.judge=cnn", "generator.model.hidden=16", "generator.learning_rate=0.001"]
    return study("cifar10", ("acgan", "conv_cvae"), (6, 60) if short else None, smaller)


def study(
    data: str, models: tuple[str, ...], shortened: tuple[int, int] | None, cheaper: list[str]
) -> dict[str, list[str]]:
    """`shortened` has the centralised epochs and the federated rounds. Ten rounds make an epoch."""
    runs = {}
    for model in models:
        for split in SET_UPS:
            overrides = [f"experiment=ojica2024_{data}_{model}", f"partition={split}"]
            if shortened:
                overrides += [*cheaper, f"generator.rounds={shortened[split != 'centralized']}"]
            every = max(1, compose(overrides).generator.rounds // POINTS_ON_A_CURVE[data])
            runs[f"{model}_{split}"] = [*overrides, f"evaluation.every={every}"]
    return runs


def draw_samples(folders: list[Path], path: Path) -> None:
    """Two rows for each run, in the order of the table."""
    drawn = [torch.from_numpy(fedgen.load(f).sample(40, seed=0).images) for f in folders]
    images = torch.cat(drawn)
    path.write_bytes(image_grid(images.reshape(*images.shape[:3], -1).permute(0, 3, 1, 2), 20))


def draw_curves(folders: list[Path], path: Path) -> None:
    figure = Figure(figsize=(10, 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, 3), ("classifier_score", "cas", "emd"), strict=True):
        for number, folder in enumerate(folders):
            lines = map(json.loads, (folder / "history.jsonl").read_text().splitlines())
            scored = [line for line in lines if name in line]
            per_epoch = 1 if folder.name.endswith("centralized") else 10
            epochs = [line["round"] / per_epoch for line in scored]
            style = f"C{number % 3}" + ("o-", "s--")[number // 3]
            axes.plot(epochs, [line[name] for line in scored], style, ms=3, label=folder.name)
        axes.set(title=name, xlabel="images seen, in epochs")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path)


def main() -> None:
    suites = {suite.__name__: suite for suite in (defaults, mnist_study, cifar10_study)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("out", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--short", action="store_true")
    parser.add_argument("--only", action="append")
    args = parser.parse_intermixed_args()
    show_log()

    print("| Run |", " | ".join(SCORES), "| judge_accuracy | seconds |")
    folders = []
    for name, overrides in suites[args.suite](args.short).items():
        if args.only and name not in args.only:
            continue
        folders.append(folder := args.out / name)
        seconds = "run before"
        if not (folder / "metrics.json").exists():
            started = time.monotonic()
            fedgen.run(*overrides, *args.overrides, f"output_dir={folder}")
            seconds = f"{time.monotonic() - started:.0f}"
        metrics = json.loads((folder / "metrics.json").read_text())
        values = [metrics.get(f"generator.{score}") for score in (*SCORES, "judge_accuracy")]
        cells = ["" if value is None else f"{value:.4g}" for value in values]
        print(f"| {name} |", " | ".join(cells), f"| {seconds} |", flush=True)
    draw_samples(folders, args.out / "samples.png")
    if args.suite != "defaults":
        draw_curves(folders, args.out / "curves.png")


if __name__ == "__main__":
    main()
