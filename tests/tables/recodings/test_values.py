"""Values as people record them, from the sites' cells to a model's columns and back."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from clinics import agree, round_trip

from fedgen.errors import FedgenError
from fedgen.tables.read import read_table
from fedgen.tables.read.frame_file import write_frame
from fedgen.tables.sample.writers import writer_for
from fedgen.tables.schema import TableSchema

ROWS = 900
both_aggregations = pytest.mark.parametrize("aggregation", ["plain", "secure"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def agreed(cells, **settings):
    frame = pd.DataFrame(cells if isinstance(cells, dict) else {"x": cells})
    schema = agree(*(frame.iloc[site::3] for site in range(3)), **settings)
    return TableSchema.model_validate_json(schema.model_dump_json())


def drawn(schema, rows=3000):
    """From the worst of models, which knows each column's counts and no relation."""
    rng, columns = np.random.default_rng(1), []
    for column in schema.columns:
        shares = np.array(column.counts[: column.missing + 1])
        columns.append(rng.choice(len(shares), rows, p=shares / shares.sum()) + rng.random(rows))
    return schema.decode(torch.from_numpy(np.stack(columns, axis=1)))


def days_between(rng, first, last, freq="D"):
    return pd.Series(rng.choice(pd.date_range(first, last, freq=freq), ROWS))


@both_aggregations
def test_dates_keep_to_working_days_and_hours(rng, aggregation):
    opening = pd.to_timedelta(rng.integers(8 * 60, 17 * 60, ROWS), "min")
    booked = days_between(rng, "2020", "2024", "B") + opening
    made = drawn(agreed(booked, aggregation=aggregation))["x"].dt
    assert set(made.day_of_week) == set(range(5))
    assert set(made.hour) == set(range(8, 17))
    assert made.year.value_counts(normalize=True).max() < 0.32


def test_dates_keep_their_seasons_over_decades(rng):
    days = pd.date_range("1950", "2020")
    made = drawn(agreed(rng.choice(days[days.month.isin([12, 1, 2])], ROWS)))["x"].dt
    assert made.month.isin([12, 1, 2]).mean() > 0.99


def test_ends_of_months_stay_ends_of_months(rng):
    made = drawn(agreed(days_between(rng, "1960", "2020", "ME")))["x"].dt
    assert made.is_month_end.mean() > 0.99


@pytest.mark.parametrize("last", ["2020-01-09", "2020-03-01", "2060-01-01"])
def test_dates_without_a_pattern_get_no_more_columns(rng, last):
    assert not agreed(days_between(rng, "2020", last, "7min")).recodings


def test_small_sites_lose_no_weekday(rng):
    days = days_between(rng, "2020", "2024", "B")
    schema = agree(*(pd.DataFrame({"x": days[start : start + 14]}) for start in range(0, 210, 14)))
    assert set(drawn(schema)["x"].dt.day_of_week) >= set(range(5))


@both_aggregations
def test_an_open_end_stays_one_day(rng, aggregation):
    ends = (
        days_between(rng, "2020", "2024", "B")
        .astype(str)
        .mask(rng.random(ROWS) < 0.1, "9999-12-31")
    )
    made = drawn(agreed(ends, aggregation=aggregation))["x"].dt
    assert (made.year == 9999).mean() == pytest.approx(0.1, abs=0.03)
    assert set(made.year) <= {2020, 2021, 2022, 2023, 2024, 9999}
    assert set(made.strftime("%m-%d")[made.year == 9999]) == {"12-31"}


@pytest.mark.parametrize(
    ("form", "dtype"),
    [
        *((form, int) for form in ("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m")),
        *((form, str) for form in ("%d%m%Y", "%y%m%d", "%d%m%y")),
    ],
)
def test_a_run_of_digits_is_a_date_under_any_header(rng, form, dtype):
    cells = days_between(rng, "2012", "2024", "97min").dt.strftime(form).astype(dtype)
    made = drawn(agreed(cells))["x"]
    assert made.dtype == cells.dtype
    assert pd.to_datetime(made.astype(str), format=form).between("2011", "2025").all()


def test_a_site_with_few_months_has_dates_like_the_others(rng):
    months = (days_between(rng, first, "2024").dt.strftime("%Y%m") for first in ("2015", "2023"))
    assert agree(*(of_site.astype(int).to_frame("x") for of_site in months)).column_kinds == {
        "x": "date"
    }


def test_amounts_of_eight_digits_are_no_dates(rng):
    table = read_table(pd.DataFrame({"x": rng.integers(19_900_000, 20_250_000, 50)}))
    assert table.kinds["x"] == "integer"


@pytest.mark.parametrize("unit", ["s", "ms"])
def test_a_count_since_1970_is_a_date_under_a_header_that_speaks_of_time(rng, unit):
    moments = days_between(rng, "2020", "2024", "B") + pd.to_timedelta(rng.random(ROWS), "h")
    counts = moments.astype(f"datetime64[{unit}]").astype("int64")
    schema = agreed({"created_at": counts, "account": rng.permutation(counts)})
    assert schema.column_kinds == {"created_at": "date", "account": "id"}
    made = pd.to_datetime(drawn(schema)["created_at"], unit=unit).dt
    assert made.day_of_week.max() == 4 and made.hour.max() == 0 and made.year.nunique() > 3


def test_the_zero_date_of_a_database_is_a_gap(rng):
    cells = days_between(rng, "2020", "2024").astype(str).mask(rng.random(ROWS) < 0.1, "0000-00-00")
    assert read_table(cells.to_frame("x")).frame["x"].isna().equals(cells == "0000-00-00")


@pytest.mark.parametrize("spell", [int, "{:04}".format])
def test_a_timetables_numbers_have_no_sixtieth_minute(rng, spell):
    cells = pd.Series(100 * rng.integers(5, 24, ROWS) + rng.integers(60, size=ROWS)).map(spell)
    made = drawn(agreed(cells))["x"]
    assert made.dtype == cells.dtype and made.equals(made.astype(int).map(spell))
    assert (made.astype(int) % 100).max() == 59
    unsure = agree(cells.astype(int).to_frame("x"), pd.DataFrame({"x": [830, 900] * 10}))
    assert unsure.column_kinds == {"x": "integer"}


def test_years_rooms_and_round_prices_are_no_times(rng):
    columns = {
        "a": rng.integers(1900, 1960, ROWS),
        "b": 100 * rng.integers(1, 12, ROWS) + rng.integers(1, 30, ROWS),
        "c": 50 * rng.integers(1, 48, ROWS),
    }
    assert set(read_table(pd.DataFrame(columns)).kinds.values()) == {"integer"}


def test_a_laboratorys_words_stand_among_numbers(rng):
    cells = ["ND" if x < 0.3 else f"{x:.2f}" for x in rng.lognormal(size=ROWS)]
    assert (drawn(agreed(cells))["x"] == "ND").mean() == pytest.approx(0.11, abs=0.03)


def test_lists_in_brackets_stay_whole(rng):
    cells = [str([tag for tag in "abcdef" if rng.random() < 0.4]) for _ in range(ROWS)]
    assert set(drawn(agreed(cells))["x"]) <= set(cells)


def test_offsets_come_back_with_their_moments(rng):
    moments = days_between(rng, "2023", "2024", "61min").dt.tz_localize("UTC")
    texts = moments.dt.tz_convert("America/New_York").map(pd.Timestamp.isoformat)
    schema = agreed(texts.mask(rng.random(ROWS) < 0.2))
    assert set(drawn(schema)["x"].dropna().str[-6:]) == {"-04:00", "-05:00"}
    assert (round_trip(schema, texts.to_frame("x"))["x"] == texts).mean() > 0.95


def test_sites_in_different_zones_keep_their_offsets(rng):
    moments = days_between(rng, "2023", "2024", "61min")
    sites = [moments.dt.tz_localize(zone).to_frame("x") for zone in ("Asia/Tokyo", "UTC")]
    assert set(drawn(agree(*sites))["x"].str[-6:]) == {"+09:00", "+00:00"}


@pytest.mark.parametrize(
    ("kind", "spell", "pattern"),
    [
        ("time", lambda s: f"{s // 3600:02}:{s // 60 % 60:02}", r"[012]\d:[0-5]\d"),
        ("time", lambda s: f"{s // 3600 % 12 + 1}:{s % 60:02} PM", r"1?\d:[0-5]\d PM"),
        ("duration", lambda s: f"{s // 900}:{s % 60:02}:{s % 59:02}", r"\d\d?:[0-5]\d:[0-5]\d"),
        ("duration", lambda s: f"{s // 900}:{s % 60:02}.{s % 7}", r"\d\d?:[0-5]\d\.\d"),
    ],
)
def test_clocks_are_written_as_they_were(rng, kind, spell, pattern):
    schema = agreed([spell(seconds) for seconds in rng.integers(86_400, size=ROWS)])
    assert schema.column_kinds == {"x": kind}
    assert drawn(schema)["x"].str.fullmatch(pattern).all()


@both_aggregations
def test_censored_values_stand_among_numbers(rng, aggregation):
    ages = [f"{age}" if age < 90 else "> 89" for age in rng.integers(18, 98, ROWS)]
    ages[0] = "<1"
    answers = []
    made = drawn(agreed(ages, aggregation=aggregation, answers=answers))["x"]
    assert (made == "> 89").mean() == pytest.approx(0.1, abs=0.03)
    assert made[made != "> 89"].astype(int).between(15, 89).all()
    assert "<1" not in json.dumps(answers)


def test_codes_that_look_like_numbers_stay_codes(rng):
    codes = [*(f"{250 + number / 10:g}" for number in range(0, 300, 7)), "V57", "E849"]
    assert set(drawn(agreed(rng.choice(codes, ROWS)))["x"]) <= set(codes)


def test_whole_numbers_under_the_header_of_a_code_stay_codes(rng):
    codes = rng.zipf(1.5, ROWS) % 400 * 5 + 10_000
    made = drawn(agreed({"zip": codes, "wardid": codes, "paid": codes}))
    assert {*made["zip"], *made["wardid"]} <= set(codes)
    assert not set(made["paid"]) <= set(codes)


def test_large_amounts_keep_their_last_digits(rng):
    cells = {
        "assets": rng.integers(10**11, 10**15, ROWS) / 100,
        "amount": rng.integers(10**14, 10**15, ROWS) * 1000 + 7,
    }
    schema = agreed(cells)
    made = round_trip(schema, pd.DataFrame(cells))
    assert all(Decimal(str(amount)) * 100 % 1 == 0 for amount in drawn(schema)["assets"])
    assert made["amount"].dtype == "int64"
    assert (made["amount"] % 1000 == 7).all()
    assert (made["amount"] == cells["amount"]).mean() > 0.95


def tag_cells(rng, tags, separator, share=0.3):
    return [separator.join(t for t in tags if rng.random() < share) or None for _ in range(ROWS)]


@pytest.mark.parametrize(("aggregation", "separator"), [("plain", ";"), ("secure", ", ")])
def test_sets_keep_their_tags_and_their_order(rng, aggregation, separator):
    days = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
    cells, answers = tag_cells(rng, days, separator), []
    schema = agreed([*cells, f"Mon{separator}Secret"], aggregation=aggregation, answers=answers)
    given = pd.DataFrame({"x": cells})
    assert round_trip(schema, given)["x"].equals(given["x"])
    assert "Secret" not in json.dumps(answers) + schema.model_dump_json()


def test_sets_of_many_tags_keep_their_length(rng):
    cells = pd.Series(tag_cells(rng, [f"t{number:02}" for number in range(80)], "|", 0.06))
    assert (
        round_trip(agreed(cells), cells.to_frame("x"))["x"].dropna().str.count(r"\|")
    ).mean() == pytest.approx(cells.str.count(r"\|").mean(), rel=0.1)


def test_paths_and_addresses_are_no_sets(rng):
    paths = [f"{rng.choice(['a', 'b'])}|c{rng.integers(5)}|d{rng.integers(4)}" for _ in range(ROWS)]
    assert not agreed(paths).recodings
    assert agreed(paths, columns={"x": {"kind": "set"}}).recodings


def every_dtype(rng):
    numbers = pd.Series(rng.integers(1, 60, 240))
    moments = pd.Timestamp("2024-03-01") + pd.to_timedelta(numbers * 977, "min")
    words = pd.Series(rng.choice(["low", "mid", "high"], len(numbers)))
    lengths, prices = (
        pd.to_timedelta(numbers, "min"),
        numbers.map(lambda n: Decimal(n * 7).scaleb(-2)),
    )
    return pd.DataFrame(
        {
            **{name: numbers.astype(name) for name in ("int8", "UInt16", "float32", "Float64")},
            "arrow integer": numbers.astype("int32[pyarrow]"),
            "sparse": numbers.astype("Sparse[int64]"),
            "bool": numbers > 30,
            "boolean": (numbers > 30).astype("boolean").mask(numbers < 9),
            "string": words.astype("string"),
            "arrow string": words.astype("string[pyarrow]"),
            "utf8": words.astype(pd.ArrowDtype(pa.string())),
            "category": words.astype("category"),
            "ordered": words.astype(pd.CategoricalDtype(["low", "mid", "high"], ordered=True)),
            "grade": (numbers % 3 * 5).astype(pd.CategoricalDtype([10, 5, 0], ordered=True)),
            "bands": pd.cut(numbers, [0, 30, 60]),
            "period": moments.dt.to_period("M"),
            "seconds": moments.dt.as_unit("s"),
            "zoned": moments.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"),
            "offset": moments.dt.tz_localize(dt.timezone(dt.timedelta(hours=2))),
            "arrow moment": moments.astype("timestamp[ms][pyarrow]"),
            "day": moments.dt.date,
            "arrow day": moments.dt.date.astype("date32[pyarrow]"),
            "clock": moments.dt.time,
            "wait": lengths,
            "short wait": lengths.dt.as_unit("s"),
            "price": prices,
            "arrow price": prices.astype(pd.ArrowDtype(pa.decimal128(9, 2))),
        }
    )


def test_every_dtype_comes_back_and_can_be_written(rng, tmp_path):
    frame = every_dtype(rng)
    write_frame(frame, tmp_path / "site.parquet", "site")
    schema = agree(tmp_path / "site.parquet")
    made = drawn(schema, 50)
    assert made.dtypes.to_dict() == frame.dtypes.to_dict()
    assert made.dropna().iloc[0].map(type).to_dict() == frame.iloc[0].map(type).to_dict()
    for suffix in ("csv", "parquet", "xlsx"):
        writer_for(path := tmp_path / f"made.{suffix}", 50)(path, schema, [made])
        again = read_table(path, kinds=schema.column_kinds).frame
        pd.testing.assert_frame_equal(again, read_table(made, kinds=schema.column_kinds).frame)
    assert "+02:00" in (tmp_path / "made.csv").read_text()


def test_a_rare_level_of_a_categorical_stays_at_its_site():
    levels = pd.CategoricalDtype(["low", "Secret", "high"], ordered=True)
    answers = []
    schema = agreed(pd.Series(["low", "high"] * 30 + ["Secret"], dtype=levels), answers=answers)
    assert drawn(schema)["x"].dtype == pd.CategoricalDtype(["low", "high"], ordered=True)
    assert "Secret" not in json.dumps(answers)


def test_a_declared_time_takes_its_bounds_as_a_clock():
    columns = {"x": {"kind": "time", "min": "08:00", "max": "17:00"}}
    made = drawn(agreed([f"{n % 24:02}:{n % 59:02}" for n in range(ROWS)], columns=columns))["x"]
    assert made.between("08:00", "17:00").all()
    with pytest.raises(FedgenError, match="in quotes"):
        agreed(["08:00"] * 30, columns={"x": {"kind": "time", "min": 480}})
