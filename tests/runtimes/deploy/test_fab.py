import io
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from fedgen.runtimes.deploy.fab import FLOWER_APP, build_fab

ROOT = Path(__file__).parents[3]


def names(fab):
    return set(zipfile.ZipFile(io.BytesIO(fab)).namelist())


def sources(root):
    files = [*root.glob("fedgen/**/*.py"), *root.glob("conf/**/*.yaml")]
    return {file.relative_to(root).as_posix() for file in files}


def test_the_fab_holds_all_code_and_configuration_and_nothing_else():
    assert names(build_fab()) == sources(ROOT) | {"pyproject.toml", ".info/CONTENT"}


def test_the_fab_declares_the_same_app_as_the_checkout():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["flwr"]["app"]
    del declared["fab-include"]
    assert declared == FLOWER_APP


@pytest.mark.slow
def test_a_wheels_layout_gives_the_same_files(tmp_path):
    shutil.copytree(ROOT / "fedgen", tmp_path / "fedgen")
    shutil.copytree(ROOT / "conf", tmp_path / "fedgen/conf")
    (tmp_path / "fedgen/patients.json").write_text("{}")
    script = "import sys, fedgen.runtimes.deploy.fab as f; print(f.CONF, file=sys.stderr); "
    script += "sys.stdout.buffer.write(f.build_fab())"
    built = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        check=True,
    )
    assert str(tmp_path / "fedgen/conf") in built.stderr.decode()
    assert names(built.stdout) == names(build_fab())
