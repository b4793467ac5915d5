"""Which rules the sites find by counting, and which they do not."""

import numpy as np
import pandas as pd
import pytest
from clinics import agree
from shops import days, orders, schema_of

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
        month=seen.month,
        index=(1000 * a / b / b).round(4),
    )
    assert found(frame) == {
        "rest = a + b - c",
        "fahrenheit = 1.8 * celsius + 32",
        "age = age(born, seen)",
        "month = month(seen)",
        "index = 1000 * a / b / b",
    }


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
