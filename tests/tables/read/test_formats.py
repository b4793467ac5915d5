"""One table in every format that is read."""

import gzip
import json
import zipfile
from datetime import date

import pandas as pd
import pyreadstat
import pytest

from fedgen import FedgenError
from fedgen.tables.read import files, read_table, table_files

ROWS = pd.DataFrame(
    {
        "region": ["NA", "Süd", "NA"],
        "zip": ["00501", "10115", "00501"],
        "visit": [date(2024, 1, 31), date(2024, 2, 1), date(1950, 3, 15)],
        "age": [34, None, 29],
        "cost": [1234.5, 0.1, -3.5],
    }
)
TEXT = ROWS.to_csv(index=False)
WRITERS = {
    **dict.fromkeys(
        ("a.csv.gz", "a.CSV.bz2", "a.csv.xz", "a.csv.zip"), lambda p: ROWS.to_csv(p, index=False)
    ),
    "a.tsv.gz": lambda path: ROWS.to_csv(path, sep="\t", index=False),
    "a.jsonl.gz": lambda p: ROWS.to_json(p, orient="records", lines=True, date_format="iso"),
    "a.feather": ROWS.to_feather,
    "a.dta": lambda path: pyreadstat.write_dta(ROWS, path),
    "a.sav": lambda path: pyreadstat.write_sav(ROWS, path),
    "a.xpt": lambda path: pyreadstat.write_xport(ROWS, path),
}


def archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, text in members.items():
            file.writestr(name, text)
    return path


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table_and_counts_in_a_folder(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert table_files(tmp_path) == [tmp_path / name]
    pd.testing.assert_frame_equal(read_table(tmp_path / name).frame, read_table(ROWS).frame)


@pytest.mark.parametrize("name", [*WRITERS, "a.sas7bdat"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text(TEXT)
    with pytest.raises(FedgenError, match=f"Cannot read .*{name}"):
        read_table(tmp_path / name)


def test_value_labels_replace_codes_but_not_measurements(tmp_path):
    labels = {"sex": {1: "male", 2: "female"}, "age": {999: "refused"}}
    frame = pd.DataFrame({"sex": [1, 2, 1], "age": [30, 999, 41]})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels)
    read = read_table(tmp_path / "a.sav").frame.to_dict("list")
    assert read == {"sex": ["male", "female", "male"], "age": [30, 999, 41]}


def test_a_stray_code_and_a_label_that_is_used_twice_lose_nothing(tmp_path):
    labels = {"ward": {1: "east", 2: "other", 3: "other"}, "mood": {1: "low", 5: "high"}}
    frame = pd.DataFrame({"ward": [1, 2, 3] * 13 + [9], "mood": [1, 2, 3, 4, 5] * 8})
    pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_value_labels=labels)
    table = read_table(tmp_path / "a.dta")
    assert set(table.frame["ward"]) == {"east", "other (2)", "other (3)", "9"}
    assert table.kinds["mood"] == "integer"


@pytest.mark.parametrize("name", ["a.xpt", "a.dta", "a.sav"])
@pytest.mark.parametrize("lost", [1, 80, 1003])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name, lost):
    frame, path = pd.concat([ROWS] * 50, ignore_index=True), tmp_path / name
    getattr(pyreadstat, f"write_{name[2:]}".replace("xpt", "xport"))(frame, path)
    path.write_bytes(path.read_bytes()[: -lost - 100 * (name == "a.dta")])  # Past its footer.
    with pytest.raises(FedgenError, match=f"Cannot read .*{name}"):
        read_table(path)


def test_json_lines_keep_long_integers_and_may_lack_keys(tmp_path):
    rows = [{"amount": 2**60 + 1, "ok": True}, {"ok": False}]
    (path := tmp_path / "a.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    assert read_table(path).frame["amount"].tolist() == [2**60 + 1, pd.NA]
    path.write_text('{"a": 1}\n[2]\n')
    with pytest.raises(FedgenError, match="line 2"):
        read_table(path)


def test_a_zip_holds_one_table(tmp_path):
    litter = {"__MACOSX/._rows.csv": "x", "README.txt": "x"}
    assert len(read_table(archive(tmp_path / "a.zip", litter | {"out/rows.csv": TEXT}))) == 3
    with pytest.raises(FedgenError, match="holds 2 files"):
        read_table(archive(tmp_path / "b.zip", {"a.csv": TEXT, "b.csv": TEXT}))
    assert table_files(tmp_path) == [tmp_path / "a.zip"]


def test_an_archive_or_workbook_past_the_cap_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", len(TEXT.encode()))
    (tmp_path / "full.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    assert len(read_table(tmp_path / "full.csv.gz")) == 3
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(f"{TEXT}\n".encode()))
    archive(tmp_path / "a.zip", {"a.csv": f"{TEXT}\n"})
    ROWS.to_excel(tmp_path / "a.xlsx")
    for name in ("a.csv.gz", "a.zip", "a.xlsx"):
        with pytest.raises(FedgenError, match="unpacks to more than the limit"):
            read_table(tmp_path / name)


def test_one_table_in_two_formats_is_one_site(tmp_path, caplog):
    for name in ("a.csv.gz", "a.dta", "a.sav"):
        WRITERS[name](tmp_path / name)
    for name in ("b.zip", "c.zip"):
        archive(tmp_path / name, {"data.csv": TEXT})
    assert [path.name for path in table_files(tmp_path)] == ["a.csv.gz", "b.zip", "c.zip"]
    assert "not read: a.dta, a.sav" in caplog.text


def test_padding_is_removed_and_lookalike_categories_get_a_warning(caplog):
    table = read_table(pd.DataFrame({"ward": ["east\0\0", "east", "\uff45ast"]}))
    assert table.frame["ward"].tolist() == ["east", "east", "\uff45ast"]
    assert "differ only in" in caplog.text
