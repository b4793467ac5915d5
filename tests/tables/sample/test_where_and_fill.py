import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
import torch
from clinics import agree
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from fedgen import FedgenError, extend
from fedgen.cli import main
from fedgen.compute import seeded
from fedgen.config.compose import compose
from fedgen.learning.spec import ModelSpec
from fedgen.learning.training import Plan, train
from fedgen.runs.trained import wrap
from fedgen.tables.read import read_table


def people(rows, seed):
    rng = np.random.default_rng(seed)
    sex = rng.choice(["F", "M", "F,X", "X"], rows, p=[0.4, 0.4, 0.1, 0.1])
    seconds = rng.integers(0, 20 * 86400, rows)
    return pd.DataFrame(
        {
            "sex": sex,
            "height": rng.normal(np.where(sex == "M", 185, 160), 4).round(1),
            "age": rng.integers(18, 400, rows),
            "ratio": np.where(rng.random(rows) < 0.2, np.nan, rng.random(rows) / 3),
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"),
        }
    )


@pytest.fixture(scope="module")
def model():
    frame = people(800, 0)
    options = ["data=table", "generator.model.hidden=32"]
    spec, schema = ModelSpec.of(compose(options).generator), agree(frame)
    with seeded(0):
        model = spec.build(schema)
        train(model, schema.encode(read_table(frame)), Plan(15, 100, (0.02, 0.0)))
    return wrap(spec, model)


class PlugIn(extend.TableGenerator):
    """Knows nothing of ranges or gaps, and draws from the true distribution."""

    def objectives(self):
        return []

    def generate(self, attempts, fixed):
        return extend.matching(self.options[torch.randint(len(self.options), (attempts,))], fixed)


@pytest.fixture(scope="module", params=["default", "plug-in"])
def any_model(request, model):
    schema = model._model.schema
    plug_in = PlugIn(schema, schema.encode(read_table(people(5000, 2))).features)
    return model if request.param == "default" else wrap(model._spec, plug_in)


def test_ranges_and_lists_hold_and_move_the_other_columns(any_model):
    where = {"height": slice(178, None), "age": [slice(40, 45), 50, 44]}
    rows = any_model.sample(300, where=where, seed=0)
    assert rows["height"].min() >= 178 and (rows["sex"] == "M").mean() > 0.9
    assert set(rows["age"]) <= {40, 41, 42, 43, 44, 45, 50} and rows["age"].nunique() > 5


def test_a_value_that_is_listed_twice_is_no_likelier(model):
    rows = model.sample(1500, where={"age": [slice(100, 101), 101, 101]}, seed=0)
    assert (rows["age"] == 101).mean() == pytest.approx(0.5, abs=0.1)


@given(st.floats(150, 200), st.floats(0.1, 30), st.floats(0.02, 0.3))
@settings(max_examples=4, deadline=None, derandomize=True)
def test_every_row_meets_any_range_and_any_exact_number(model, high, width, ratio):
    where = {"height": slice(min(high - width, 163), high + 5), "ratio": ratio}
    rows = model.sample(50, where=where, seed=0)
    assert rows["height"].between(where["height"].start, where["height"].stop).all()
    assert (rows["ratio"] == ratio).all()


def test_a_range_of_dates_includes_all_of_its_last_day(model):
    where = {"seen": slice("2024-01-05", date(2024, 1, 6)), "ratio": [None, slice(None, 0.1)]}
    rows = model.sample(300, where=where, seed=0)
    assert set(rows["seen"].dt.day) == {5, 6}
    assert rows["ratio"].max() <= 0.1 and 0.3 < rows["ratio"].isna().mean() < 0.6


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"age": slice(65, 40)}, "no value in the range 65..40"),
        ({"age": slice(40.2, 40.8)}, "no value in the range"),
        ({"age": slice(40, 60, 2)}, "no step"),
        ({"sex": slice("F", "M")}, "Give a list"),
        ({"sex": ["F", "Q"]}, "no value 'Q'"),
    ],
)
def test_a_bad_range_or_list_is_refused(model, where, message):
    with pytest.raises(FedgenError, match=message):
        model.sample(5, where=where)


@pytest.mark.parametrize(("text", "sexes"), [("F,X", {"F,X"}), ("X,F", {"F", "X"})])
def test_the_command_line_spells_out_ranges_and_lists(model, tmp_path, text, sexes):
    model.save(path := tmp_path / "model.safetensors")
    command = ["sample", str(path), "-n", "200", "-o", str(tmp_path / "rows.csv"), "--where"]
    assert main([*command, f"sex={text}", "age=40..65,90", "height=..170"]) == 0
    rows = pd.read_csv(tmp_path / "rows.csv")
    assert set(rows["sex"]) == sexes and rows["height"].max() <= 170
    assert set(rows["age"]) <= {*range(40, 66), 90}
    assert main([*command, "age=20,100,000"]) == 1


def test_a_gap_follows_the_cells_on_both_sides(any_model):
    real = people(200, 1)
    holed = real.assign(sex=real["sex"].mask(real.index < 100))
    holed["height"] = real["height"].mask(real.index >= 100)
    before, filled = holed.copy(), any_model.fill(holed, seed=1)
    assert holed.equals(before) and filled.notna().all(axis=None)
    assert filled.mask(holed.isna()).equals(holed)
    assert ((filled["sex"] == "M") == (real["sex"] == "M")).mean() > 0.93
    assert (filled["height"] - real["height"])[100:].abs().median() < 7
    assert filled.equals(any_model.fill(holed, seed=1))
    assert not filled.equals(any_model.fill(holed, seed=2))


def test_unknown_values_and_columns_are_kept_and_tell_nothing(model):
    rows = pd.DataFrame({"SEX": "other", "height": np.nan, "age": "old", "own": None}, [7] * 200)
    filled = model.fill(rows, seed=0)
    assert filled.drop(columns="height").equals(rows.drop(columns="height"))
    assert (filled["height"] > 172).mean() == pytest.approx(0.4, abs=0.12)


@pytest.mark.parametrize(
    "dtypes",
    [
        {"sex": "category", "age": "Int16", "height": "float32"},
        {"sex": "string", "age": "float64", "seen": "datetime64[s, Europe/Paris]"},
    ],
)
def test_filled_columns_keep_their_dtypes(model, dtypes):
    real = people(20, 1)
    real["seen"] = real["seen"].dt.tz_localize("Europe/Paris" if "seen" in dtypes else None)
    holed = real.mask(np.eye(20, 5, dtype=bool)).astype(dtypes)
    filled = model.fill(holed, seed=0)
    assert filled.notna().all(axis=None)
    assert filled.dtypes.astype(str).equals(holed.dtypes.astype(str))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_the_command_fills_a_file_as_a_spreadsheet_saved_it(model, tmp_path, suffix):
    model.save(path := tmp_path / "model.safetensors")
    text = "code;sex;height;age\n007;M;n/a;40\n=1+1;;186,5;\n;Q;160,25;900\n"
    (source := tmp_path / "gaps.csv").write_text(text)
    output = tmp_path / f"filled.{suffix}"
    assert main(["fill", str(path), str(source), "-o", str(output), "--seed", "0"]) == 0
    rows = read_table(output).frame
    assert rows["code"].tolist() == ["007", "=1+1", None] and rows["sex"].tolist() == [*"MMQ"]
    assert rows["height"][0] > 170 and rows["height"][1:].tolist() == [186.5, 160.25]
    assert rows["age"].notna().all() and rows["age"][::2].tolist() == [40, 900]
    if suffix == "xlsx":
        assert load_workbook(output).active["A3"].data_type == "s"
    assert main(["fill", str(path), str(source), "-o", str(source)]) == 1


def test_fill_refuses_rows_of_another_table(model):
    with pytest.raises(FedgenError, match="none of the model's columns"):
        model.fill(pd.DataFrame({"colour": ["red", None]}))


@pytest.mark.parametrize(
    ("asked", "first", "last"),
    [
        *((asked, 1, 20) for asked in ("2024", 2024, "2024-1", slice("2023-11", "2024/01"))),
        *((asked, 5, 5) for asked in ("2024-01-05", "2024-1-5", "20240105")),
    ],
)
def test_a_year_a_month_and_a_day_stand_for_all_of_them(model, asked, first, last):
    seen = model.sample(500, where={"seen": asked}, seed=0)["seen"]
    assert (seen.dt.day.min(), seen.dt.day.max()) == (first, last) and seen.nunique() > 400


def filled_file(model, folder, text, suffix):
    model.save(saved := folder / "model.safetensors")
    (source := folder / "gaps.csv").write_text(text)
    assert main(["fill", str(saved), str(source), "-o", str(folder / f"out.{suffix}")]) == 0
    return folder / f"out.{suffix}"


def test_a_german_file_is_filled_in_german(model, tmp_path):
    given = ["sex;height;seen;price", "M;184,50;13.01.2024 08:00;10,40", "F;;;1.234,00"]
    header, kept, filled = (
        filled_file(model, tmp_path, "\n".join(given), "csv").read_text().splitlines()
    )
    assert [header, kept] == given[:2]
    assert re.fullmatch(r"F;1\d\d,\d0;\d\d\.01\.2024 \d\d:\d\d;1\.234,00", filled)


def test_an_empty_column_is_filled_as_the_others_are_written(model, tmp_path):
    given = "sex;height;seen;left;change\nM;;;13.01.2024;-1.5\n"
    row = filled_file(model, tmp_path, given, "csv").read_text().splitlines()[1]
    assert re.fullmatch(r"M;1\d\d(\.\d)?;\d\d\.01\.2024 [\d:]+;13\.01\.2024;-1\.5", row)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "windows-1252"])
def test_signs_and_umlauts_come_back_as_a_spreadsheet_reads_them(model, tmp_path, encoding):
    (source := tmp_path / "in.csv").write_text("age;Änderung;x\n;-1,5;+3%\n", encoding)
    model._write_filled(source, output := tmp_path / "out.csv", 0)
    header, row = output.read_text("utf-8").splitlines()
    assert header == "\ufeff" * (encoding != "utf-8") + "age;Änderung;x"
    assert row.endswith(";-1,5;+3%")


def test_the_text_of_a_typed_file_stays_text(model, tmp_path):
    given = {"age": [30, None], "share": ["3%", "5%"], "version": ["1.10", "1.2"]}
    pd.DataFrame(given).to_parquet(source := tmp_path / "in.parquet")
    model._write_filled(source, output := tmp_path / "out.xlsx", 0)
    assert pd.read_excel(output, dtype=object).iloc[0].tolist() == [30, "3%", "1.10"]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_given_cells_keep_their_text_in_a_typed_file(model, tmp_path, suffix):
    text = "height,age,share,version\n180.5,30,3%,1.10\n,40,5%,1.2\n"
    path = filled_file(model, tmp_path, text, suffix)
    rows = pd.read_excel(path, dtype=object) if suffix == "xlsx" else pd.read_parquet(path)
    assert rows.iloc[0].tolist() == [180.5, 30, "3%", "1.10"] and rows["height"][1] > 100


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("sex", lambda cells: cells.str.lower()),
        ("sex", lambda cells: ["W", "M"] * 6),
        ("height", lambda cells: cells / 2.54),
    ],
)
def test_fill_refuses_other_codes_and_units(model, name, change):
    rows = people(12, 1)
    assert model.fill(rows, seed=0)["ratio"].notna().all()
    with pytest.raises(FedgenError, match=f"The column '{name}'"):
        model.fill(rows.assign(**{name: change(rows[name])}))


@pytest.mark.parametrize("given", [{"height": [1.6, 1.85, 1.7]}, {"sex": [1, 2, 1]}], ids=str)
def test_fill_refuses_a_few_rows_if_all_are_in_other_codes_or_units(model, given):
    with pytest.raises(FedgenError, match=f"The column '{min(given)}'"):
        model.fill(pd.DataFrame(given).assign(age=None))


@pytest.mark.parametrize(
    ("given", "drawn"),
    [
        ("01/13/2024 03:52:07 PM", r"01/\d\d/2024 [\d:]{8} [AP]M"),
        ("13JAN2024:15:52:07", r"\d\dJAN2024:[\d:]{8}"),
        ("20240113", r"202401\d\d"),
        ("2024-01-13T15:52:07Z", r"2024-01-\d\dT[\d:]{8}Z"),
    ],
)
def test_drawn_dates_are_written_as_the_given_ones(model, tmp_path, given, drawn):
    path = filled_file(model, tmp_path, f"sex,seen\nM,{given}\nF,\n", "csv")
    assert re.fullmatch(f"F,{drawn}", path.read_text().splitlines()[2])


def test_a_workbook_shows_its_numbers_as_it_did(model, tmp_path):
    rows = pd.DataFrame({"height": [180.5, None], "share": [0.03, 0.05]})
    with pd.ExcelWriter(source := tmp_path / "in.xlsx") as book:
        rows.to_excel(book, index=False)
        for cell, shown in zip(book.sheets["Sheet1"][2], ["0.00", "0%"], strict=True):
            cell.number_format = shown
    model._write_filled(source, output := tmp_path / "out.xlsx", 0)
    cells = [(cell.value, cell.number_format) for cell in load_workbook(output).active[2]]
    assert cells == [(180.5, "0.00"), (0.03, "0%")]
