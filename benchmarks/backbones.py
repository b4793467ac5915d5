"""The runs on a pretrained backbone in docs/results-images.md.

    python benchmarks/backbones.py OUT PATH BACKBONE [--per-class TRAIN TEST] [--only NAME]
        [KEY=VALUE ...]

PATH is a folder with train/ and test/, or a .npz file. With --per-class, only the first files of
each class are used. Features are cached, so only the first run pays for them, and a stopped script
goes on where it was.
"""

import argparse
import json
import shutil
import time
from pathlib import Path

import fedgen

SKEWED = ["partition.alpha=0.01"]
RUNS = {
    "skewed": SKEWED,
    "pooled": ["partition=centralized"],
    "secure": [*SKEWED, "aggregation=secure"],
    "private": [*SKEWED, "privacy=dp", "privacy.epsilon=3"],
    "fedavg": [*SKEWED, "generator=none"],
    "pooled_gradients": ["partition=centralized", "generator=none"],
}
SCORES = ("downstream.accuracy", "downstream.auc", "generator.cas", "run.exchanges", "run.bytes_up")


def first_files(source: Path, target: Path, train: int, test: int) -> Path:
    for part, count in (("train", train), ("test", test)):
        for folder in (source / part).iterdir():
            (copy := target / part / folder.name).mkdir(parents=True, exist_ok=True)
            for file in sorted(folder.iterdir())[:count]:
                if not (copy / file.name).exists():
                    shutil.copy(file, copy)
    return target


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("path", type=Path)
    parser.add_argument("backbone")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--per-class", type=int, nargs=2)
    parser.add_argument("--only", action="append", choices=RUNS)
    args = parser.parse_intermixed_args()
    path = args.path
    if args.per_class:
        path = first_files(path, args.out / "subset", *args.per_class)
    data = [f"data={'image_folder' if path.is_dir() else 'arrays'}", f"data.path={path}"]
    data += [f"data.backbone={args.backbone}", "data.holdout=0"]

    print("| Run |", " | ".join(SCORES), "| CPU seconds |")
    for name in args.only or RUNS:
        folder = args.out / f"{args.path.stem}-{Path(args.backbone).name}-{name}"
        seconds = "run before"
        if not (folder / "metrics.json").exists():
            shutil.rmtree(folder, ignore_errors=True)
            started = time.process_time()
            fedgen.run(*data, *RUNS[name], *args.overrides, f"output_dir={folder}")
            seconds = f"{time.process_time() - started:.0f}"
        metrics = json.loads((folder / "metrics.json").read_text())
        cells = [f"{metrics[key]:.4g}" if metrics.get(key) else "" for key in SCORES]
        print(f"| {name} |", " | ".join(cells), f"| {seconds} |", flush=True)


if __name__ == "__main__":
    main()
