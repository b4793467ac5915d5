import contextlib
import resource
import shutil

import pytest
import torch

import fedgen
from fedgen.files import atomic_path
from fedgen.runs.folder import RunFolder
from fedgen.runs.model_file import FORMAT_VERSION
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
    header, tensors = read_tensors(
        quick_run.path / "generator.safetensors", "model", FORMAT_VERSION
    )
    header["model"]["kind"] = "os.path"
    write_tensors(tmp_path / "m", "model", 1, header, tensors)
    with pytest.raises(fedgen.FedgenError, match="Unknown generator model"):
        fedgen.load(tmp_path / "m")


def test_two_runs_cannot_write_to_one_folder(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(fedgen.FedgenError, match="Another run"):
        fedgen.run(f"output_dir={tmp_path}")


def test_no_flipped_bit_changes_what_a_file_holds(tmp_path):
    header, tensors = {"rate": 0.25}, {"w": torch.arange(3.0), "n": torch.tensor(7)}
    write_tensors(path := tmp_path / "m", "model", 1, header, tensors)
    whole = path.read_bytes()
    for bit in range(0, 8 * len(whole), 7):
        flipped = bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        path.write_bytes(flipped)
        with contextlib.suppress(fedgen.FedgenError):
            read_header, read = read_tensors(path, "model", 1)
            assert read_header["rate"] == 0.25
            torch.testing.assert_close(read, tensors, rtol=0, atol=0)


def test_a_model_with_a_flipped_bit_is_refused_as_damaged(quick_run, tmp_path):
    content = bytearray((quick_run.path / "generator.safetensors").read_bytes())
    content[-100] ^= 1
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(fedgen.FedgenError, match=r"damaged.*checksum"):
        fedgen.load(tmp_path / "m")


@pytest.mark.parametrize("name", ["run.json", "config.yaml", "metrics.json"])
@pytest.mark.parametrize("kept", [0, 25])
def test_a_truncated_file_of_a_run_is_named(quick_run, tmp_path, cli, name, kept):
    path = shutil.copytree(quick_run.path, tmp_path / "run") / name
    path.write_bytes(path.read_bytes()[:kept])
    code, printed = cli("report", tmp_path)
    assert code == 1
    assert f"{path} is damaged" in printed


def test_only_a_torn_last_line_of_history_is_dropped(tmp_path):
    (history := tmp_path / "history.jsonl").write_text('{"round": 1}\n{"rou')
    assert RunFolder(tmp_path).history() == [{"round": 1}]
    history.write_text('{"rou\n{"round": 2}\n')
    with pytest.raises(fedgen.FedgenError, match=r"history\.jsonl is damaged"):
        RunFolder(tmp_path).history()


def test_a_run_without_room_names_the_file_and_resumes(quick, quick_run, tmp_path, cli):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(fedgen.FedgenError, match=r"no room to write .*checkpoint"):
            fedgen.run(*quick, f"output_dir={tmp_path}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert cli("resume", tmp_path)[0] == 0
    name = "downstream.safetensors"
    assert (tmp_path / name).read_bytes() == (quick_run.path / name).read_bytes()
