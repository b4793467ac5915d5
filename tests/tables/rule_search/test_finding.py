"""Which rules the sites find by counting, and which they do not."""

import numpy as np
import pandas as pd
import pytest
from clinics import agree
from shops import days, model_of, orders, schema_of

from fedgen.tables.rule_search.text_sums import table_of_texts, texts_in

RULES = {
    "total = quantity * `unit price`",
    "status -> empty(delivered)",
    "code -> label",
    "origin, dest -> miles",
    "ordered <= shipped",
    "shipped <= delivered",
}


def found(frame, **settings):
    return set(schema_of(frame, **settings).rules.texts)


@pytest.mark.parametrize("aggregation", ["plain", "secure"])
def test_each_kind_is_found(aggregation):
    assert found(orders(900), aggregation=aggregation) == RULES


def test_the_search_takes_two_exchanges_and_can_be_turned_off():
    frame, with_rules, without = orders(200)[["code", "label"]], [], []
    assert found(frame, sites=1, answers=with_rules)
    assert not found(frame, sites=1, answers=without, find_rules=False)
    assert len(with_rules) == len(without) + 2


def test_a_total_of_many_columns_with_long_names():
    answers = np.random.default_rng(0).integers(0, 5, (200, 25))
    frame = pd.DataFrame(answers).add_prefix("How often were you troubled, question ")
    (rule,) = found(frame.assign(score=answers.sum(axis=1)), sites=1)
    assert rule == "score = " + " + ".join(f"`{name}`" for name in frame)


def test_nothing_is_found_in_few_rows_or_in_independent_columns():
    assert not found(orders(50), sites=1)
    rng = np.random.default_rng(1)
    shuffled = orders(600).apply(lambda cells: rng.permutation(cells))
    rare = {f"rare {n}": rng.random(600) < 0.02 for n in range(10)}
    ranges = {f"range {n}": rng.normal(3 * n, 1, 600).round(1) for n in range(10)}
    assert not found(shuffled.assign(**rare, **ranges))


def test_formulas_of_numbers_and_of_dates():
    rng = np.random.default_rng(2)
    a, b, c = rng.integers(100, 5000, (3, 300))
    celsius = rng.normal(20, 8, 300).round(1)
    born = pd.Timestamp("1940-01-01") + days(rng.integers(0, 20000, 300))
    seen = pd.Timestamp("2020-01-01") + days(rng.integers(0, 1000, 300))
    is_early = seen.strftime("%m%d") < born.strftime("%m%d")
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "celsius": celsius, "born": born, "seen": seen})
    frame = frame.assign(
        rest=a + b - c,
        fahrenheit=(celsius * 1.8 + 32).round(1),
        age=seen.year - born.year - is_early,
        week=seen.isocalendar().week.to_numpy(int),
        index=(1000 * a / b / b).round(4),
    )
    assert found(frame) == {
        "rest = a + b - c",
        "fahrenheit = 1.8 * celsius + 32",
        "age = age(born, seen)",
        "week = week(seen)",
        "index = 1000 * a / b / b",
    }


def test_each_formula_computes_the_column_that_people_compute():
    rng = np.random.default_rng(3)
    quantity, views = rng.integers(1, 20, 300), rng.integers(50, 3000, 300)
    price, off = rng.lognormal(3, 0.7, 300).round(2), rng.choice([0, 5, 10, 25], 300)
    net, clicks = (quantity * price * (1 - off / 100)).round(2), rng.binomial(views, 0.1)
    tax = (0.21 * net).round(2)
    frame = pd.DataFrame({"gross": (net + tax).round(2), "rate": (clicks / views).round(4)}).assign(
        quantity=quantity, price=price, off=off, net=net, tax=tax, views=views, clicks=clicks
    )
    assert {text for text in found(frame, sites=1) if " = " in text} == {
        "net = quantity * price * (1 - off / 100)",
        "tax = 0.21 * net",
        "gross = net + tax",
        "rate = clicks / views",
    }


def test_a_formula_is_not_excused_from_the_rows_in_which_it_divides_by_zero():
    rng = np.random.default_rng(0)
    stay, flag = rng.lognormal(1, 1, 300).round(2), rng.integers(2, size=300)
    other = np.where(flag, stay, rng.lognormal(1, 1, 300).round(2))
    frame = pd.DataFrame({"stay": stay, "flag": flag, "copy": stay, "other": other})
    assert found(frame, sites=1) in ({"copy = stay"}, {"stay = copy"})


def test_means_shares_of_a_whole_and_totals_with_gaps():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame(rng.multinomial(100, [0.5, 0.4, 0.1], 300), columns=["a", "b", "c"])
    x, y, fare, tip, toll = rng.integers(30, 200, (5, 300))
    tip = np.where(rng.random(300) < 0.4, np.nan, tip)
    frame = frame.assign(x=x, y=y, mean=((x + 2 * y) / 3).round(), fare=fare, tip=tip, toll=toll)
    frame["paid"] = frame[["fare", "tip", "toll"]].sum(axis=1)
    shares, *others = sorted(text for text in found(frame, sites=1) if " = " in text)
    assert shares in ("a = 100 - b - c", "b = 100 - a - c")
    assert others == ["mean = (x + 2 * y) / 3", "paid = fare + or_zero(tip) + toll"]


def test_many_proposals_come_through_one_sum():
    texts = sorted(f"c{n} = c1 + c2" for n in range(600))
    assert texts_in(table_of_texts(texts) + table_of_texts(texts[::2])) == texts


def test_a_lookup_that_the_sites_keep_each_in_its_own_way_is_no_rule():
    north = orders(300)[["code", "label"]]
    south = north.assign(label=north["label"] + " mm")
    assert agree(north, north, find_rules=True).rules.texts == ("code -> label",)
    assert "code -> label" not in agree(north, south, find_rules=True).rules.texts


@pytest.mark.parametrize("aggregation", ["plain", "secure"])
def test_a_rare_entry_and_an_identifier_reach_neither_the_coordinator_nor_the_model(aggregation):
    frame = orders(600)[["code", "label", "status"]]
    frame.loc[:3, ["code", "label"]] = "P99", "secret part"
    frame["patient_id"] = [
        f"ID{n}" if one == "done" else None for n, one in enumerate(frame.status)
    ]
    answers = []
    schema = schema_of(frame, aggregation=aggregation, answers=answers)
    assert set(schema.rules.texts) == {"code -> label", "status -> empty(patient_id)"}
    told = str(answers) + schema.model_dump_json()
    assert "secret" not in told and "ID1" not in told


def test_headers_that_name_a_start_and_an_end_need_no_other_evidence():
    rng = np.random.default_rng(0)
    before, after = -rng.integers(900, size=(2, 300)), rng.integers(1, 900, size=(2, 300))
    frame = pd.DataFrame(np.c_[before.T, after.T], columns=["StartLag", "a", "EndLag", "b"])
    assert schema_of(frame).rules.texts == ("StartLag <= EndLag",)


@pytest.mark.parametrize("aggregation", ["plain", "secure"])
def test_a_column_with_one_value_a_site_is_a_key_where_the_sites_differ(aggregation):
    parts = orders(300)[["code", "label"]]
    alike = [parts.assign(depot=depot) for depot in ("north", "south", "west")]
    differing = [frame.assign(label=frame["label"] + frame["depot"]) for frame in alike]
    settings = {"find_rules": True, "aggregation": aggregation}
    assert agree(*alike, **settings).rules.texts == ("code -> label",)
    assert agree(*differing, **settings).rules.texts == ("depot, code -> label",)


def test_bands_may_be_a_range_and_may_differ_by_a_category():
    rng = np.random.default_rng(5)
    age, sex = rng.integers(18, 91, 1500), rng.choice(["F", "M"], 1500)
    level = rng.normal(13, 1.5, 1500).round(1)
    frame = pd.DataFrame({"age": age, "sex": sex, "level": level})

    def derived(rows):
        return pd.DataFrame(
            {
                "working": np.where(rows["age"].between(25, 66), "yes", "no"),
                "low": np.where(rows["level"] < rows["sex"].map({"F": 12, "M": 13}), "yes", "no"),
                "invited": (rows["sex"] == "F") & rows["age"].between(50, 74),
            }
        )

    frame = frame.join(derived(frame))
    frame["result"] = pd.Series(rng.normal(30, 8, 1500).round(1)).where(frame.pop("invited"))
    rows = model_of(schema_of(frame, sites=1)).sample(1000, seed=0)
    wanted = derived(rows)
    assert rows["result"].notna().equals(wanted.pop("invited"))
    assert (rows[list(wanted)] == wanted).all(axis=None)


def test_the_orders_of_a_copy_go_without_saying():
    rng = np.random.default_rng(6)
    stay = rng.lognormal(1, 1, 300).round(2)
    frame = pd.DataFrame({"stay": stay, "copy": stay, "part": (stay * rng.random(300)).round(2)})
    assert found(frame, sites=1) in (
        {"copy = stay", "part <= stay"},
        {"stay = copy", "part <= copy"},
    )
