import csv
import io
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedgen import FedgenError
from fedgen.tables.read import read_table, table_files

CLEAN = """region,zip,visit,age,cost
NA,00501,2024-01-31,34,1234.5
Süd,10115,2024-02-01,51,20.75
"EU, west",00501,2024-03-15,,-3.5
NA,10115,2023-12-24,29,15000
"""
GERMAN = """region;zip;visit;age;cost
NA;00501;31.01.2024;34;1.234,5
Süd;10115;01.02.2024;51;20,75
EU, west;00501;15.03.2024;;-3,5
NA;10115;24.12.2023;29;15.000
"""
AMERICAN = """region,zip,visit,age,cost
NA,="00501",1/31/24,34,"$1,234.50"
Süd,="10115",2/1/24,51.0,$20.75
"EU, west",="00501",3/15/24,N/A,($3.50)
NA,="10115",12/24/23,29,"$15,000.00"
"""
EXPECTED = pd.DataFrame(
    {
        "region": ["NA", "Süd", "EU, west", "NA"],
        "zip": ["00501", "10115", "00501", "10115"],
        "visit": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-03-15", "2023-12-24"]),
        "age": [34, 51, None, 29],
        "cost": [1234.5, 20.75, -3.5, 15000],
    }
).astype({"region": object, "zip": object, "visit": "datetime64[us]"})
LINES = CLEAN.splitlines()
SAVED = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac line ends": CLEAN.replace("\n", "\r").encode(),
    "german excel": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "american excel": AMERICAN.encode("cp1252"),
    "unicode text": GERMAN.replace(";", "\t").encode("utf-16"),
    "separator hint": f"sep=;\n{GERMAN}".encode(),
    "title": f"Ward 4, spring\n\n{CLEAN}".encode(),
    "form above": f"Patient:,Anna Smith,MRN:,A8812345,\n\n{CLEAN}".encode(),
    "padded title": f"Ward 4;;;;\nExported:;01.04.2024;;;\n;;;;\n{GERMAN};;;;\n".encode(),
    "blank rows": CLEAN.replace("\n", "\n\n  \n").encode(),
    "total and note": f"{CLEAN}Total,,,114,16251.75\n\nSource: ward\n".encode(),
    "total with a count": f"{CLEAN}Total (4 rows),2,,114,16251.75\n".encode(),
    "repeated header": "\n".join([*LINES[:3], LINES[0], *LINES[3:]]).encode(),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
    "spaces": CLEAN.replace("NA,", " NA , ").replace("age,", "age , ").encode(),
    "decomposed accents": CLEAN.replace("ü", "u\u0308").encode(),
    "pandas index": EXPECTED.to_csv().encode(),
    "month names": EXPECTED.to_csv(index=False, date_format="%d %b %Y").encode(),
}


def assert_expected(table):
    pd.testing.assert_frame_equal(table.frame, EXPECTED)
    assert list(table.kinds.values()) == ["category", "category", "date", "integer", "number"]


@pytest.fixture
def read(tmp_path):
    def call(content, columns=None, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, columns)

    return call


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, way):
    assert_expected(read(SAVED[way]))


def test_parquet_and_dataframes_read_the_same_and_keep_their_dtypes(tmp_path):
    frame = EXPECTED.astype({"age": "Int16", "cost": "float32", "region": "category"})
    frame.set_index("region").to_parquet(tmp_path / "a (1).PARQUET")
    for source in (tmp_path / "a (1).PARQUET", frame.set_axis([7, 7, 3, 1])):
        assert_expected(table := read_table(source))
        assert table.dtypes["age"] == "Int16"


def test_a_workbook_with_a_title_a_notes_sheet_and_formatted_postcodes(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("data")
    for row in (["Ward 4"], [], [None, *EXPECTED]):
        sheet.append(row)
    for region, code, *rest in EXPECTED.astype(object).where(EXPECTED.notna(), None).values:
        sheet.append([None, region, int(code), *rest])
        sheet.cell(sheet.max_row, 3).number_format = "00000"
    book.save(tmp_path / "t.xlsx")
    assert_expected(read_table(tmp_path / "t.xlsx"))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "is empty"),
        ("a,b\n", "t.csv", "no rows"),
        ("\n".join(LINES[1:]), "t.csv", "no header"),
        ("a,A \n1,2\n", "t.csv", "two columns named"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n", "t.csv", "line 4: 3 cells"),
        ('a,b\n1,2\n3,"x\n5,6\n', "t.csv", "line 3: a quote"),
        ("a,b\n$5,x\n€6,y\n", "t.csv", "mixes"),
        ("a\n" + "".join(f"{n}.5\n" for n in range(30)) + "low\n", "t.csv", "line 32.*'low'"),
        (",".join(f"c{n}" for n in range(1001)) + "\n" + "1," * 1000 + "1", "t.csv", "limit"),
        (CLEAN, "t.xlsx", "Cannot read"),
        (CLEAN, "t.parquet", "Cannot read"),
        (CLEAN, "t.xls", "Save it as"),
        (bytes(range(256)) * 9, "t.csv", "not text"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, name, message):
    with pytest.raises(FedgenError, match=message):
        read(content, name=name)


def test_an_ambiguous_date_is_never_guessed(read):
    text = "day,n\n01/02/2024,5\n03/04/2024,7\n"
    with pytest.raises(FedgenError, match=r"line 2.*2024-02-01 or 2024-01-02"):
        read(text)
    assert read(text, {"Day": {"format": "%m/%d/%Y"}}).frame["day"][0] == datetime(2024, 1, 2)
    settled = read("day,end\n01/02/2024,25/02/2024\n03/04/2024,05/04/2024\n")
    assert settled.frame["day"][0] == datetime(2024, 2, 1)


def test_an_ambiguous_number_is_never_guessed(read):
    text = "pay;sex\n1.234;f\n2.500;m\n"
    with pytest.raises(FedgenError, match=r"1\.234 or 1234"):
        read(text)
    assert read(text, {"pay": {"format": "decimal-comma"}}).frame["pay"][0] == 1234
    assert read("pay;kg\n1.234;70,5\n2.500;81\n").frame["pay"][0] == 1234
    assert read(text.replace(";", ",")).frame["pay"][0] == 1.234


@pytest.mark.parametrize("header", ["2020,2021", "0,1", "2024-01-31,2024-02-29"])
def test_numbers_and_dates_may_be_headers(read, header):
    assert list(read(f"{header}\n1,1\n0,4\n").kinds) == header.split(",")


@pytest.mark.parametrize(
    "lines",
    [
        "Anna Smith,1950,F,HIV\nBo Li,1961,M,flu\nCy Roy,1972,M,gout",
        "Anna Smith,anna@x.org,F,HIV\nBo Li,bo@x.org,M,flu\nCy Roy,cy@x.org,M,gout",
        "Anna Smith,Leeds,F,HIV\nBo Li,York,F,flu\nCy Roy,Bath,M,HIV",
        "Anna Smith,30,2024-01-01,<5\nBo Li,41,2024-01-02,7\nCy Roy,52,2024-01-03,8",
    ],
    ids=["year", "email", "half recur", "odd cell"],
)
def test_a_persons_row_is_never_the_header(read, lines):
    with pytest.raises(FedgenError, match="no header"):
        read(lines)


@pytest.mark.parametrize(
    "lines",
    [
        "country,2020\nPeru,33\nChad,16",
        "male,age\nmale,30\nfemale,41",
        "Name:,Age:,Town:,Sex:\nAnn,30,York,F\nBo,41,Bath,M",
        "town,age,Flu,Gout\nYork,30,Flu,\nBath,41,,Gout",
    ],
)
def test_a_header_may_be_a_little_like_its_rows(read, lines):
    assert ",".join(read(lines).kinds) == lines.split()[0]


def test_commas_in_headers_and_numbers_are_not_taken_for_the_separator(read):
    frame = read("weight, kg;height, m\n70,5;1,8\n61,5;1,6\n").frame
    assert frame.to_dict("list") == {"weight, kg": [70.5, 61.5], "height, m": [1.8, 1.6]}


def test_very_long_cells(read):
    assert read(f"a,b\n{'1' * 200_000},x\n{'1 ' * 90_000},y\n").frame["b"].tolist() == ["x", "y"]


def test_short_lines_are_read_with_a_warning(read, caplog):
    assert read("a,b,c\n1,2,3\n4,5\n6,7,8\n").frame["c"].isna().tolist() == [False, True, False]
    assert "line 3" in caplog.text


def test_stray_quotes_swallow_no_rows_in_silence(read, caplog):
    text = 'age,note\n1,ok\n2,"feels better\n3,ok\n4,cut of 2"\n5,ok\n'
    assert read(text.replace(",", "\t"), name="t.tsv").frame["age"].tolist() == [1, 2, 3, 4, 5]
    assert len(read(text)) == 3
    assert 't.csv: a quote (") in line 3 encloses 3 lines' in caplog.text
    caplog.clear()
    assert len(read('age\tnote\n1\tok\n2\t"two\nlines"\n')) == 2 and not caplog.text


def test_files_that_a_folder_passes_over_are_named(tmp_path, caplog):
    for name in ("north.csv", "south.txt", "north.csv.gz", "README.txt", "columns.yaml", ".hidden"):
        (tmp_path / name).touch()
    assert table_files(tmp_path, folders=True) == [tmp_path / "north.csv"]
    assert "not read: north.csv.gz, south.txt. " in caplog.text


def test_a_workbooks_percentages_are_warned_of(tmp_path, caplog):
    book = openpyxl.Workbook()
    for row in (["ward", "rate"], ["a", 0.15]):
        book.active.append(row)
    book.active["B2"].number_format = "0.0%"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").frame["rate"][0] == 0.15
    assert "percentages in column B" in caplog.text


def test_files_of_one_site_that_disagree_are_named(tmp_path, caplog):
    rows = "".join(f"{n}.5,{n % 3},{n % 20} kg\n" for n in range(40))
    (tmp_path / "a.csv").write_text(f"lab,ward,w\n{rows}")
    rows = "".join(f"pending,3B,{n} lbs\n" for n in range(20))
    (tmp_path / "b.csv").write_text(f"lab,ward,w\n{rows}")
    with pytest.raises(FedgenError, match=r"'lab' holds numbers at .*a\.csv, but text at .*b\.csv"):
        read_table(tmp_path)
    assert read_table(tmp_path, {"lab": "drop"}).kinds["ward"] == "category"
    assert "kg at" in caplog.text and "lb at" in caplog.text


def test_a_folder_is_one_table_whatever_its_files_order_and_case(tmp_path):
    (tmp_path / "a.csv").write_text("Ward,Age\n10,5\n20,6\n")
    (tmp_path / "b.tsv").write_text("age \tWARD\n7.5\t3B\n")
    for litter in ("~$a.xlsx", "._a.csv", "notes.txt"):
        (tmp_path / litter).write_text("x")
    assert [path.name for path in table_files(tmp_path)] == ["a.csv", "b.tsv"]
    frame = read_table(tmp_path).frame
    assert frame.to_dict("list") == {"Ward": ["10", "20", "3B"], "Age": [5, 6, 7.5]}

    (tmp_path / "c.csv").write_text("Age\n1\n")
    with pytest.raises(FedgenError, match=r"c\.csv has no column 'Ward'"):
        read_table(tmp_path)


@given(
    st.lists(
        st.tuples(st.text("abéüñß ,;\"'\n|", max_size=8), st.floats(-1e9, 1e9)),
        min_size=3,
        max_size=9,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, delimiter, encoding):
    rows = [(f"x{text}y", number, "k") for text, number in rows]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("t", "n", "c"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    frame = read_table(path, {"n": {"kind": "number", "format": "decimal-point"}}).frame
    assert list(frame.itertuples(index=False, name=None)) == rows
