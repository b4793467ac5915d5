"""Rules hold whatever a generator draws, also under `where` and `fill`."""

import numpy as np
import pandas as pd
import pytest
from shops import DAY, broken, days, model_of, orders, schema_of

from fedgen import FedgenError


@pytest.fixture(scope="module")
def model():
    return model_of(schema_of(orders(900)))


def test_samples_keep_every_rule_and_the_real_gaps_between_dates(model):
    rows = model.sample(2000, seed=0)
    assert not broken(rows) and list(rows) == list(orders(1)) and rows["code"].nunique() == 20
    assert ((rows["shipped"] - rows["ordered"]) / DAY).mean() == pytest.approx(3, abs=0.3)
    assert ((rows["delivered"] - rows["shipped"]) / DAY).mean() == pytest.approx(6, abs=0.5)
    assert rows.equals(model.sample(2000, seed=0))


@pytest.mark.parametrize(
    "where",
    [
        {"shipped": "2022-03-04"},
        {"delivered": slice("2022-03-01", "2022-03-10")},
        {
            "ordered": slice("2022-01-01", "2022-12-31"),
            "shipped": slice("2022-01-01", "2022-12-31"),
        },
        {"label": ["part 3", "part 4"]},
        {"total": 120.0},
        {"total": slice(100, 110), "quantity": 7},
        {"miles": 48, "dest": "Ely"},
        {"delivered": None},
    ],
    ids=str,
)
def test_conditions_on_columns_that_rules_make(model, where):
    rows = model.sample(200, where=where, seed=0)
    assert len(rows) == 200 and not broken(rows)
    assert ((rows["shipped"] - rows["ordered"]) / DAY).median() <= 4
    for name, wanted in where.items():
        if isinstance(wanted, slice):
            assert rows[name].between(wanted.start, wanted.stop).all()
        elif wanted is None:
            assert rows[name].isna().all()
        else:
            assert rows[name].astype(str).isin(map(str, np.atleast_1d(wanted))).all()


def test_conditions_that_a_rule_forbids_are_refused(model, monkeypatch):
    monkeypatch.setattr("fedgen.tables.sample.synthesizer._PATIENCE", 4000)
    with pytest.raises(FedgenError, match="By the rule 'code -> label'"):
        model.sample(5, where={"code": "P1", "label": "part 1"})
    with pytest.raises(FedgenError, match=r"Only 0 of .* rules allow"):
        model.sample(5, where={"ordered": "2022-06-01", "shipped": "2022-05-01"})


def test_filled_cells_keep_the_rules_with_the_given_ones(model):
    real = orders(300, seed=5)
    is_hidden = np.random.default_rng(0).random(real.shape) < 0.25
    filled = model.fill(real.mask(is_hidden), seed=0)
    assert ((filled == real) | is_hidden | real.isna()).all(axis=None)
    assert not filled.drop(columns="delivered").isna().any(axis=None)
    # A price in cents cannot meet every total.
    is_met = (filled["quantity"] * filled["unit price"] - filled["total"]).abs() < 0.07
    assert broken(filled) in ([], ["total"]) and is_met.all()


@pytest.mark.parametrize("share", [0.04, 0.5])
def test_an_order_is_broken_about_as_often_as_in_the_real_rows(share):
    frame, rng = orders(900)[["ordered"]], np.random.default_rng(0)
    is_early = rng.random(900) < share
    frame["paid"] = frame["ordered"] + days(np.where(is_early, -1, 1) * rng.integers(1, 9, 900))
    model = model_of(schema_of(frame))
    rows = model.sample(4000, seed=0)
    assert model.rules == ("ordered ~ paid",)
    assert (rows["paid"] < rows["ordered"]).mean() == pytest.approx(is_early.mean(), abs=0.02)
    assert (rows["paid"] - rows["ordered"]).abs().max() < 10 * DAY


def test_an_open_end_and_a_special_code_stay_what_they_are():
    frame, rng = orders(900)[["ordered", "shipped", "quantity"]], np.random.default_rng(0)
    frame["shipped"] = frame["shipped"].astype(str).mask(rng.random(900) < 0.3, "9999-12-31")
    frame["low"] = rng.integers(0, 80, 900)
    frame["high"] = np.where(rng.random(900) < 0.1, -999, frame["low"] + rng.integers(0, 9, 900))
    rows = model_of(schema_of(frame)).sample(3000, seed=0)
    is_open, is_code = rows["shipped"].dt.year == 9999, rows["high"] == -999
    assert (
        is_open.mean() == pytest.approx(0.3, abs=0.05) and rows["shipped"][is_open].nunique() == 1
    )
    assert ((rows["shipped"][~is_open] - rows["ordered"][~is_open]) / DAY).between(0, 15).all()
    assert is_code.mean() == pytest.approx(0.1, abs=0.04)
    assert (rows["high"] - rows["low"])[~is_code].between(0, 9).all()


def test_moments_stay_together_whichever_of_them_a_row_lacks():
    rng = np.random.default_rng(0)
    steps = np.cumsum([rng.integers(0, 15000, 400), *rng.integers(1, 4, (3, 400))], axis=0)
    frame = pd.DataFrame(
        {
            name: pd.Timestamp("1980-01-01") + days(offsets)
            for name, offsets in zip("abcd", steps, strict=True)
        }
    )
    rows = model_of(schema_of(frame.mask(rng.random(frame.shape) < 0.15), sites=1)).sample(
        2000, seed=0
    )
    assert (rows.max(axis=1) - rows.min(axis=1)).max() < 30 * DAY


def test_a_class_is_that_of_its_numbers_band():
    def classes(bmi):
        return pd.cut(bmi, [0, 18.5, 25, 30, 99], right=False, labels=list("unop")).astype(str)

    bmi = pd.Series(np.random.default_rng(0).normal(25, 5, 900).round(1))
    model = model_of(schema_of(pd.DataFrame({"class": classes(bmi), "bmi": bmi}), sites=2))
    assert model.rules == ("band(bmi, 18.5, 25, 30) -> class",)
    gaps = pd.DataFrame({"class": ["u", None] * 20, "bmi": [None, 29.9] * 20})
    chosen = model.sample(300, where={"class": "p"}, seed=0)
    for rows in (model.sample(900, seed=0), chosen, model.fill(gaps, seed=0)):
        assert (rows["class"] == classes(rows["bmi"])).all()
    assert chosen["bmi"].mean() == pytest.approx(bmi[bmi >= 30].mean(), abs=0.6)


def test_a_tied_moment_keeps_its_hour():
    frame, rng = orders(600)[["ordered"]], np.random.default_rng(0)
    frame["left"] = frame["ordered"] + days(rng.integers(3, 9, 600))
    frame["left"] += pd.to_timedelta(rng.integers(14 * 60, 16 * 60, 600), "min")
    frame["ordered"] += pd.to_timedelta(rng.integers(0, 24 * 60, 600), "min")
    rows = model_of(schema_of(frame)).sample(1000, seed=0)
    assert rows["left"].dt.hour.between(14, 16).mean() > 0.95
    assert ((rows["left"] - rows["ordered"]) / DAY).between(2, 10).mean() > 0.98


def test_a_computed_column_stays_within_its_dtype_and_its_declared_bounds():
    a, b = np.random.default_rng(0).integers(0, 120, (2, 900))
    frame = pd.DataFrame({"a": a, "b": b, "c": a + b}).query("c <= 127").astype("int8")
    for columns, most in (({}, 127), ({"c": {"max": 110}}, 110)):
        rows = model_of(schema_of(frame, columns=columns)).sample(500, seed=0).astype(int)
        assert (rows["c"] == rows["a"] + rows["b"]).all() and rows["c"].between(0, most).all()


def deadlines():
    rng = np.random.default_rng(0)
    due = pd.Timestamp("2023-01-01") + days(rng.integers(0, 700, 600))
    early = pd.to_timedelta(1 + rng.exponential(3 * 86400, 600).astype(int), "s")
    return pd.DataFrame({"sent": due + DAY - early, "due": due})


@pytest.mark.parametrize("where", [None, {"due": "2023-06-01"}, {"sent": "2023-06-01 23:30:00"}])
def test_a_date_without_a_time_stands_for_its_whole_day(where):
    real = deadlines()
    model = model_of(schema_of(real))
    assert model.rules == ("date(sent) <= due",)
    rows = model.sample(1000, where=where, seed=0)
    lead, real_lead = ((f["due"] - f["sent"].dt.normalize()) / DAY for f in (rows, real))
    assert lead.min() == 0 and (lead % 1 == 0).all()
    assert (lead == 0).mean() == pytest.approx((real_lead == 0).mean(), abs=0.06)


def test_an_order_by_day_is_kept_without_a_tie():
    real = deadlines()
    real["due"] = real["due"].clip(lower=pd.Timestamp("2024-06-01"))
    schema = schema_of(real, find_rules=False, rules=["due >= date(sent)"])
    rows = model_of(schema.model_copy(update={"recodings": ()})).sample(1000, seed=0)
    assert (rows["sent"].dt.normalize() <= rows["due"]).all()
