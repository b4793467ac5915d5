import pytest
import torch

import fedgen
from fedgen.files import atomic_path
from fedgen.runs.folder import RunFolder
from fedgen.runs.tensor_file import read_tensors, write_tensors


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (target := tmp_path / "kept.txt").write_text("old")
    with pytest.raises(OSError, match="disk is full"), atomic_path(target) as scratch:
        scratch.write_text("half")
        raise OSError("disk is full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_pickle_or_a_cut_file_is_refused(quick_run, tmp_path):
    torch.save({"w": torch.zeros(1)}, tmp_path / "pickle")
    (tmp_path / "cut").write_bytes((quick_run.path / "generator.safetensors").read_bytes()[:-9])
    for name in ("pickle", "cut"):
        with pytest.raises(fedgen.FedgenError, match="not a fedgen model file, or it is damaged"):
            fedgen.load(tmp_path / name)


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    write_tensors(tmp_path / "m", "model", 99, {}, {"w": torch.zeros(1)})
    with pytest.raises(fedgen.FedgenError, match=r"format version 99.*Upgrade"):
        fedgen.load(tmp_path / "m")


def test_a_model_file_cannot_name_an_import_path(quick_run, tmp_path):
    header, tensors = read_tensors(quick_run.path / "generator.safetensors", "model", 1)
    header["model"]["kind"] = "os.path"
    write_tensors(tmp_path / "m", "model", 1, header, tensors)
    with pytest.raises(fedgen.FedgenError, match="Unknown generator model"):
        fedgen.load(tmp_path / "m")


def test_two_runs_cannot_write_to_one_folder(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(fedgen.FedgenError, match="Another run"):
        fedgen.run(f"output_dir={tmp_path}")
