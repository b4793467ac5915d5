from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from clinics import SETTINGS
from hypothesis import given, settings
from hypothesis import strategies as st

from fedgen.site.policy import suppress_small_cells
from fedgen.tables.person.finding import with_people
from fedgen.tables.read import read_table
from fedgen.tables.read.dictionary import Dictionary
from fedgen.tables.report.fidelity_verdict import fidelity_faults
from fedgen.tables.report.review import Review, check_rules
from fedgen.tables.report.sections import judge
from fedgen.tables.rules.rulebook import RuleBook
from fedgen.tables.scores import gaps
from fedgen.tables.scores.comparison import compare
from fedgen.tables.scores.histograms import count, people_behind
from fedgen.tables.scores.suite import table_scores
from fedgen.tensors import count_tensors


def patients(seed, rows=1200):
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 90, rows)
    return pd.DataFrame(
        {
            "age": age,
            "pressure": (age + rng.normal(80, 8, rows)).round(1),
            "cost": rng.lognormal(7, 1.2, rows).round(2),
            "sex": rng.choice(["F", "M"], rows),
            "ward": rng.choice(["heart", "lung", "skin"], rows, p=[0.6, 0.37, 0.03]),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 3000, rows), "D"),
        }
    )


REAL, OTHER, HOLDOUT = patients(0), patients(1), patients(2, 400)


def review_of(synthetic, real=REAL):
    table = with_people(read_table(real), SETTINGS.data, Dictionary())
    samples = with_people(read_table(synthetic, kinds=table.kinds), SETTINGS.data, Dictionary())
    return Review.of_tables(table, samples, 5, None)


def verdict(name, synthetic, real=REAL, holdout=None):
    tables = compare(read_table(real), synthetic, holdout)
    scores = table_scores(tables, ("membership", *["near copies"] * (name == "disclosure")))
    metrics = judge(review_of(synthetic, real), scores).metrics
    return metrics[f"verdict.{name}"], metrics[f"verdict.{name}.reason"]


@pytest.mark.parametrize("rows", [60, 1200])
def test_a_second_real_sample_passes_and_no_pass_is_a_guarantee(rows):
    assert verdict("fidelity", OTHER[:rows], REAL[:rows])[0] == "pass"
    level, reason = verdict("disclosure", OTHER[:rows], REAL[:rows], HOLDOUT)
    assert level == "pass" and "no guarantee" in reason


@pytest.mark.parametrize(
    ("change", "level", "said"),
    [
        ({"cost": np.nan}, "fail", "'cost' is empty in the samples"),
        ({"cost": OTHER.cost.where(OTHER.index > 200)}, "warn", "'cost' is empty in 17%"),
        ({"sex": "M"}, "fail", "'sex' has one value"),
        ({"cost": 1e9}, "fail", "'cost' has one value"),
        ({"ward": OTHER.ward.replace("skin", "lung")}, "warn", "rows have: 'skin'"),
        (
            {"cost": OTHER.cost.clip(upper=OTHER.cost.quantile(0.97))},
            "warn",
            "upper tail of 'cost'",
        ),
        ({"cost": OTHER.cost * 3}, "fail", "distribution of 'cost'"),
        ({"age": REAL.age}, "fail", "between 'age' and 'pressure'"),
    ],
)
def test_one_fault_decides_and_is_the_one_reason(change, level, said):
    found, reason = verdict("fidelity", OTHER.assign(**change))
    assert found == level and said in reason and "\n" not in reason


def outcomes(seed, share, rate):
    """Exactly this share of 2,000 patients is in a group, whose events have this rate."""
    group = np.arange(2000) < share * 2000
    event = np.arange(2000) * 0.618034 % 1 < np.where(group, rate, 0.32)
    sex = np.random.default_rng(seed).choice(["F", "M"], 2000)
    return pd.DataFrame({"site": np.where(group, "small", "large"), "sex": sex, "event": 1 * event})


@pytest.mark.parametrize(("share", "rate"), [(0.1, 0.45), (0.03, 0.65)])
def test_a_relation_that_is_lost_in_a_small_group_fails(share, rate):
    real = outcomes(0, share, rate)
    level, reason = verdict("fidelity", outcomes(1, share, 0.32), real)
    assert level == "fail" and "between 'site' and 'event' beyond doubt" in reason
    assert verdict("fidelity", outcomes(1, share, rate - 0.03), real)[0] == "pass"


def test_a_relation_that_chance_or_hidden_cells_explain_is_not_lost():
    unrelated = outcomes(1, 0.03, 0.32)
    assert verdict("fidelity", unrelated, outcomes(0, 0.03, 0.42))[0] == "pass"
    review = review_of(unrelated, real := outcomes(0, 0.03, 0.32))
    # Each site has a few patients of the group, and hides the rarer of their outcomes.
    sites = [released(read_table(real[start::7]), review.grid, 5) for start in range(7)]
    hidden = {name: sum(site[name] for site in sites) for name in review.real}
    assert not fidelity_faults(replace(review, real=hidden))


def test_a_broken_rule_is_a_fault_and_a_kept_one_is_not():
    review = review_of(OTHER.assign(pressure=OTHER.pressure.where(OTHER.index >= 3, 10)))
    rules = check_rules(
        review.samples, RuleBook(texts=("age <= pressure", "ward, age, cost -> sex"))
    )
    (fault,) = fidelity_faults(replace(review, rules=rules))
    assert (fault.level, fault.size) == ("warn", 3 / 1200) and "age <= pressure" in fault.sentence


def test_the_worst_reason_comes_first():
    spoiled = OTHER.assign(ward=OTHER.ward.replace("skin", "lung"), seen=pd.NaT, sex="M")
    lines = verdict("fidelity", spoiled)[1].splitlines()
    assert [line.split("'")[1] for line in lines] == ["seen", "sex", "ward"]


def test_without_evidence_there_is_no_verdict_unless_a_fault_shows():
    assert verdict("fidelity", OTHER, REAL[:20])[0] is None
    level, reason = verdict("disclosure", OTHER)
    assert level is None and "holdout" in reason
    assert verdict("disclosure", REAL)[0] == "fail"


def test_near_copies_fail_though_no_row_is_equal():
    blurred = REAL[:150].assign(cost=REAL.cost + 0.01, pressure=REAL.pressure + 0.1)
    level, reason = verdict("disclosure", pd.concat([blurred, OTHER[150:]]))
    assert level == "fail" and "nearly copy" in reason


def test_rows_that_many_people_share_are_no_copies():
    few = ["sex", "ward"]
    assert verdict("disclosure", REAL[few], REAL[few], HOLDOUT[few])[0] == "pass"


def test_dates_of_one_patient_fail_and_other_patients_own_dates_do_not():
    def visits(rows, first_day):
        """One patient has a sixth of the rows, on four days."""
        rows = rows.assign(patient_id=[f"P{max(n, 199):05}" for n in rows.index])
        days = pd.Timestamp(first_day) + pd.to_timedelta(rows.index % 4, "D")
        return rows.assign(seen=rows.seen.where(rows.index >= 200, days))

    real = visits(REAL, "2021-03-04")
    leaky = OTHER.assign(seen=OTHER.seen.where(OTHER.index >= 612, real.seen[0]))
    level, reason = verdict("disclosure", leaky, real, HOLDOUT)
    assert level == "fail" and "51% of the samples, 'seen'" in reason and "2021" not in reason
    assert verdict("disclosure", visits(OTHER, "2023-05-06"), real, HOLDOUT)[0] == "pass"


def released(table, grid, min_count):
    counts = count_tensors(count(table, grid))
    people = counts | people_behind(counts, table, grid)
    return {
        name: cells.numpy()
        for name, cells in suppress_small_cells(counts, people, min_count).items()
    }


@settings(max_examples=5)
@given(cut=st.integers(1, 299), seed=st.integers(0, 99))
def test_counts_of_sites_add_up_and_hidden_cells_never_raise_an_error(cut, seed):
    review = review_of(OTHER.assign(cost=OTHER.cost * 1.5), real := patients(seed, 300))
    sites = [read_table(real).take(rows) for rows in np.split(np.arange(300), [cut])]
    exact, hidden = ([released(site, review.grid, least) for site in sites] for least in (1, 5))
    for name, cells in review.real.items():
        assert np.array_equal(exact[0][name] + exact[1][name], cells)
    partial = replace(
        review, real={name: hidden[0][name] + hidden[1][name] for name in review.real}
    )
    for suppressed, whole in (
        (partial.value_gaps, review.value_gaps),
        (partial.pair_gaps, review.pair_gaps),
    ):
        assert all(suppressed[key].error <= whole[key].error + 1e-9 for key in whole)


def test_a_cell_of_few_people_is_hidden_however_many_rows_they_have():
    review = review_of(OTHER)
    people = np.where(REAL.ward == "skin", REAL.index % 4, REAL.index + 4)
    counts = released(replace(read_table(REAL), people=people), review.grid, 5)
    ward = review.grid.axes[4]
    assert (gaps.shares(counts, "shape", ward) > 0).tolist() == [True, True, False, False]
    assert counts["pairs"][(review.grid.pairs() == (3, 4)).all(axis=1)][0, :, 2].sum() == 0
