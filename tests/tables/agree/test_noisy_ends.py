import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fedgen.tables.agree.noisy.drafts import Draft
from fedgen.tables.agree.noisy.tails import tails_of
from fedgen.tables.read import ColumnSpec


@pytest.mark.parametrize(
    ("draw", "ends", "slack"),
    [
        (lambda rng, n: rng.integers(1, 17, n), (1, 16), 0),
        (lambda rng, n: rng.integers(-40, 0, n), (-40, -1), 0),
        (lambda rng, n: rng.exponential(12, n).clip(0, 72).round() + 18, (18, 90), 0),
        (lambda rng, n: rng.integers(3000, 9000, n), (3000, 9000), 200),
        (
            lambda rng, n: np.where(rng.random(n) < 0.01, 9e4, rng.integers(9e3, size=n)),
            (0, 9e4),
            7e3,
        ),
    ],
)
def test_the_counts_of_its_tails_find_where_a_column_ends(draw, ends, slack):
    rng, found = np.random.default_rng(0), []
    values, edges = draw(rng, 30_000), np.unique(np.linspace(-64, 2 * ends[1] + 64, 200).round())
    for _ in range(9):
        counts = np.histogram(values, edges)[0] + rng.normal(0, 20, len(edges) - 1)
        pair = []
        for tail in tails_of(edges, counts, 20, (-1e18, 1e18)):
            held = np.histogram(values + 0.5, np.sort(tail.edges))[0][:: tail.outward]
            pair.append(tail.end(held + rng.normal(0, 10, len(held)), 10))
        found.append((pair[0], pair[1] - 1))
    assert np.median(found, axis=0) == pytest.approx(ends, abs=slack)


def upper_ends(values, deviation, repeats):
    rng, edges = np.random.default_rng(0), np.unique(np.linspace(0, values.max() + 1, 200).round())
    _, tail = tails_of(edges, np.histogram(values, edges)[0], deviation, (-1e18, 1e18))
    held = np.histogram(values + 0.5, tail.edges)[0]
    noises = rng.normal(0, deviation, (repeats, len(held)))
    return np.array([tail.end(held + noise, deviation) - 1 for noise in noises])


@pytest.mark.parametrize(
    "shape", [stats.lognorm(0.5, scale=3e3), stats.gamma(3, scale=500), stats.norm(1700, 100)]
)
def test_a_tail_that_fades_into_the_noise_ends_near_its_last_row(shape):
    values = shape.ppf((np.arange(30_000) + 0.5) / 30_000).round()
    found = np.median(upper_ends(values, 10, 20))
    assert found == pytest.approx(values.max(), abs=0.15 * np.ptp(values))


def test_noise_seldom_adds_a_value_to_a_scale():
    assert (upper_ends(np.arange(7000) % 7 + 1, 10, 400) == 7).mean() > 0.97


def test_noise_in_empty_bins_does_not_move_a_tail_past_the_last_value():
    draft = Draft("grade", "integer", is_declared=False, step=1, edges=np.arange(1.0, 33))
    draft.limits = (-1e18, 1e18)
    draft.narrow(np.r_[[1000] * 16, [70] * 15, 0, 0], 69, is_first=False)
    assert draft.tail_cells().upper[0] <= 17


def test_a_far_group_that_only_the_coarse_bins_show_is_kept():
    claims = np.r_[np.zeros(9000), np.linspace(2048, 8191, 700)]
    draft = Draft.of("claim", ColumnSpec(kind="integer"), None, 0)
    for is_first in (True, False):
        counts = np.histogram(claims, draft.edges)[0]
        draft.narrow(np.r_[counts, 0, 0], 70, is_first=is_first)
    assert draft.edges[-1] < 2048
    draft.find_ends(np.zeros(sum(len(t.edges) - 1 for t in draft.tails)), 10)
    assert (draft.edges[0], draft.edges[-1]) == (0, 8192)


@given(
    start=st.sampled_from([-1e15, -500, 0, 1, 20_000, 1e15]),
    width=st.sampled_from([1, 40, 1e9]),
    room=st.sampled_from([0, 3, 1e18]),
    deviation=st.sampled_from([0.1, 10, 1e4]),
    seed=st.integers(0, 1000),
)
def test_any_counts_give_an_end_within_the_tail(start, width, room, deviation, seed):
    rng, edges = np.random.default_rng(seed), start + width * np.arange(21.0)
    limits = (edges[0] - room, edges[-1] + room)
    for tail in tails_of(edges, rng.uniform(0, 50 * deviation, 20), deviation, limits):
        cells = len(tail.edges) - 1
        counts = deviation * rng.normal(30 * rng.uniform(0.3, 1) ** np.arange(cells))
        end = tail.end(counts, deviation)
        assert end == round(end) and tail.edges.min() <= end <= tail.edges.max()
