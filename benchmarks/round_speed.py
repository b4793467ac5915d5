"""Seconds for one round of Cho's ExquisiteNet training on MNIST, evaluation included, three ways.

    python benchmarks/round_speed.py --share 0.1

Ten IID clients, two local epochs, batches of 32, Adam. The first round warms up and is not counted.
Run it on an idle machine.
"""

import argparse
import copy
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import torch
from plain_exquisitenet import plain_exquisitenet
from torch.utils.data import DataLoader, Subset
from torchvision import datasets, transforms

import fedgen
from fedgen.config.compose import compose
from fedgen.data.source import source_of
from fedgen.offline import ray_home, silence_telemetry
from fedgen.runs.folder import RunFolder

CLIENTS, EPOCHS, BATCH = 10, 2, 32


def write_share_of_mnist(root: Path, share: float) -> None:
    (raw := root / "MNIST" / "raw").mkdir(parents=True)
    for prefix, train in (("train", True), ("t10k", False)):
        whole = datasets.MNIST(source_of(compose(["data=mnist"]).data).root, train, download=True)
        count = int(len(whole) * share)
        images, labels = (part[:count].byte().numpy() for part in (whole.data, whole.targets))
        header = struct.pack(">4i", 2051, count, 28, 28)
        (raw / f"{prefix}-images-idx3-ubyte").write_bytes(header + images.tobytes())
        header = struct.pack(">2i", 2049, count)
        (raw / f"{prefix}-labels-idx1-ubyte").write_bytes(header + labels.tobytes())


def mnist(root: Path, *, train: bool) -> datasets.MNIST:
    steps = [transforms.ToTensor(), torch.round, transforms.Normalize(0.5, 0.5)]
    return datasets.MNIST(root, train, transforms.Compose(steps))


def train_client(model: torch.nn.Module, root: Path, client: int) -> int:
    everything = mnist(root, train=True)
    client_rows = Subset(everything, range(client, len(everything), CLIENTS))
    optimizer = torch.optim.Adam(model.train().parameters(), lr=1e-3)
    for _ in range(EPOCHS):
        for images, labels in DataLoader(client_rows, BATCH, shuffle=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
    return len(client_rows)


@torch.no_grad()
def accuracy(model: torch.nn.Module, root: Path) -> float:
    test = mnist(root, train=False)
    hits = ((model.eval()(x).argmax(1) == y).sum() for x, y in DataLoader(test, 256))
    return float(sum(hits)) / len(test)


def stock_loop(root: Path, rounds: int) -> tuple[list[float], float]:
    torch.set_num_threads(os.cpu_count())
    model, stamps = plain_exquisitenet(), [time.monotonic()]
    for _ in range(rounds):
        states = []
        for client in range(CLIENTS):
            train_client(local := copy.deepcopy(model), root, client)
            states.append(local.state_dict())
        model.load_state_dict({k: sum(s[k] for s in states) / CLIENTS for k in states[0]})
        score = accuracy(model, root)
        stamps.append(time.monotonic())
    return [later - earlier for earlier, later in pairwise(stamps)], score


def flower_app(root: Path, rounds: int) -> tuple[list[float], float]:
    """Stock FedAvg on Flower's simulation engine, with one client a core."""
    from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
    from flwr.clientapp import ClientApp
    from flwr.serverapp import ServerApp
    from flwr.serverapp.strategy import FedAvg
    from flwr.simulation import run_simulation

    client, server, stamps, scores = ClientApp(), ServerApp(), [], []

    def loaded(arrays):
        (model := plain_exquisitenet()).load_state_dict(arrays.to_torch_state_dict())
        return model

    @client.train()
    def train(message, context):
        torch.set_num_threads(1)
        model = loaded(message.content["arrays"])
        rows = train_client(model, root, context.node_config["partition-id"])
        records = {"arrays": ArrayRecord(model.state_dict())}
        records["metrics"] = MetricRecord({"num-examples": rows})
        return Message(RecordDict(records), reply_to=message)

    def evaluate(number, arrays):
        scores.append(accuracy(loaded(arrays), root))
        stamps.append(time.monotonic())

    @server.main()
    def main(grid, context):
        torch.set_num_threads(os.cpu_count())
        strategy = FedAvg(fraction_evaluate=0, min_train_nodes=CLIENTS, min_available_nodes=CLIENTS)
        initial = ArrayRecord(plain_exquisitenet().state_dict())
        strategy.start(grid, initial, rounds, evaluate_fn=evaluate)

    backend = {"client_resources": {"num_cpus": 1, "num_gpus": 0}}
    run_simulation(
        server, client, CLIENTS, backend_config=backend | {"init_args": {"address": "local"}}
    )
    return [later - earlier for earlier, later in pairwise(stamps)], scores[-1]


def with_fedgen(root: Path, rounds: int) -> tuple[list[float], float]:
    job = ["experiment=cho2024", "generator=none", "partition=iid", "runtime=ray"]
    job += ["downstream.optimizer=adam"]
    job += [f"data.root={root}", f"downstream.rounds={rounds}", f"output_dir={root / 'run'}"]
    history = RunFolder(fedgen.run(*job).path).history()[1:]
    return [line["seconds"] for line in history], history[-1]["accuracy"]


WAYS = {way.__name__: way for way in (with_fedgen, stock_loop, flower_app)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="of MNIST's images")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--way", choices=WAYS, help=argparse.SUPPRESS)
    parser.add_argument("--root", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.way:
        seconds, score = WAYS[args.way](args.root, args.rounds)
        print(f"{args.way}: {statistics.median(seconds[1:]):.1f} s a round, accuracy {score:.3f}")
        return
    silence_telemetry()
    with tempfile.TemporaryDirectory() as scratch:
        write_share_of_mnist(root := Path(scratch), args.share)
        environment = os.environ | ray_home(root) | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
        for way in WAYS:
            command = [sys.executable, __file__, f"--way={way}", f"--root={root}"]
            subprocess.run([*command, f"--rounds={args.rounds}"], env=environment, check=True)


if __name__ == "__main__":
    main()
