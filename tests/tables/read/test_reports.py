"""Sheets that were laid out for a reader give their records, or an error."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedgen.errors import FedgenError
from fedgen.tables.read import read_table
from fedgen.tables.read.line_by_line import read_site_table


def records(seed=0, rows=60):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "ward": np.repeat(list("ABC"), rows // 3),
            "sex": rng.choice(["F", "M"], rows),
            "pulse": rng.integers(50, 131, rows),
            "cost": rng.gamma(2, 40, rows).round(2),
        }
    )


def saved(frame, folder, suffix="csv", **options):
    path = folder / f"rows.{suffix}"
    (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=False, **options)
    return path


def assert_reads_as(path, frame):
    pd.testing.assert_frame_equal(read_table(path).frame, read_table(frame).frame)


def summary(rows, label, statistic):
    numbers = rows.select_dtypes("number").agg(statistic).round(2)
    return pd.DataFrame([{**label, **numbers}])


@pytest.mark.parametrize("label", [{"ward": "Subtotal"}, {"ward": "Välisumma"}, {}], ids=str)
@pytest.mark.parametrize("columns", [["ward", "sex", "pulse"], ["ward", "sex", "pulse", "cost"]])
@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}], ids=str)
def test_subtotals_and_their_total_are_no_records(tmp_path, label, columns, options):
    frame, parts = records()[columns], []
    for _, group in frame.groupby("ward"):
        parts += [group, summary(group, label, "sum")]
    report = pd.concat([*parts, summary(frame, label, "sum")])
    assert_reads_as(saved(report, tmp_path, **options), frame)


@pytest.mark.parametrize("labels", [("Mean", "SD"), ("Keskiarvo", "Hajonta")], ids=str)
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_mean_and_a_deviation_are_no_records(tmp_path, labels, suffix):
    frame = records()
    below = [summary(frame, {"ward": w}, s) for w, s in zip(labels, ("mean", "std"), strict=True)]
    assert_reads_as(saved(pd.concat([frame, *below]), tmp_path, suffix), frame)


@given(seed=st.integers(0, 10**6), top=st.sampled_from([2, 5, 100]), width=st.integers(1, 3))
def test_no_record_is_taken_for_a_summary(tmp_path_factory, seed, top, width):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, top, (40, width)) * rng.choice([1, 50])).add_prefix("x")
    frame["ward"] = rng.choice(np.array(["A", "B", None]), 40, p=[0.45, 0.45, 0.1])
    assert len(read_table(saved(frame, tmp_path_factory.mktemp("rows")))) == 40


def test_a_merged_cell_fills_its_rows(tmp_path):
    book = openpyxl.load_workbook(path := saved(frame := records(), tmp_path, "xlsx"))
    for first in (2, 22, 42):
        book.active.merge_cells(f"A{first}:A{first + 19}")
    book.save(path)
    assert_reads_as(path, frame)


@pytest.mark.parametrize(
    ("top", "step"),
    [("stay,patient\nward,sex\n", 1), ("a,b\nc,d\n", 4), ("ward,sex\n,at birth\n", 1)],
)
def test_a_second_header_row_over_categories_is_refused(tmp_path, top, step):
    path = saved(records()[["ward", "sex"]][::step], tmp_path, header=False)
    path.write_text(top + path.read_text())
    with pytest.raises(FedgenError, match=r"line 2: .* second row of the header"):
        read_table(path)


@pytest.mark.parametrize("way", ["csv", "xlsx", "blank lines"])
def test_a_lone_column_keeps_its_empty_cells(tmp_path, way):
    frame = pd.DataFrame({"pulse": [np.nan, 61, 72, np.nan, np.nan, 88, 64]})
    path = saved(frame, tmp_path, "xlsx" if way == "xlsx" else "csv")
    if way == "blank lines":
        path.write_text(path.read_text().replace('""', "") + "\n\n")
    assert_reads_as(path, frame)


def test_a_first_record_may_have_rare_values(tmp_path):
    frame = records()
    frame.loc[0, ["ward", "sex"]] = ["none", "unknown"]
    assert_reads_as(saved(frame, tmp_path), frame)


def with_rows_below_groups(frame, make):
    return pd.concat(
        part for _, group in frame.groupby("ward") for part in (group, *make(group))
    ).reset_index(drop=True)


def test_each_group_may_have_statistics_in_any_language(tmp_path):
    def statistics(group):
        return [summary(group, {"ward": f"{s}-arvo"}, s) for s in ("count", "mean", "std", "max")]

    frame = records()
    assert_reads_as(saved(with_rows_below_groups(frame, statistics), tmp_path), frame)


@pytest.mark.parametrize("flaw", ["groups of one", "rounded", "deleted row", "nested"])
def test_subtotals_need_not_be_neat(tmp_path, flaw):
    sizes = [1, 30, 2, 1, 17, 9] if flaw == "groups of one" else 10
    frame = records().assign(ward=np.repeat(list("ABCDEF"), sizes))

    def subtotals(group):
        yield summary(group, {"ward": "小計"}, "sum")
        if flaw == "nested" and (end := group.index[-1] + 1) % 20 == 0:
            yield summary(frame[end - 20 : end], {"ward": "合計"}, "sum")

    report = with_rows_below_groups(frame, subtotals)
    if flaw == "rounded":
        frame, report = frame.round(), report.round()
    if flaw == "deleted row":
        frame, report = frame.drop(3), report.drop(3)
    assert_reads_as(saved(report, tmp_path), frame)


def test_total_may_be_a_category(tmp_path):
    frame = records().assign(ward=["Partial", "Total", "Total"] * 20, sex=["F", None, None] * 20)
    assert_reads_as(saved(frame, tmp_path), frame)


def test_a_private_site_leaves_out_what_one_row_shows_to_be_a_summary(tmp_path):
    kept = "A,F,61\nSD,M,72\nAverage,,80\nTotal knee,,66\n"
    summaries = "Subtotal,,133\nA Subtotal,,133\nZwischensumme,,9\n,Total,279\nMean,,69.75\nSD,,8\n"
    (path := tmp_path / "rows.csv").write_text(f"ward,sex,pulse\n{summaries}{kept}")
    assert read_site_table(path, None).frame["pulse"].tolist() == ["61", "72", "80", "66"]


@pytest.mark.parametrize("label", ["Grand Total", "Yhteensä"])
def test_a_pivot_table_has_its_subtotals_above_their_rows(tmp_path, label):
    frame, parts = records(), []
    for ward, group in frame.groupby("ward"):
        parts += [summary(group, {"ward": ward}, "sum"), group]
    total = summary(frame, {"ward": label}, "sum")
    for report in ([*parts, total], [total, frame]):
        assert_reads_as(saved(pd.concat(report)[frame.columns], tmp_path), frame)


def test_a_mean_of_one_column_is_no_record(tmp_path):
    frame = records()
    mean = summary(frame[["pulse"]], {"ward": "Average"}, "mean").round(1)
    assert_reads_as(saved(pd.concat([frame, mean]), tmp_path), frame)


def test_a_payment_of_the_charges_above_it_is_a_record(tmp_path):
    charges = records()[["ward", "cost"]].assign(ward=np.repeat(list("ABCDEF"), 10), entry="charge")
    ledger = with_rows_below_groups(
        charges, lambda rows: [summary(rows, {"ward": rows.ward.iloc[0], "entry": "paid"}, "sum")]
    )
    ledger["day"] = pd.date_range("2024-01-01", periods=len(ledger))
    assert len(read_table(saved(ledger, tmp_path))) == len(ledger)


@pytest.mark.parametrize("step", [1, -1])
def test_doses_that_double_are_records(tmp_path, step):
    assert (
        len(read_table(saved(pd.DataFrame({"dose": 2 ** np.arange(20)[::step]}), tmp_path))) == 20
    )


@pytest.mark.parametrize("word", ["SD", "Sum", "Median"])
def test_a_record_with_a_gap_may_be_named_like_a_summary(tmp_path, word):
    frame = records()
    frame.loc[30, ["ward", "sex"]] = [word, None]
    assert_reads_as(saved(frame, tmp_path), frame)


@pytest.mark.parametrize(
    "amounts", [[1.5, 1, 262144, -1, 262145], [1e6, 2e6, 0.6, 9e6, 1]], ids=str
)
def test_a_record_that_is_near_another_sums_up_nothing(tmp_path, amounts):
    assert len(read_table(saved(pd.DataFrame({"amount": amounts}), tmp_path))) == len(amounts)
