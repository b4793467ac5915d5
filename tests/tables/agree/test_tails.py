import numpy as np
import pandas as pd
from clinics import agree
from hypothesis import given, settings
from hypothesis import strategies as st


def sites(values, count):
    return [pd.DataFrame({"pay": part}) for part in np.array_split(values, count)]


def ends(frames, **options):
    column = agree(*frames, **options).columns[0]
    return column.lows[0], column.highs[-1]


def pay(seed, rows):
    return np.random.default_rng(seed).lognormal(10, 0.5, rows).round()


def test_a_tail_is_followed_across_sites_unless_tails_are_hidden():
    values = pay(0, 10_000)
    fifth = np.sort(values)[-5]
    assert ends(sites(values, 10), hide_tails=True)[1] < fifth < ends(sites(values, 10))[1]


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from([1, -1]))
def test_no_answer_depends_on_a_row_past_the_fence(seed, count, sign):
    values = pay(seed, 3000)
    # The fifth from the end, once the outlier is added.
    fence = np.sort(values)[-4] * 4 / 3 + 1
    said = []
    for outlier in (fence.round(), 1e9):
        said.append([])
        low, high = ends(sites(sign * np.r_[outlier, values], count), answers=said[-1])
        assert values.min() <= min(abs(low), abs(high)) and max(-low, high) <= values.max()
    assert said[0] == said[1]


def test_a_top_earner_above_a_small_high_group_stays_hidden():
    staff = np.random.default_rng(0).normal(50_000, 8000, 1000).round()
    board = [199_001, 200_502, 201_003, 202_504, 203_005]
    assert ends(sites(np.r_[staff, board, 300_123], 1))[1] < 203_005


def test_a_small_site_tells_nothing_of_its_tails():
    small, answers = pd.DataFrame({"pay": np.r_[pay(1, 50), 100_001]}), []
    agree(*sites(pay(0, 2000), 1), small, answers=answers)
    asked = [said["site 2"]["counts.pay"] for said in answers[2:-1]]
    assert asked and not any(map(any, asked))


def test_a_declared_end_stays():
    assert ends(sites(pay(0, 3000), 1), columns={"pay": {"max": 60_000}})[1] == 60_000


def test_a_code_for_unknown_that_no_site_can_name_moves_no_bound():
    frames = sites(pay(0, 4000), 4)
    clean = ends(frames)
    for frame in frames:
        frame.loc[:2, "pay"] = -999_999, -999_999, 9_999_999
    for frame in frames[:2]:
        frame.loc[3, "pay"] = 9_999_999
    low, high = ends(frames)
    assert low > 0 and high <= clean[1]


def test_a_few_negative_amounts_do_not_take_the_bound_across_zero():
    assert ends(sites(np.r_[-9000, -12_000, pay(0, 3000)], 2))[0] > 0
