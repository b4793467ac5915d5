import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fedgen import FedgenError
from fedgen.config.compose import compose
from fedgen.privacy.counts import NoisyCounts, value_weights
from fedgen.protocol.fixed_point import SPACING
from fedgen.site.in_process import InProcess
from fedgen.site.policy import ReleasePolicy
from fedgen.site.private_policy import PrivatePolicy
from fedgen.tables.agree import private
from fedgen.tables.kinds import INTEGER
from fedgen.tables.queries.noisy_histograms import NoisyHistograms
from fedgen.tables.read import read_table
from fedgen.tables.survey import noisy_bins

SETTINGS = compose(["data=table", "data.path=unused.csv", "privacy=dp"])
CELLS = st.sampled_from(["a", "b", "7", "7.0", "1,5", "1e9", "007", "2020-01-31", "8:30", "NA", ""])
ROWS = st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=2, max_size=8)
NUMBER = {"kind": "number", "step": 0.5, "cuts": [4, 20]}
DATE = {"kind": "date", "step": 86400, "cuts": [18000]}
TEXT = {"kind": "category", "values": ["a"]}


class Noiseless(NoisyCounts):
    """Keeps what each mechanism would add its noise to, in units of its stated sensitivity."""

    def sums(self, share, sums):
        self.charge(pd.Series(np.concatenate(list(sums.values()))))
        return {}

    def frequent_values(self, name, cells, min_count):
        weights = value_weights(cells)
        named = {f"{c}={v}": weight for c in weights for v, weight in weights[c].items()}
        self.charge(pd.Series(named, dtype=float))
        return {}


class WithoutLedger(PrivatePolicy):
    """The private policy's mechanisms, with every charge left in `releases`."""

    release = ReleasePolicy.release

    def __init__(self, settings, noise=NoisyCounts):
        ReleasePolicy.__init__(self, settings)
        self.releases = []
        self._noise = noise(settings.privacy, charge=self.releases.append)

    def votes(self, count):
        return np.zeros(5)


@pytest.mark.parametrize(
    "query",
    [
        NoisyHistograms(which="kinds", counted={"x": {}, "y": {}}, searched={"y": {}, "z": {}}),
        NoisyHistograms(
            which="coarse",
            counted={"x": NUMBER, "y": DATE, "z": TEXT},
            searched={"y": TEXT, "z": TEXT},
        ),
    ],
    ids=lambda query: query.which,
)
@settings(max_examples=15)
@given(rows=ROWS)
def test_one_more_row_moves_each_release_by_at_most_its_sensitivity(query, rows):
    releases = []
    for some in (rows, rows[:-1]):
        frame = pd.DataFrame([("w", "w", "w"), *some], columns=["x", "y", "z"], dtype=object)
        table = read_table(frame, kinds=dict.fromkeys("xyz", "id"))
        policy = WithoutLedger(SETTINGS, Noiseless)
        InProcess({"north": table}, policy).federation().each(query)
        releases.append(policy.releases)
    assert releases[0]
    for with_row, without in zip(*releases, strict=True):
        assert np.linalg.norm(with_row.sub(without, fill_value=0)) <= 1 + 1e-9


def test_a_site_without_privacy_refuses_counts_that_ignore_min_count():
    sites = InProcess({"north": read_table(pd.DataFrame({"x": [1]}))}, ReleasePolicy(SETTINGS))
    with pytest.raises(FedgenError, match="only under privacy=dp"):
        sites.federation().each(NoisyHistograms(which="fine", counted={"x": NUMBER}))


def test_histogram_noise_has_the_scale_that_is_charged():
    charged = []
    noisy = NoisyCounts(SETTINGS.privacy, charge=charged.append)
    released = noisy.histograms("rows", {name: np.zeros(5000) for name in "abcd"})
    (release,) = charged
    assert np.std(list(released.values())) == pytest.approx(release.noise * 4**0.5, rel=0.04)


def test_the_parts_of_shared_noise_add_up_to_what_is_charged_and_fit_a_secure_sum():
    charged = []
    sites = [NoisyCounts(SETTINGS.privacy, 4, charged.append) for _ in range(4)]
    parts = torch.stack([site.sums(0.5, {"": torch.zeros(20_000)})[""] for site in sites])
    assert float(parts.sum(0).std()) == pytest.approx(charged[0].noise, rel=0.04)
    assert not (parts % SPACING).any()


def test_a_value_of_few_rows_stays_and_a_common_one_leaves():
    cells = pd.DataFrame({"c": ["common"] * 500 + [f"rare {n // 4}" for n in range(4000)]})
    # With such a delta the noisy threshold alone would let many of the rare ones through.
    noisy = NoisyCounts(SETTINGS.privacy.model_copy(update={"delta": 0.9}))
    assert noisy.frequent_values("common_values", cells, 5) == {"c": ["common"]}


def agree(frames, *overrides):
    run = compose(["data=table", "data.path=unused.csv", "privacy=dp", *overrides])
    tables = {f"site {n}": read_table(f, run.data.columns) for n, f in enumerate(frames)}
    policy = WithoutLedger(run)
    schema = private.agree(InProcess(tables, policy).federation())
    return {column.name: column for column in schema.columns}, policy.releases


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
    assert len(set(year.lows) & set(range(1990, 2020))) >= 15
    near = np.array(year.counts[:-1])[(np.array(year.highs) > 1980) & (np.array(year.lows) < 2035)]
    assert near.sum() == pytest.approx(2 * rows, rel=0.05)
    assert 0.0 in set(columns["dose"].lows) & set(columns["dose"].highs)


def test_a_group_far_from_the_rest_is_kept():
    rng, rows = np.random.default_rng(0), 10_000
    is_rare = rng.random(rows) < 0.015
    claim, code = is_rare * rng.integers(1000, 2000, rows), rng.integers(1, 3, rows)
    frame = pd.DataFrame({"claim": claim, "code": np.where(is_rare, -99, code)})
    columns, _ = agree([frame], "privacy.epsilon=30")
    assert columns["claim"].highs[-1] > 1500 and columns["code"].lows[0] <= -99


def test_a_heavy_tail_keeps_its_mean_and_round_amounts_their_step():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"paid": rng.lognormal(7, 1.2, 4000).astype(int), "limit": 1000 * rng.integers(1, 50, 4000)}
    )
    columns, _ = agree([frame], "privacy.epsilon=30")
    paid = columns["paid"]
    mean = np.average(np.add(paid.lows, paid.highs) / 2, weights=paid.counts[:-1])
    assert mean == pytest.approx(frame["paid"].mean(), rel=0.2)
    assert columns["limit"].step == 1000


def test_a_word_among_numbers_is_missing_unless_the_numbers_are_codes():
    rng = np.random.default_rng(0)
    good = pd.DataFrame(
        {"bmi": rng.normal(25, 4, 900).round(3), "icd": rng.choice(["428", "250"], 900)}
    )
    columns, _ = agree(
        [good, good, pd.DataFrame({"bmi": ["ERR"] * 900, "icd": "V57"})], "privacy.epsilon=20"
    )
    assert columns["bmi"].kind == "number" and columns["bmi"].counts[-1] > 700
    assert columns["icd"].values == ("250", "428", "V57")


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


def test_noise_seldom_carries_a_column_far_past_its_real_ends():
    rng = np.random.default_rng(0)
    pulses, deviation = np.sort(rng.normal(85, 10, 3000).round()), 7

    def noisy_counts(bins):
        return np.diff(np.searchsorted(pulses, bins))[:, 0] + rng.normal(0, deviation, len(bins))

    runs_too_far = 0
    for _ in range(400):
        coarse = noisy_bins.public_bins(INTEGER, 1, None, None)
        counts = noisy_counts(coarse)
        is_kept = noisy_bins.occupied(counts, deviation)
        pieces, parents = noisy_bins.split(coarse[is_kept], counts[is_kept], deviation)
        rows = noisy_bins.confirmed(
            noisy_counts(pieces), deviation, parents, counts[is_kept], deviation
        )
        runs_too_far += pieces[rows > 0].min() < 32 or pieces[rows > 0].max() > 140
    assert runs_too_far <= 12
