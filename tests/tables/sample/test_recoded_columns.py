"""`where` and `fill` on columns that the model sees in another form, together with rules."""

import numpy as np
import pandas as pd
import pytest
from shops import model_of, schema_of

from fedgen import FedgenError
from fedgen.tables.read import read_table
from fedgen.tables.sample.where import read_where

TAGS = ["bus", "car", "tram", "bike", "foot", "ferry"]


def visits(rows, seed=0):
    rng = np.random.default_rng(seed)
    start = rng.integers(8 * 60, 15 * 60, rows)
    days = pd.Series(rng.choice(pd.bdate_range("2021", "2024"), rows))
    trough = rng.lognormal(-2, 1.3, rows).clip(0.05, 1.5).round(2)
    peak = (trough + rng.uniform(0, 1.5, rows)).round(2)
    zoned = (days + pd.to_timedelta(start, "min")).sample(frac=1, random_state=0)
    return pd.DataFrame(
        {
            "start": [f"{m // 60:02}:{m % 60:02}" for m in start],
            "end": [f"{m // 60:02}:{m % 60:02}" for m in start + rng.integers(10, 90, rows)],
            "lap": [f"{s // 60}:{s % 60:02}" for s in rng.integers(25 * 60, 99 * 60, rows)],
            "leaves": 100 * rng.integers(0, 24, rows) + rng.integers(0, 60, rows),
            "day": days.dt.strftime("%d%m%Y"),
            "sent": [moment.tz_localize("America/New_York").isoformat() for moment in zoned],
            "trough": [
                "<0.05" if x == 0.05 else ">1.5" if x == 1.5 else f"{x:.2f}" for x in trough
            ],
            "peak": [">1.5" if x > 1.5 else f"{x:.2f}" for x in peak],
            "score": np.where(rng.random(rows) < 0.15, 999, rng.integers(0, 60, rows)),
            "amount": pd.array(rng.integers(10**14, 10**15, rows) * 1000 + 7),
            "travel": [";".join(t for t in TAGS if rng.random() < 0.4) or "bus" for _ in start],
        }
    )


@pytest.fixture(scope="module")
def model():
    return model_of(schema_of(visits(900), rules=("start <= end", "trough <= peak")))


def keeps_rules(rows):
    trough, peak = (rows[name].str.lstrip("<>").astype(float) for name in ("trough", "peak"))
    return (rows["start"] <= rows["end"]).all() and (trough <= peak).all()


@pytest.mark.parametrize(
    "where",
    [
        {},
        {"start": "09:00", "end": "09:45"},
        {"lap": "45:30", "score": 999, "travel": "bus;tram"},
        {"day": "04032022", "leaves": 830},
        {"sent": "2022-07-01T10:15:00-04:00"},
        {"trough": ">1.5"},
        {"trough": "<0.05", "peak": "0.20"},
        {"amount": 589502014155829007},
    ],
    ids=str,
)
def test_samples_have_what_was_asked_for_and_keep_the_rules(model, where):
    rows = model.sample(200, where=where, seed=0)
    assert keeps_rules(rows)
    assert all((rows[name] == wanted).all() for name, wanted in where.items())


def test_an_open_range_takes_in_the_censored_values_on_its_side(model):
    def marks(ends):
        cells = model.sample(200, where={"trough": ends}, seed=0)["trough"]
        return set(cells[cells.str.match("[<>]")])

    assert marks(slice(None, 0.1)) == {"<0.05"} and marks(slice(1, None)) == {">1.5"}
    assert not marks(slice(0.05, 0.1))


def test_a_date_fixes_its_weekday_and_hour_for_the_other_columns(model):
    def asked(where):
        return {
            demand.column.name: demand for demand in read_where(model._model.schema, where).values()
        }

    demands = asked({"sent": "2022-07-01 10:15"})
    weekday, clock = demands["sent [weekday]"], demands["sent [time of day]"]
    assert [weekday.column.values[span.code] for span in weekday.spans] == ["Fri"]
    assert [span.low for span in clock.spans] == [10.25 * 3600]
    assert list(asked({"sent": slice("2022-01-01", "2022-12-31")})) == ["sent"]


def test_two_long_integers_are_refused_since_their_digits_would_mix(model):
    with pytest.raises(FedgenError, match="Ask for one number"):
        model.sample(5, where={"amount": [2**59, 2**59 + 1024]})


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_filled_file_keeps_its_cells_as_they_were_written(model, tmp_path, suffix):
    real, output = visits(100, seed=5), tmp_path / f"filled.{suffix}"
    is_hidden = np.random.default_rng(0).random(real.shape) < 0.3
    real.astype(object).mask(is_hidden).to_csv(tmp_path / "gaps.csv", index=False)
    model._write_filled(tmp_path / "gaps.csv", output, 0)
    filled = read_table(output, kinds=dict.fromkeys(real, "category")).frame
    assert ((filled == real.astype(str)) | is_hidden).all(axis=None)
    assert keeps_rules(filled) and filled.notna().all(axis=None)
    assert (filled["leaves"].astype(int) % 100 < 60).all()
    assert filled["day"].str.fullmatch(r"\d{4}202\d").all()


def test_fill_tells_the_model_the_given_marks_and_dates(model, monkeypatch):
    seen, generator = [], model._model
    monkeypatch.setattr(generator, "fill", lambda rows, known: seen.append(rows) or rows)
    rows = visits(50).assign(lap=None)
    model.fill(rows)
    again = generator.schema.decode(seen[0])
    assert ((again["trough"] == "<0.05") == (rows["trough"] == "<0.05")).all()
    assert (again["day"] == rows["day"]).mean() > 0.9


def test_typed_cells_get_values_of_their_own_type(model):
    day, start = pd.to_datetime(["2022-03-04", None]), pd.to_timedelta(["9h", None])
    filled = model.fill(pd.DataFrame({"day": day, "start": start}), seed=0)
    assert filled["day"].dt.year.between(2021, 2024).all()
    assert filled["start"].between(pd.Timedelta("8h"), pd.Timedelta("15h")).all()
