from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from fedgen.tables.read import read_table
from fedgen.tables.scores.comparison import compare
from fedgen.tables.scores.suite import table_scores


def people(count, seed):
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 80, count)
    return pd.DataFrame(
        {
            "age": age,
            "pay": (age * 50 + rng.normal(0, 150, count)).round(2),
            "kg": np.where(rng.random(count) < 0.1, np.nan, rng.normal(70, 9, count)),
            "stage": np.array(["young", "middle", "old"])[(age - 20) // 20],
            "retired": np.where(age + rng.normal(0, 3, count) > 60, "yes", "no"),
            "town": rng.choice(["a", "b", None], count),
        }
    )


REAL, HOLDOUT, FRESH = people(600, 0), people(600, 1), people(600, 2)
SHUFFLED = pd.DataFrame(
    {c: REAL[c].sample(frac=1, random_state=n).values for n, c in enumerate(REAL)}
)
NOISE = SHUFFLED.assign(age=SHUFFLED["age"] + 100, pay=-1.5, kg=0.5, stage="x", retired="no")


def score(synthetic, *measures, real=REAL, holdout=HOLDOUT, target=None):
    tables = compare(read_table(real), synthetic, holdout, target=target)
    return table_scores(tables, measures) if measures else table_scores(tables)


def test_a_copy_is_faithful_and_gives_everything_away():
    scores = score(REAL, target="retired")
    assert scores["shape_error"] == scores["trend_error"] == scores["dcr_synthetic"] == 0
    assert scores["resemblance"] == pytest.approx(100)
    assert scores["utility"] > 99
    assert scores["privacy"] <= 1
    assert (scores["exact_copies"], scores["holdout_copies"]) == (1, 0)
    assert scores["dcr_nearer_train"] == scores["membership_leak"] == 1
    assert scores["membership_auc_low"] > 0.99
    assert scores["final"] == pytest.approx(75, abs=1)


def test_a_copy_cannot_be_told_from_its_original():
    scores = score(REAL[::-1], "detection", holdout=None)
    assert scores == pytest.approx({"detection_auc": 0.5, "discriminability": 100})


def test_a_fresh_sample_is_faithful_and_gives_nothing_away():
    scores = score(FRESH, target="retired")
    assert scores["shape_error"] < 0.06
    assert scores["detection_auc"] == pytest.approx(0.5, abs=0.06)
    assert min(scores["resemblance"], scores["discriminability"], scores["utility"]) > 94
    assert scores["tstr_auc"] == pytest.approx(scores["trtr_auc"], abs=0.02)
    assert scores["exact_copies"] == scores["membership_leak"] == 0
    assert scores["membership_auc_low"] < 0.5 < scores["membership_auc_high"]
    assert scores["dcr_nearer_train"] == pytest.approx(0.5, abs=0.08)
    assert scores["dcr_synthetic"] == pytest.approx(scores["dcr_holdout"], rel=0.2)


def test_shuffled_columns_keep_their_shapes_and_nothing_else():
    scores = score(SHUFFLED, target="pay")
    assert scores["shape_error"] == 0
    assert scores["trend_error"] > 0.2
    assert scores["detection_auc"] > 0.93
    assert scores["tstr_r2"] < 0.2 < 0.9 < scores["trtr_r2"]
    assert scores["utility"] < 35
    assert scores["privacy"] > 90


def test_noise_scores_worst():
    scores = score(NOISE, target="retired")
    assert scores["shape_error"] > 0.7
    assert scores["resemblance"] < 40
    assert (scores["detection_auc"], scores["tstr_auc"], scores["privacy"]) == (1, 0.5, 100)
    assert scores["discriminability"] < 2
    assert scores["membership_leak"] == 0


def test_resemblance_by_hand():
    real = pd.DataFrame({"a": list("xxyy"), "b": list("uuvv"), "n": [1, 2, 3, 4]})
    synthetic = real.assign(b=list("uvuv"), n=[1, 2, 1, 2])
    # Theil's U falls from 1 to 0, and only `n` differs: (1/4, 1/4, 1/4, 1/4) from (1/2, 1/2, 0, 0).
    jensen_shannon = np.sqrt(1.5 - 0.75 * np.log2(3))
    expected = 100 * np.mean([0, 1 - jensen_shannon / 3, 1 - ks_2samp(real.n, synthetic.n)[0]])
    scores = score(synthetic, "resemblance", real=real, holdout=None)
    assert scores["resemblance"] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore")
def test_shape_and_trend_are_those_of_sdmetrics():
    from sdmetrics.reports.single_table._properties import ColumnPairTrends, ColumnShapes

    synthetic = pd.concat([FRESH[:200], SHUFFLED[:200], NOISE[:30]], ignore_index=True)
    sdtypes = {c: "categorical" if REAL[c].dtype.kind == "O" else "numerical" for c in REAL}
    metadata = {"columns": {name: {"sdtype": sdtype} for name, sdtype in sdtypes.items()}}
    ours = score(synthetic, "shape", "trend")
    for key, theirs in (("shape_error", ColumnShapes()), ("trend_error", ColumnPairTrends())):
        assert ours[key] == pytest.approx(1 - theirs.get_score(REAL, synthetic, metadata), abs=1e-6)


def test_detection_learns_frequencies_in_a_table_of_few_values():
    real, synthetic = (pd.DataFrame({"a": ["x"] * n + ["y"] * (500 - n)}) for n in (400, 100))
    scores = score(synthetic, "detection", real=real, holdout=None)
    assert scores["detection_auc"] == pytest.approx(0.8, abs=0.04)


def test_the_audit_catches_near_copies_and_a_few_copies():
    blurred = REAL.assign(pay=REAL["pay"] + 3, kg=REAL["kg"] + 0.1)
    scores = score(blurred, "copies", "membership")
    assert (scores["exact_copies"], scores["membership_leak"]) == (0, 1)
    assert score(pd.concat([REAL[:60], FRESH[60:]]), "membership")["membership_leak"] == 1


def test_the_audit_rarely_accuses_fresh_samples():
    tables = compare(read_table(people(450, 3)), FRESH)
    rng, flagged = np.random.default_rng(0), 0
    for _ in range(60):
        real, synthetic, holdout = np.split(rng.permutation(tables.real), 3)
        dealt = replace(tables, real=real, synthetic=synthetic, holdout=holdout)
        flagged += table_scores(dealt, ["membership"])["membership_leak"]
    assert flagged <= 2


def test_constant_and_empty_columns_and_unseen_categories_stop_nothing():
    def awkward(frame):
        day = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame["age"], "D")
        return frame[["stage", "kg", "retired"]].assign(one=1, same="s", blank=None, day=day)[:150]

    synthetic = awkward(FRESH).assign(kg=np.nan, stage=["new", "old"] * 75)
    holdout = awkward(HOLDOUT).assign(retired=["never", "no", "yes"] * 50)
    scores = score(synthetic, real=awkward(REAL), holdout=holdout, target="retired")
    assert {key for key, value in scores.items() if value is None} <= {"privacy", "final"}
    assert "failed" not in scores.get("privacy.reason", "")


@pytest.mark.parametrize("real", [REAL[:1], REAL[:3], REAL[["stage"]][:40]], ids=len)
def test_what_cannot_be_computed_is_null_with_a_reason(real):
    scores = score(real, real=real, holdout=None, target="stage")
    assert scores["shape_error"] == 0
    assert scores["final"] is scores["membership_auc"] is None
    reasons = [scores[f"{key}.reason"] for key, value in scores.items() if value is None]
    assert not [reason for reason in reasons if "failed" in reason]
