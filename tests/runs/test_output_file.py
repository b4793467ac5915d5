import pytest

from fedgen.runs.output_file import output_file
from fedgen.tables.read import table_files


def write(path, text):
    with output_file(path) as scratch:
        scratch.write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_earlier_output_and_an_empty_file_are_replaced(tmp_path):
    (path := tmp_path / "a.csv").touch()
    write(path, "first")
    write(path, "second")
    assert contents(tmp_path) == {"a.csv": "second"}


def test_every_other_file_is_kept_and_is_no_site(tmp_path):
    path = tmp_path / "a.csv"
    for real in ("real", "real, in place of samples"):
        path.write_text(real)
        write(path, "samples")
    kept = {"a.csv.kept-1": "real", "a.csv.kept-2": "real, in place of samples"}
    assert contents(tmp_path) == {"a.csv": "samples"} | kept
    assert table_files(tmp_path) == [path]


def test_a_failure_leaves_the_file_where_it_was(tmp_path):
    (path := tmp_path / "a.csv").write_text("real")
    with pytest.raises(ZeroDivisionError), output_file(path) as scratch:
        scratch.write_text(str(1 / 0))
    assert contents(tmp_path) == {"a.csv": "real"}


def test_without_a_cache_folder_nothing_is_lost(tmp_path, monkeypatch):
    write(path := tmp_path / "a.csv", "first")
    monkeypatch.setenv("FEDGEN_DATA", str(path))
    write(path, "second")
    assert contents(tmp_path) == {"a.csv": "second", "a.csv.kept-1": "first"}
