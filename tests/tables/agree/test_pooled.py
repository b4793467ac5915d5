"""Under secure aggregation, `min_count` holds for all sites together."""

import json
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
import torch
from clinics import SETTINGS, about, agree, clinic, in_process, round_trip
from hypothesis import given, settings
from hypothesis import strategies as st

from fedgen import FedgenError
from fedgen.tables.agree import agreement
from fedgen.tables.queries.value_census import ValueCensus
from fedgen.tables.read import read_table
from fedgen.tables.site_table import ColumnSelection
from fedgen.tables.survey import fingerprints


def dealt(frame, sites):
    return [frame.iloc[start::sites] for start in range(sites)]


def pooled(frame, sites=3, **options):
    return agree(*dealt(frame, sites), aggregation="secure", **options)


def drawn(column, count=50_000):
    """Numbers as a model would give them that had learned the column's counts."""
    rng, shares = np.random.default_rng(0), np.array(column.counts) / sum(column.counts)
    return column.numbers(rng.choice(column.size, count, p=shares) + rng.random(count))


@given(
    sites=st.lists(st.dictionaries(st.integers(0, 3000), st.integers(1, 10**6)), min_size=1),
    secret=st.binary(min_size=32, max_size=32),
)
def test_the_summed_table_gives_each_fingerprint_its_total_rows(sites, secret):
    expected, tables, capacity = {}, [], sum(map(len, sites))
    for at_site in sites:
        keyed = {fingerprints.fingerprint(b"%d" % v, secret): rows for v, rows in at_site.items()}
        entries = {
            key: fingerprints.FingerprintCount(rows, 1, key % 7, 1) for key, rows in keyed.items()
        }
        tables.append(fingerprints.filled_table(entries, capacity))
        expected |= {key: expected.get(key, 0) + rows for key, rows in keyed.items()}
    found = fingerprints.read_table(sum(tables))
    assert {key: entry.rows for key, entry in found.items()} == expected
    assert all(entry.column == key % 7 for key, entry in found.items())
    assert sum(entry.holders for entry in found.values()) == capacity


def test_a_full_table_is_read_and_an_overfull_one_is_an_error():
    keys = np.random.default_rng(0).integers(2**62, size=20_000).tolist()
    entries = dict.fromkeys(keys, fingerprints.FingerprintCount(1, 2, 3, 1))
    assert fingerprints.read_table(fingerprints.filled_table(entries, len(keys))) == entries
    with pytest.raises(FedgenError, match="cannot be read"):
        fingerprints.read_table(fingerprints.filled_table(entries, 100))


def test_five_rows_at_five_sites_keep_a_value_and_four_never_show_it():
    long = "é" * 100
    jobs = [long] * 5 + ["secret agent"] * 4 + ["cook"] * 41
    tables = {
        f"site {n}": read_table(frame)
        for n, frame in enumerate(dealt(pd.DataFrame({"j": jobs}), 5))
    }
    sites = in_process(tables, SETTINGS.data, "secure")
    (column,) = agreement.agree(sites.federation()).columns
    assert column.values == ("cook", long) and list(column.counts[:2]) == about([41, 5])
    # Even before masking, it is in no message. The same search finds the value that is common.
    said = b""
    for message in (message for said in sites.transcript for message in (said.query, said.reply)):
        said += json.dumps(message.to_payload().fields).encode()
        for tensor in message.tensors().values():
            for rows in range(1, 11):
                said += (tensor // rows).to(torch.int32).numpy().tobytes()
    assert b"cook" in said and b"secret" not in said


def test_a_site_gives_pooled_counts_only_under_secure_aggregation():
    sites = in_process({"north": read_table(pd.DataFrame({"j": ["a"]}))}, SETTINGS.data)
    query = ValueCensus(selection=ColumnSelection(kinds={"j": "category"}), max_numbers=9)
    with pytest.raises(FedgenError, match="only under aggregation=secure"):
        sites.federation().total(query, query.zero())


def test_forty_tiny_sites_keep_a_skewed_columns_mean_and_tail():
    ranks = (np.arange(720) + 0.5) / 720
    cost = np.exp(7 + 1.4 * np.array([NormalDist().inv_cdf(rank) for rank in ranks])).round(2)
    frame = pd.DataFrame({"cost": np.random.default_rng(0).permutation(cost)})
    (column,) = pooled(frame, 40).columns
    assert drawn(column).mean() == pytest.approx(cost.mean(), rel=0.1)
    assert np.quantile(drawn(column), 0.99) == pytest.approx(np.quantile(cost, 0.99), rel=0.2)
    assert column.highs[-1] <= np.sort(cost)[-5]


@settings(max_examples=15)
@given(
    centre=st.sampled_from([0, -40, 37.5, 1.7e9]),
    spread=st.sampled_from([0.5, 30, 1e5]),
    rows=st.sampled_from([40, 400, 4000]),
    seed=st.integers(0, 1000),
)
def test_bins_find_any_column_and_enough_rows_lie_at_or_beyond_its_ends(centre, spread, rows, seed):
    values = np.sort(np.random.default_rng(seed).normal(centre, spread, rows).round(3))
    (column,) = pooled(pd.DataFrame({"x": values}), hide_tails=True).columns
    assert values[4] <= column.lows[0] < values[rows // 4]
    assert values[-5] >= column.highs[-1] > values[-rows // 4]
    assert np.median(drawn(column, 2000)) == pytest.approx(np.median(values), abs=0.3 * spread)


def test_a_large_table_follows_its_tail_but_not_to_an_outlier():
    pay = np.random.default_rng(0).normal(50_000, 8000, 6000).round()
    frame = pd.DataFrame({"pay": np.r_[pay, 9e6]})
    hidden, followed = (pooled(frame, hide_tails=h).columns[0].highs[-1] for h in (True, False))
    assert hidden <= np.sort(pay)[-4] and hidden < followed < 50_000 + 4 * 8000


def test_a_clinics_table_keeps_its_kinds_and_declared_ends():
    frame = clinic(300, 1)
    schema = pooled(frame, 4, columns={"height": {"min": 100, "max": 250}})
    assert schema.column_kinds == agree(frame).column_kinds
    assert (schema.by_name["height"].lows[0], schema.by_name["height"].highs[-1]) == (100, 250)
    back = round_trip(schema, frame)
    for name in ("sex", "ward", "zip", "height"):
        assert back[name].tolist() == frame[name].tolist()
    assert (back["admitted"] == frame["admitted"]).mean() > 0.9


def test_spellings_are_merged_unless_a_site_tells_them_apart():
    def values(*sites):
        frames = [pd.DataFrame({"v": cells * 9}) for cells in sites]
        schema = agree(*frames, aggregation="secure", columns={"v": {"kind": "category"}})
        return schema.columns[0].values

    assert values(["TRUE"], [True], [True]) == ("True",)
    assert values(["TRUE"], ["TRUE"], ["TRUE"]) == ("TRUE",)
    assert values(["250", "250.0"], ["250"], ["250"]) == ("250", "250.0")


def test_no_cell_of_a_histogram_holds_just_one_possible_value():
    ages = [age for age in range(20, 60) for _ in range(1 if age == 41 else 12)]
    tables = {
        str(i): read_table(at_site)
        for i, at_site in enumerate(dealt(pd.DataFrame({"age": ages}), 3))
    }
    sites = in_process(tables, SETTINGS.data.model_copy(update={"hide_tails": False}), "secure")
    agreement.agree(sites.federation())
    asked = [
        said.query.columns["age"]
        for said in sites.transcript
        if said.query.name() == "remaining_rows"
    ]
    assert asked
    for column in asked:
        cell = np.searchsorted(column.edges, 41)
        low, high = column.edges[cell - 1 : cell + 1]
        assert len(set(range(int(low) + 1, int(high) + 1)) - set(column.values)) > 1
