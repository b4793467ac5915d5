"""From a DataFrame, by the way that `fit` takes, to decoded rows and their files."""

import csv
from datetime import date, timedelta, timezone

import numpy as np
import openpyxl
import pandas as pd
import pytest
from clinics import agree, round_trip

from fedgen import FedgenError
from fedgen.api.sites import _place
from fedgen.tables.sample.where import read_where
from fedgen.tables.sample.writers import writer_for


@pytest.fixture
def as_fit(tmp_path):
    def call(cells):
        path = tmp_path / _place(pd.DataFrame({"x": cells}), tmp_path / "site")[0]
        schema = agree(path)
        return schema, round_trip(schema, path)

    return call


@pytest.mark.parametrize(("gap", "dtype"), [([], int), ([None], object), ([None], float)])
def test_a_categorical_of_postcodes_stays_one(as_fit, tmp_path, gap, dtype):
    codes = pd.Categorical(np.array([10115, 20095, 80331, *gap] * 6, dtype))
    schema, rows = as_fit(codes)
    assert schema.column_kinds == {"x": "category"}
    pd.testing.assert_series_equal(rows["x"], pd.Series(codes, name="x"))
    for name in ("out.csv", "out.parquet", "out.xlsx"):
        writer_for(tmp_path / name, len(rows))(tmp_path / name, schema, [rows])
        assert round_trip(schema, tmp_path / name)["x"].count() == 18


def test_bands_from_cut_are_categories(as_fit):
    _, rows = as_fit(pd.cut(np.arange(1, 61), [0, 30, 60]))
    assert rows["x"].value_counts().to_dict() == {pd.Interval(0, 30): 30, pd.Interval(30, 60): 30}


def test_timestamps_keep_a_fixed_offset(as_fit):
    moments = pd.date_range("2024", periods=3, tz=timezone(timedelta(hours=2))).repeat(6)
    assert as_fit(moments)[1]["x"].equals(pd.Series(moments))


def test_large_amounts_are_written_without_an_exponent(as_fit, tmp_path):
    schema, rows = as_fit([33076209476.55, 2.5, None] * 6)
    writer_for(tmp_path / "out.csv", 3)(tmp_path / "out.csv", schema, [rows[:3]])
    assert (tmp_path / "out.csv").read_text().replace('"', "") == "x\n33076209476.55\n2.5\n\n"


def test_where_takes_the_date_for_no_end(as_fit):
    schema, _ = as_fit([date(2024, 1, 31), date(9999, 12, 31)] * 6)
    assert read_where(schema, {"x": "9999-12-31"})[0].spans[0].code == 1


def test_where_refuses_an_integer_that_it_could_only_come_near(as_fit):
    schema, _ = as_fit([7, 2**53] * 6)
    assert read_where(schema, {"x": 2**53})[0].spans[0].low == 2**53
    with pytest.raises(FedgenError, match=f"nearest is {2**53}"):
        read_where(schema, {"x": 2**53 + 1})


def write(path, schema, rows):
    writer_for(path, len(rows))(path, schema, [rows])
    return path


@pytest.mark.parametrize("text", ["x;=3+3", "x\t@SUM(1)", 'x; "=1"', "x\n-1+1", "=1;=2", "a;-1;b"])
def test_no_way_of_splitting_a_csv_file_finds_a_formula(tmp_path, text):
    schema = agree(frame := pd.DataFrame({"n;=1": 1, "x": [text] * 6}))
    path = write(tmp_path / "out.csv", schema, round_trip(schema, frame))
    for delimiter in ",;\t":
        rows = csv.reader(path.read_text().splitlines(), delimiter=delimiter)
        cells = {cell.strip(' "') for row in rows for cell in row} - {"-1"}
        assert not any(cell.startswith(("=", "@", "+", "-")) for cell in cells)
    assert pd.read_csv(path).shape == (6, 2)
    assert round_trip(schema, path)["x"].tolist() == [text] * 6


def test_a_workbook_opens_whatever_the_text_and_cuts_none(as_fit, tmp_path):
    path = write(tmp_path / "out.xlsx", *as_fit(["a\uffffb\x02c"] * 6))
    assert openpyxl.load_workbook(path).active["A2"].value == "a b c"
    with pytest.raises(FedgenError, match="at most 32,767 characters"):
        write(path, *as_fit(["x" * 32_768] * 6))
