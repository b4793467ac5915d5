import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).parents[1]


def test_a_wheel_runs_outside_the_checkout_with_plug_ins_from_other_packages(tmp_path):
    packages, offline = tmp_path / "packages", ["--no-deps", "--no-build-isolation", "--no-index"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    sources = [PROJECT, *PROJECT.glob("examples/own_*")]
    subprocess.run([*pip, *offline, "--target", packages, *sources], check=True)
    script = """
import sys, fedgen
from fedgen.cli import main
assert fedgen.__file__.startswith(sys.argv[1])
job = "generator=gaussian generator.model.deviation=0.1 downstream=none evaluation.samples=1500"
assert main(["run", *job.split(), "runtime=local", "output_dir=run"]) == 0
assert main(["sample", "run", "-n", "4", "-o", "samples.npz"]) == 0
assert main(["run", "downstream=gaussian"]) == 1
job = "data=stripes data.count=300 partition=few_classes strategy.name=clipped strategy.limit=2"
job += " generator=none downstream.rounds=2 downstream.local_epochs=3 partition.num_clients=3"
assert fedgen.run(*job.split(), "output_dir=own").metrics["downstream.accuracy"] > 0.9
"""
    environment = os.environ | {"PYTHONPATH": str(packages)}
    command = [sys.executable, "-c", script, packages]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["generator.cas"] > 0.7
    assert (tmp_path / "samples.npz").exists()
    assert (packages / "fedgen" / "py.typed").exists()
