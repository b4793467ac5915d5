"""The noise is never seeded, so each bound here is many deviations wide."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedgen import FedgenError
from fedgen.config.compose import compose
from fedgen.privacy.counts import NoisyCounts, value_weights
from fedgen.site.in_process import InProcess
from fedgen.site.policy import ReleasePolicy
from fedgen.site.private_policy import PrivatePolicy
from fedgen.tables.agree import agreement
from fedgen.tables.queries.column_headers import ColumnHeaders
from fedgen.tables.queries.noisy_histograms import NoisyHistograms
from fedgen.tables.queries.noisy_tails import NoisyTails
from fedgen.tables.read import read_table

SETTINGS = compose(["data=table", "data.path=unused.csv", "privacy=dp"])
CELLS = st.sampled_from(["a", "b", "7", "7.0", "1.5", "1e9", "007", "2020-01-31", "NA", ""])
ROWS = st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=2, max_size=12)
NUMBER = {"kind": "number", "step": 0.5, "edges": [0, 4, 20, 50]}
DATE = {"kind": "date", "step": 86400, "edges": [0, 18000, 30000]}
TAILS = {"kind": "number", "step": 0.5, "lower": [0, 2, 4], "upper": [10, 20, 50]}
TEXT = {"kind": "category", "values": ["a"]}


class Noiseless(NoisyCounts):
    """Keeps what each mechanism would add its noise to, in units of its stated sensitivity."""

    def histograms(self, name, counts):
        self.releases.append(pd.Series(np.concatenate(list(counts.values())) / len(counts) ** 0.5))
        return {}

    def sparse_histograms(self, name, cells, sizes):
        return self.frequent_values(name, cells, 0)

    def frequent_values(self, name, cells, min_count):
        weights = value_weights(cells)
        named = {f"{c}={v}": weight for c in weights for v, weight in weights[c].items()}
        self.releases.append(pd.Series(named, dtype=float))
        return {}


class WithoutLedger(PrivatePolicy):
    """The private policy's mechanisms, with every charge left in `noise.releases`."""

    release = ReleasePolicy.release

    def __init__(self, settings, noise=NoisyCounts):
        ReleasePolicy.__init__(self, settings)
        self._noise = noise(settings.privacy)


@pytest.mark.parametrize(
    "query",
    [
        ColumnHeaders(),
        NoisyHistograms(which="coarse", counted={"x": NUMBER}, searched={"y": TEXT, "z": TEXT}),
        NoisyHistograms(which="counts", counted={"x": NUMBER, "y": DATE, "z": TEXT}),
        NoisyTails(columns={"x": TAILS, "y": TAILS, "z": TAILS}),
    ],
    ids=lambda query: query.ledger_entry(),
)
@given(rows=ROWS)
def test_one_more_row_moves_each_release_by_at_most_its_sensitivity(query, rows):
    releases = []
    for some in (rows, rows[:-1]):
        frame = pd.DataFrame([("w", "w", "w"), *some], columns=["x", "y", "z"], dtype=object)
        table = read_table(frame, dict.fromkeys("xyz", "id"))
        # Read as identifiers, so that the reader's own checks let every mixture through.
        table.cells.specs.clear()
        policy = WithoutLedger(SETTINGS, Noiseless)
        InProcess({"north": table}, policy).federation().each(query)
        releases.append(policy.noise.releases)
    assert releases[0]
    for with_row, without in zip(*releases, strict=True):
        assert np.linalg.norm(with_row.sub(without, fill_value=0)) <= 1 + 1e-9


def test_a_site_without_privacy_refuses_counts_that_ignore_min_count():
    sites = InProcess({"north": read_table(pd.DataFrame({"x": [1]}))}, ReleasePolicy(SETTINGS))
    with pytest.raises(FedgenError, match="only under privacy=dp"):
        sites.federation().each(NoisyHistograms(which="counts", counted={"x": NUMBER}))


def test_histogram_noise_has_the_scale_that_is_charged():
    noisy = NoisyCounts(SETTINGS.privacy)
    released = noisy.histograms("counts", {name: np.zeros(5000) for name in "abcd"})
    (release,) = noisy.releases
    assert np.std(list(released.values())) == pytest.approx(release.noise * 4**0.5, rel=0.04)


def test_a_sparse_histogram_has_the_noise_of_one_and_shares_out_each_row():
    noisy = NoisyCounts(SETTINGS.privacy)
    cells = pd.DataFrame({"a": [0.0] * 9000 + [1.0] * 1000, "b": [None] * 9000 + [0.0] * 1000})
    released = noisy.sparse_histograms("tails", cells, {"a": 2, "b": 20_000})
    (release,) = noisy.releases
    assert np.std(released["b"][1:].numpy()) == pytest.approx(release.noise, rel=0.04)
    assert released["a"].tolist() == pytest.approx([9000, 1000 / 2**0.5], abs=8 * release.noise)


def test_a_value_of_few_rows_stays_and_a_common_one_leaves():
    cells = pd.DataFrame({"c": ["common"] * 500 + [f"rare {n // 4}" for n in range(4000)]})
    # With such a delta the noisy threshold alone would let many of the rare ones through.
    noisy = NoisyCounts(SETTINGS.privacy.model_copy(update={"delta": 0.9}))
    assert noisy.frequent_values("common_values", cells, 5) == {"c": ["common"]}


def agree(frames, *overrides):
    settings = compose(["data=table", "data.path=unused.csv", "privacy=dp", *overrides])
    tables = {f"site {n}": read_table(f, settings.data.columns) for n, f in enumerate(frames)}
    policy = WithoutLedger(settings)
    schema = agreement.agree(InProcess(tables, policy).federation())
    return {column.name: column for column in schema.columns}, policy.noise.releases


def test_noisy_counts_find_each_columns_kind_and_range():
    rng, rows = np.random.default_rng(0), 3000
    frame = pd.DataFrame(
        {
            "ward": rng.choice(["A", "J45.0", "00501"], rows),
            "year": rng.integers(1990, 2020, rows),
            "dose": np.where(rng.random(rows) < 0.5, 0, rng.normal(37, 1, rows).round(1)),
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(700, size=rows), "D"),
            "name": [f"person {number}" for number in range(rows)],
        }
    )
    columns, _ = agree([frame, frame], "privacy.epsilon=50")
    assert [c.kind for c in columns.values()] == ["category", "integer", "number", "date", "id"]
    assert columns["ward"].values == ("00501", "A", "J45.0")
    year = columns["year"]
    held = np.array(year.counts[:-1])[(np.array(year.highs) >= 1990) & (np.array(year.lows) < 2020)]
    assert len(held) >= 15
    assert held.sum() == pytest.approx(2 * rows, rel=0.05)
    assert 0.0 in set(columns["dose"].lows) & set(columns["dose"].highs)


def test_a_group_far_from_the_rest_is_kept():
    rng, rows = np.random.default_rng(0), 10_000
    is_rare = rng.random(rows) < 0.015
    claim, code = is_rare * rng.integers(1000, 2000, rows), rng.integers(1, 3, rows)
    frame = pd.DataFrame({"claim": claim, "code": np.where(is_rare, -99, code)})
    columns, _ = agree([frame], "privacy.epsilon=30")
    assert columns["claim"].highs[-1] > 1500 and columns["code"].lows[0] <= -99


def test_declared_columns_cost_nothing():
    frame = pd.DataFrame({"a": ["x"] * 3, "n": [1, 2, 3]})
    declared = "data.columns={a:{values:[x,y]},n:{kind:integer,min:0,max:9}}"
    columns, charged = agree([frame], declared)
    assert charged == []
    assert (columns["a"].values, columns["n"].lows) == (("x", "y"), tuple(range(10)))


def test_sites_with_different_columns_are_named():
    with pytest.raises(FedgenError, match="'b' is at site 0 but not at site 1"):
        agree([pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"A": [1]})])


def test_too_few_rows_or_a_lost_class_are_refused_with_the_cure():
    with pytest.raises(FedgenError, match=r"too few rows.*any column.*data.columns"):
        agree([pd.DataFrame({"n": range(10)})], "privacy.epsilon=0.5")
    rare = pd.DataFrame({"ill": ["no"] * 3000 + ["yes"] * 3, "sex": ["f", "m", "f"] * 1001})
    with pytest.raises(FedgenError, match="values of 'ill'"):
        agree([rare], "data.target=ill")
