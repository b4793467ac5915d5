"""Adult on a coordinator and three sites, each in a network namespace of its own.

A site is killed while it uploads, another's link is cut, and the coordinator is killed
and started again. The script fails unless the run ends with every round, and both sites back.

Run: python benchmarks/deployment_faults.py NEW_FOLDER [KEY=VALUE ...] [--faults ...] [--simulate]
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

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


def rounds_of(run: Path) -> list[dict]:
    history = run / "history.jsonl"
    lines = history.read_text().split("\n")[:-1] if history.exists() else []
    return [json.loads(line) for line in lines]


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
        flags = ["--data", data, "--allow-plain"]
        self.sites[name].start(*FEDGEN, "deploy", "site", self.folder / name, *flags)

    def rounds(self) -> list[dict]:
        return rounds_of(self.run)

    def wait(self, condition: Callable[[], bool], needed: Machine | None = None) -> None:
        needed, deadline = needed or self.user, time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if needed.process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"Ended too early, or stalled. See {needed.log}.")
            time.sleep(0.2)

    def has_missed(self, name: str) -> bool:
        """A round goes on without the site, or waits for it if a secure total needs it."""
        return bool(re.search(f"(Left out|total. Waiting for) {name}", self.user.log.read_text()))

    def wait_for_return(self, name: str) -> None:
        self.wait(lambda: self.has_missed(name))
        self.note(f"the coordinator has missed {name}")
        done = len(self.rounds())
        self.wait(lambda: any(name not in line["missed"] for line in self.rounds()[done:]))
        self.note(f"{name} has taken part again")

    def note(self, event: str) -> None:
        seconds = time.monotonic() - self.started
        print(f"{seconds:5.0f} s, {len(self.rounds()):2} rounds done: {event}", flush=True)

    def _starts(self) -> int:
        log = self.coordinator.log
        return log.read_text().count("Listening at") if log.exists() else 0


def kill_site(trial: Trial) -> None:
    trial.wait(lambda: len(trial.rounds()) >= 2)
    east = trial.sites["east"]
    with east.slowed("1mbit"):
        # A site logs a reply before it sends it.
        before = east.log.read_text().count("Sent generator round")
        trial.wait(lambda: east.log.read_text().count("Sent generator round") > before)
        time.sleep(1)
        east.kill()
    trial.note("killed east in an upload, and started it again")
    trial.start_site("east")
    trial.wait_for_return("east")


def cut_link(trial: Trial) -> None:
    trial.wait(lambda: len(trial.rounds()) >= 2)
    trial.sites["north"].plug(False)
    trial.note("cut north's link")
    trial.wait(lambda: trial.has_missed("north"))
    trial.sites["north"].plug(True)
    trial.note("restored the link, once the coordinator had missed north")
    trial.wait_for_return("north")


def kill_coordinator(trial: Trial) -> None:
    trial.wait(lambda: len(trial.rounds()) >= 2)
    trial.coordinator.kill()
    finished = trial.rounds()[:-1]  # The last may have had no checkpoint yet.
    trial.note("killed the coordinator and its SuperLink")
    assert trial.user.process.wait() == 1
    trial.start_coordinator()
    trial.user.start(*FEDGEN, "resume", trial.run)
    trial.wait(lambda: len(trial.rounds()) > len(finished) + 1)
    assert trial.rounds()[: len(finished)] == finished
    trial.note("`fedgen resume` has added a round, and kept the earlier ones")


FAULTS = {"site": kill_site, "link": cut_link, "coordinator": kill_coordinator}


def deploy(folder: Path, job: list[str], faults: list[str]) -> None:
    enter_own_network()
    where = ["--host", HUB, "--port", "8443", "--sites", ",".join(SITES)]
    subprocess.run([*FEDGEN, "deploy", "init", folder, *where], check=True)
    trial = Trial(folder)
    try:
        for name in SITES:
            trial.start_site(name)
        trial.start_coordinator()
        trial.user.start(*FEDGEN, "run", "runtime=superlink", f"runtime.bundle={folder}", *job)
        for fault in faults:
            FAULTS[fault](trial)
        if trial.user.process.wait() != 0:
            sys.exit(f"The run failed. See {trial.user.log}.")
        trial.note("finished")
    finally:
        for machine in (trial.user, trial.coordinator, *trial.sites.values()):
            machine.kill()


def summarise(folder: Path) -> None:
    run, rounds = folder / "run", rounds_of(folder / "run")
    assert [line["round"] for line in rounds] == list(range(1, len(rounds) + 1))
    for name in SITES:
        print(f"{name} missed rounds", [line["round"] for line in rounds if name in line["missed"]])
    seconds = statistics.median(line["seconds"] for line in rounds if not line["missed"])
    exchanges = json.loads((run / "metrics.json").read_text())["run.exchanges"]
    print(f"{exchanges} exchanges; a round with all sites takes {seconds:.1f} s (median)")
    # Only a benchmark can do this: it pools the sites' rows.
    synthetic, test = fedgen.load(run).sample(32_561, seed=0), folder / "test.csv"
    scores = fedgen.evaluate(folder / "sites", synthetic, holdout=test, target="income")
    for key in ("shape_error", "trend_error", "tstr_auc"):
        print(f"{key} {scores.metrics[key]:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--faults", nargs="*", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--simulate", action="store_true", help="the same run, in this process")
    args = parser.parse_args()
    folder = args.folder
    if not (folder / "test.csv").exists():  # May download, so it comes before the isolation.
        write_data(folder)
    job = ["data=table", "data.target=income", f"data.test_path={folder}/test.csv"]
    job += ["downstream=none", f"output_dir={folder}/run", *args.overrides]
    if args.simulate:
        fedgen.run("runtime=local", f"data.path={folder}/sites", *job)
    else:
        deploy(folder, job, args.faults)
    summarise(folder)


if __name__ == "__main__":
    main()
