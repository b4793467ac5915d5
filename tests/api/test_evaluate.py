import json

import numpy as np
import pandas as pd
import pytest

from fedgen import FedgenError
from fedgen.api.evaluate import evaluate

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "name": [f"Person {number}" for number in range(200)],
        "<b>age</b>": RNG.integers(20, 80, 200),
        "sick": RNG.choice(["yes", "no"], 200),
    }
)


def test_the_command_scores_files_that_were_saved_differently(cli, tmp_path):
    ROWS[:100].to_csv(tmp_path / "real.csv", sep=";", index=False)
    ROWS[:100].drop(columns="name").iloc[:, ::-1].to_parquet(tmp_path / "fake.parquet")
    ROWS[100:].rename(columns=str.upper).to_excel(tmp_path / "test.xlsx", index=False)
    code, printed = cli(
        *("evaluate", "--real", tmp_path / "real.csv", "--synthetic", tmp_path / "fake.parquet"),
        *("--holdout", tmp_path / "test.xlsx", "--target", "Sick", "-o", tmp_path / "out"),
    )
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (code, metrics["exact_copies"], metrics["shape_error"]) == (0, 1, 0)
    assert "tstr_auc" in printed and "Fidelity: pass" in printed and "Disclosure: fail" in printed
    assert metrics == evaluate(ROWS[:100], ROWS[:100], holdout=ROWS[100:], target="sick").metrics
    page = (tmp_path / "out/report.html").read_text()
    assert page.count('<img alt="Columns"') == 2
    assert "Person" not in page
    assert "<b>" not in page


def test_mistakes_are_named():
    with pytest.raises(FedgenError, match="the synthetic table has no column 'sick'"):
        evaluate(ROWS, ROWS.drop(columns="sick"))
    with pytest.raises(FedgenError, match="Did you mean 'sick'"):
        evaluate(ROWS, ROWS, target="sik")
    with pytest.raises(FedgenError, match="identifier"):
        evaluate(ROWS, ROWS, target="name")
    with pytest.raises(FedgenError, match="only identifiers"):
        evaluate(ROWS[["name"]], ROWS)
    with pytest.raises(FedgenError, match="no rows"):
        evaluate(ROWS, ROWS[:0])


def test_a_columns_file_overrides_the_reading_and_a_run_is_never_overwritten(tmp_path):
    (tmp_path / "columns.yaml").write_text("sick: {kind: drop}")
    evaluation = evaluate(ROWS[:9], ROWS[:9].assign(sick="x"), columns=tmp_path / "columns.yaml")
    assert evaluation.metrics["shape_error"] == 0
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(FedgenError, match="holds a run"):
        evaluation.save(tmp_path)
