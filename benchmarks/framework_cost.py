"""What fedgen adds to the training itself. Run it on an idle machine.

python benchmarks/framework_cost.py overhead   # a round on Ray, against the same steps alone
python benchmarks/framework_cost.py clients    # 100 and 1,000 clients, ten a round
python benchmarks/framework_cost.py start      # help, a config error, and the shortest run
"""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import psutil

from fedgen.compute import threads
from fedgen.config.compose import compose
from fedgen.data.split import SimulatedSplit
from fedgen.images.schema import ImageSchema
from fedgen.learning.spec import ModelSpec
from fedgen.learning.training import Plan, train
from fedgen.runs.folder import RunFolder

FEDGEN = (sys.executable, "-m", "fedgen")
CLIENTS, ROUNDS = 10, 4
# No score follows these rounds, so all but the training steps is overhead.
TIMED = ["data=mnist", "partition=iid", "downstream=none", "evaluation.generator=false"]
TIMED += ["generator.model.prior_components=0", "generator.skew_remedy=none"]


def run(*overrides):
    """The median round but the first, and the peak memory of all processes, in MB."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*FEDGEN, "run", *TIMED, *overrides, f"output_dir={folder}"]
        peak = 0
        with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
            while job.poll() is None:
                peak = max(peak, memory(job))
                time.sleep(2)
        seconds = [line["seconds"] for line in RunFolder(Path(folder)).history() if line["round"]]
    return statistics.median(seconds[1:]), peak / 2**20


def memory(process):
    try:
        return sum(p.memory_info().rss for p in (process, *process.children(recursive=True)))
    except psutil.NoSuchProcess:
        return 0


@cache
def prepared():
    settings = compose(TIMED)
    split = SimulatedSplit(settings)
    schema = ImageSchema(shape=(1, 28, 28), classes=split.rows.classes, binarize=False)
    examples = [schema.encode(split.site(client).train) for client in range(CLIENTS)]
    return settings.generator, ModelSpec.of(settings.generator).build(schema), examples


def steps_alone(client):
    stage, model, examples = prepared()
    with threads(1):
        train(model, examples[client], Plan(1, stage.batch_size, stage.learning_rates(1)))


def overhead():
    seconds = []
    with multiprocessing.get_context("spawn").Pool(os.cpu_count(), prepared) as pool:
        for _ in range(ROUNDS):
            started = time.monotonic()
            pool.map(steps_alone, range(CLIENTS), chunksize=1)
            seconds.append(time.monotonic() - started)
    alone, (whole, _) = statistics.median(seconds[1:]), run(f"generator.rounds={ROUNDS}")
    print(f"steps alone {alone:.2f} s, a round {whole:.2f} s: {1 - alone / whole:.0%} overhead")


def clients():
    """One batch a client, so that both runs do the same work in a round."""
    for count in (100, 1000):
        job = [f"partition.num_clients={count}", f"generator.fraction={CLIENTS / count}"]
        job += ["generator.strategy.name=fedsgd", "generator.batch_size=60", "generator.rounds=20"]
        print("{} clients: {:.2f} s a round, {:,.0f} MB".format(count, *run(*job)))


def start():
    """In CPU seconds, the least of three. It times the checkout in the working directory."""
    shortest = "run generator=none downstream.rounds=1 downstream.local_epochs=1 runtime=local"
    shortest += " strategy.name=fedavg"
    for arguments in ("--help", "run generator.round=3", shortest + " output_dir={}"):
        seconds = []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as folder:
                before = sum(os.times()[2:4])
                words = [word.format(folder) for word in arguments.split()]
                subprocess.run([*FEDGEN, *words], capture_output=True)
                seconds.append(sum(os.times()[2:4]) - before)
        print(f"fedgen {arguments}: {min(seconds):.2f} s")


if __name__ == "__main__":
    {"overhead": overhead, "clients": clients, "start": start}[sys.argv[1]]()
