"""Adult on a coordinator and three sites, each in a network namespace of its own.

A site is killed in the middle of a round, another's link is cut, and the coordinator is killed
and started again. The script fails unless the run ends with every round, and both sites back.

Run: python benchmarks/deployment_faults.py NEW_FOLDER [--no-faults] [KEY=VALUE ...]
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil
from namespaces import HUB, Machine, enter_own_network

import fedgen

FEDGEN = (sys.executable, "-m", "fedgen")
SITES = ("east", "north", "south")
PATIENCE_SECONDS = 3600


def write_data(folder: Path) -> None:
    """A random third of the training rows for each site. The coordinator has the test rows."""
    from fedgen.config.compose import compose
    from fedgen.data.source import source_of

    data = compose(["data=adult"]).data
    (folder / "sites").mkdir(parents=True)
    rows = source_of(data).load_train().frame.sample(frac=1, random_state=0)
    for number, name in enumerate(SITES):
        rows[number :: len(SITES)].to_csv(folder / "sites" / f"{name}.csv", index=False)
    source_of(data).load_test().frame.to_csv(folder / "test.csv", index=False)


class Trial:
    def __init__(self, folder: Path) -> None:
        self.folder, self.run = folder, folder / "run"
        self.coordinator = Machine(folder / "coordinator.log")
        self.user = Machine(folder / "run.log")
        self.sites = {name: Machine(folder / f"{name}.log", i) for i, name in enumerate(SITES)}
        self.started = time.monotonic()

    def start_coordinator(self) -> None:
        before = self._starts()
        self.coordinator.start(*FEDGEN, "deploy", "coordinator", self.folder / "coordinator")
        self.wait(lambda: self._starts() > before, self.coordinator)

    def start_site(self, name: str) -> None:
        data = self.folder / "sites" / f"{name}.csv"
        self.sites[name].start(*FEDGEN, "deploy", "site", self.folder / name, "--data", data)

    def rounds(self) -> list[dict]:
        history = self.run / "history.jsonl"
        lines = history.read_text().split("\n")[:-1] if history.exists() else []
        return [json.loads(line) for line in lines]

    def is_training(self, name: str) -> bool:
        """The SuperNode and a ClientApp are the two grandchildren of a site's command."""
        children = psutil.Process(self.sites[name].process.pid).children()
        return sum(len(child.children()) for child in children) > 1

    def wait(self, condition: Callable[[], bool], needed: Machine | None = None) -> None:
        needed, deadline = needed or self.user, time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if needed.process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"Ended too early, or stalled. See {needed.log}.")
            time.sleep(0.2)

    def wait_for_return(self, name: str) -> None:
        def is_back() -> bool:
            missed = [name in line["missed"] for line in self.rounds()]
            return any(missed) and not missed[-1]

        self.wait(is_back)
        self.note(f"{name} has taken part again")

    def note(self, event: str) -> None:
        seconds = time.monotonic() - self.started
        print(f"{seconds:5.0f} s, {len(self.rounds()):2} rounds done: {event}", flush=True)

    def _starts(self) -> int:
        log = self.coordinator.log
        return log.read_text().count("Listening at") if log.exists() else 0


def cause_faults(trial: Trial) -> None:
    trial.wait(lambda: len(trial.rounds()) >= 2 and trial.is_training("east"))
    trial.sites["east"].kill()
    trial.note("killed east while it trained, and started it again")
    trial.start_site("east")
    trial.wait_for_return("east")

    trial.sites["north"].plug(False)
    trial.note("cut north's link")
    trial.wait(lambda: "north" in trial.rounds()[-1]["missed"])
    trial.sites["north"].plug(True)
    trial.note("restored the link, after a round without north")
    trial.wait_for_return("north")

    trial.wait(lambda: trial.is_training("south"))
    trial.coordinator.kill()
    finished = trial.rounds()
    trial.note("killed the coordinator and its SuperLink")
    assert trial.user.process.wait() == 1
    trial.start_coordinator()
    trial.user.start(*FEDGEN, "resume", trial.run)
    trial.wait(lambda: len(trial.rounds()) > len(finished))
    assert trial.rounds()[: len(finished)] == finished
    trial.note("`fedgen resume` has added a round, and repeated none")


def summarise(trial: Trial) -> None:
    rounds = trial.rounds()
    assert [line["round"] for line in rounds] == list(range(1, len(rounds) + 1))
    for name in SITES:
        print(f"{name} missed rounds", [line["round"] for line in rounds if name in line["missed"]])
    seconds = statistics.median(line["seconds"] for line in rounds if not line["missed"])
    exchanges = json.loads((trial.run / "metrics.json").read_text())["run.exchanges"]
    print(f"{exchanges} exchanges; a round with all sites takes {seconds:.1f} s (median)")
    # Only a benchmark can do this: it pools the sites' rows.
    synthetic = fedgen.load(trial.run).sample(32_561, seed=0)
    test = trial.folder / "test.csv"
    scores = fedgen.evaluate(trial.folder / "sites", synthetic, holdout=test, target="income")
    for key in ("shape_error", "trend_error", "tstr_auc"):
        print(f"{key} {scores.metrics[key]:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--no-faults", action="store_true")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    args = parser.parse_intermixed_args()
    if not (args.folder / "test.csv").exists():  # May download, so it comes before the isolation.
        write_data(args.folder)
    enter_own_network()

    where = ["--host", HUB, "--port", "8443", "--sites", ",".join(SITES)]
    subprocess.run([*FEDGEN, "deploy", "init", args.folder, *where], check=True)
    trial = Trial(args.folder)
    try:
        for name in SITES:
            trial.start_site(name)
        trial.start_coordinator()
        job = ["runtime=superlink", f"runtime.bundle={args.folder}", f"output_dir={trial.run}"]
        job += ["data.target=income", f"data.test_path={args.folder}/test.csv", "downstream=none"]
        trial.user.start(*FEDGEN, "run", *job, *args.overrides)
        if not args.no_faults:
            cause_faults(trial)
        if trial.user.process.wait() != 0:
            sys.exit(f"The run failed. See {trial.user.log}.")
        trial.note("finished")
    finally:
        for machine in (trial.user, trial.coordinator, *trial.sites.values()):
            machine.kill()
    summarise(trial)


if __name__ == "__main__":
    main()
