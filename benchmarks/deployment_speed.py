"""Adult on a coordinator and its sites over TLS on loopback, against the same run simulated.

Run: python benchmarks/deployment_speed.py NEW_FOLDER [KEY=VALUE ...] [--sites N] [--latency MS]
Beside wall time it gives CPU time, which other work on the machine hardly changes.
"""

import argparse
import asyncio
import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

FEDGEN = (sys.executable, "-m", "fedgen")
LOOPBACK = "127.0.0.1"


def write_data(folder: Path, names: list[str], rows: int | None) -> None:
    from fedgen.config.compose import compose
    from fedgen.data.source import source_of

    frame = source_of(compose(["data=adult"]).data).load_train().frame
    frame = frame.sample(frac=1, random_state=0)
    folder.mkdir(parents=True)
    for number, name in enumerate(names):
        frame[number :: len(names)][:rows].to_csv(folder / f"{name}.csv", index=False)


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as unused:
        return unused.getsockname()[1]


async def relay_with_delay(port: int, target: int, seconds: float) -> None:
    """Each direction is delayed by `seconds`, and its bandwidth is left as it is."""
    loop = asyncio.get_running_loop()

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await reader.read(2**16):
                loop.call_later(seconds, writer.write, data)
        loop.call_later(seconds, writer.close)

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            far_reader, far_writer = await asyncio.open_connection(LOOPBACK, target)
        except OSError:
            writer.close()
            return
        await asyncio.gather(forward(reader, far_writer), forward(far_reader, writer))

    await (await asyncio.start_server(connect, LOOPBACK, port)).serve_forever()


def add_latency(folder: Path, names: list[str], port: int, milliseconds: float) -> None:
    relay = relay_with_delay(near := free_port(), port, milliseconds / 2000)
    threading.Thread(target=asyncio.run, args=(relay,), daemon=True).start()
    for name in names:
        bundle = folder / name / "bundle.json"
        bundle.write_text(json.dumps(json.loads(bundle.read_text()) | {"port": near}))


def family(command: subprocess.Popen) -> list[psutil.Process]:
    parent = psutil.Process(command.pid)
    return [parent, *parent.children(recursive=True)]


def megabytes(command: subprocess.Popen) -> float:
    """A page that several processes share is split among them."""
    return sum(process.memory_full_info().pss for process in family(command)) / 1e6


def resident(command: subprocess.Popen) -> float:
    """As on a machine of its own: it shares pages only among its own processes."""
    largest_first = sorted(family(command), key=lambda process: -process.memory_info().rss)
    largest, *others = (process.memory_full_info() for process in largest_first)
    return (largest.rss + sum(other.uss for other in others)) / 1e6


def cpu_seconds(command: subprocess.Popen) -> float:
    return sum(sum(process.cpu_times()[:4]) for process in family(command))


def rounds_done(run: Path) -> int:
    history = run / "history.jsonl"
    return history.read_text().count("\n") if history.exists() else 0


def watch(run: subprocess.Popen, folder: Path, parties: list[subprocess.Popen]) -> None:
    """Prints what the coordinator and the sites, which follow it in `parties`, have used."""
    before, most, by_round = list(map(cpu_seconds, parties)), 0.0, {}
    while run.poll() is None:
        with suppress(psutil.Error):
            if (done := rounds_done(folder / "real")) not in by_round:
                by_round[done] = list(map(cpu_seconds, parties))
                if len(by_round) % 4 == 2:  # Reading it is slow.
                    most = max(most, megabytes(parties[1]))
        time.sleep(0.1)
    if run.returncode:
        sys.exit(f"The run failed. See {folder}/run.log.")
    most, coordinator = max(most, megabytes(parties[1])), megabytes(parties[0])
    print(f"A site held {most:.0f} MB, and the idle coordinator {coordinator:.0f} MB.")
    print(f"On a machine of its own, a site would hold {resident(parties[1]):.0f} MB.")
    print_cpu("the run", before, list(map(cpu_seconds, parties)))
    first, last = sorted(by_round)[1], max(by_round)
    if last > first:
        print_cpu("a round", by_round[first], by_round[last], last - first)


def print_cpu(what: str, before: list[float], after: list[float], count: int = 1) -> None:
    coordinator, *sites = ((end - start) / count for start, end in zip(before, after, strict=True))
    site = statistics.mean(sites)
    print(f"CPU seconds of {what}: {coordinator:.2f} at the coordinator, {site:.2f} at a site.")


def deploy(folder: Path, names: list[str], job: list[str], latency: float) -> None:
    where = ["--host", LOOPBACK, "--port", str(port := free_port()), "--sites", ",".join(names)]
    subprocess.run([*FEDGEN, "deploy", "init", folder, *where], check=True, capture_output=True)
    if latency:
        add_latency(folder, names, port, latency)
    started: list[subprocess.Popen] = []

    def start(name: str, *arguments: object) -> subprocess.Popen:
        with (folder / f"{name}.log").open("w") as log:
            command = [*FEDGEN, *map(str, arguments)]
            started.append(subprocess.Popen(command, stdout=log, stderr=log, process_group=0))
        return started[-1]

    try:
        start("coordinator", "deploy", "coordinator", folder / "coordinator")
        for name in names:
            start(name, "deploy", "site", folder / name, "--data", folder / f"sites/{name}.csv")
        while (folder / "coordinator.log").read_text().count(" joined") < len(names):
            if any(process.poll() is not None for process in started):
                sys.exit(f"A command has ended. See the logs in {folder}.")
            time.sleep(0.5)
        where = ["runtime=superlink", f"runtime.bundle={folder}", f"output_dir={folder}/real"]
        parties = list(started)
        watch(start("run", "run", *where, *job), folder, parties)
    finally:
        for process in started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def summarise(run: Path) -> None:
    metrics = json.loads((run / "metrics.json").read_text())
    rounds = map(json.loads, (run / "history.jsonl").read_text().splitlines())
    times = [line["seconds"] for line in rounds if line["round"]]
    seconds, exchanges = metrics["run.seconds"], metrics["run.exchanges"]
    print(f"{run.name}: {seconds} s, {exchanges} exchanges")
    print(
        f"A round took {statistics.median(times):.2f} s (median), the fastest {min(times):.2f} s."
    )
    print(f"The machine's load is {os.getloadavg()[0]:.1f}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--sites", type=int, default=4)
    parser.add_argument("--rows", type=int, help="at each site (default: all of its share)")
    parser.add_argument("--latency", type=float, default=0, help="of a round trip, in ms")
    parser.add_argument("--no-simulation", action="store_true")
    args = parser.parse_intermixed_args()
    folder, names = args.folder, [f"site{number:02}" for number in range(args.sites)]
    write_data(folder / "sites", names, args.rows)
    job = ["data=table", *args.overrides]
    deploy(folder, names, job, args.latency)
    summarise(folder / "real")
    if not args.no_simulation:
        where = ["runtime=local", f"data.path={folder}/sites", f"output_dir={folder}/simulated"]
        before = sum(os.times()[2:4])
        subprocess.run([*FEDGEN, "run", *where, *job], check=True, capture_output=True)
        print(f"CPU seconds of the simulation: {sum(os.times()[2:4]) - before:.1f}.")
        summarise(folder / "simulated")


if __name__ == "__main__":
    main()
