"""Do samples keep the effects that analysts look for? The figures of docs/results-tables.md.

python benchmarks/effects.py [STUDY ...] [--seeds 2] [KEY=VALUE ...]

Each regression is fitted on the training rows and on samples. `generator.model.direct=false` is
the control. UCI's tables are read from $FEDGEN_DATA: heart4, abalone, adult and credit_default.

error   mean difference of the coefficients, in standard errors of the real fit
kept    mean share of its size that a clear effect (three standard errors) keeps; least: the lowest
nearer  share of samples nearer to a training row than to one of as many unseen rows; 0.5 is ideal
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from sklearn.neighbors import NearestNeighbors

import fedgen
from fedgen.config.compose import compose
from fedgen.data.source import source_of

_SITES, _CLEAR, _QUERIES = 4, 3, 5_000


class Study(NamedTuple):
    # Twice the training rows, since half stay unseen.
    rows: Callable[[np.random.Generator], pd.DataFrame]
    regressions: tuple[str, ...]


def trial(rng: np.random.Generator, patients: int) -> pd.DataFrame:
    """A treatment, a subgroup of 3%, and a hospital with a tenth of the patients."""
    count = 2 * patients
    frame = pd.DataFrame(
        {
            "hospital": rng.choice(list("ABCD"), count, p=[0.4, 0.3, 0.2, 0.1]),
            "age": rng.normal(62, 11, count).round(),
            "sex": rng.choice(["F", "M"], count),
            "bmi": rng.lognormal(3.3, 0.16, count).round(1),
            "smoker": rng.choice(["no", "yes"], count, p=[0.75, 0.25]),
            "mutation": rng.choice(["no", "yes"], count, p=[0.97, 0.03]),
            "arm": rng.choice(["control", "treated"], count),
        }
    )
    risk = 0.03 * (frame["age"] - 62) + 0.3 * (frame["smoker"] == "yes")
    risk += np.log(0.72) * (frame["arm"] == "treated") + np.log(2.4) * (frame["mutation"] == "yes")
    risk += np.log(1.95) * (frame["hospital"] == "D")
    death, leaves = rng.exponential(1200 / np.exp(risk)), rng.uniform(200, 1500, count)
    return frame.assign(
        pressure=(100 + frame["bmi"] + 10 * risk + rng.normal(0, 12, count)).round(),
        relapse=(rng.logistic(size=count) < risk - 1).astype(int),
        days=np.ceil(np.minimum(death, leaves)),
        died=(death < leaves).astype(int),
    )


def survey(rng: np.random.Generator) -> pd.DataFrame:
    """300 people answer 40 questions, which measure five traits."""
    traits = rng.normal(size=(600, 5))
    answers = traits[:, np.arange(40) % 5] * rng.uniform(0.3, 1.2, 40) + rng.normal(size=(600, 40))
    frame = pd.DataFrame(answers.round(2)).add_prefix("q")
    for name in frame.columns[2::3]:
        frame[name] = pd.cut(frame[name], [-np.inf, -0.5, 0.8, np.inf], labels=list("abc"))
    return frame.astype(dict.fromkeys(frame.columns[2::3], str))


def heart(rng: np.random.Generator) -> pd.DataFrame:
    files = sorted(Path(os.environ["FEDGEN_DATA"], "heart4").glob("*.csv"))
    frame = pd.concat([pd.read_csv(file).assign(hospital=file.stem) for file in files])
    return frame.assign(ill=(frame.pop("num") > 0).astype(int))


def abalone(rng: np.random.Generator) -> pd.DataFrame:
    names = ["sex", "length", "diameter", "height", "whole", "shucked", "viscera", "shell", "rings"]
    return pd.read_csv(Path(os.environ["FEDGEN_DATA"], "abalone", "abalone.data"), names=names)


def adult(rng: np.random.Generator, people: int) -> pd.DataFrame:
    rows = source_of(compose(["data=adult"]).data).load_train().frame
    rows = rows.sample(2 * people, random_state=rng).rename(columns=lambda n: n.replace("-", "_"))
    return rows.assign(rich=(rows.pop("income") == ">50K").astype(int))


def credit(rng: np.random.Generator, people: int) -> pd.DataFrame:
    path = Path(os.environ["FEDGEN_DATA"], "credit_default", "credit_default.csv")
    return pd.read_csv(path).sample(2 * people, random_state=rng)


_RISKS = "hospital + age + sex + bmi + smoker + mutation + arm"
_OF_TRIAL = (f"ols: pressure ~ {_RISKS}", f"logit: relapse ~ {_RISKS}", f"cox: days ~ {_RISKS}")
_SIGNS = "age + sex + C(cp) + trestbps + thalach + exang + oldpeak + hospital"
_OF_ADULT = (
    "logit: rich ~ age + sex + education_num + hours_per_week + I(race == 'White')",
    "ols: hours_per_week ~ age + sex + education_num + rich",
)
_OF_CREDIT = (
    "logit: default_payment_next_month ~ LIMIT_BAL + SEX + AGE + PAY_0 + PAY_3 + BILL_AMT1",
    "ols: LIMIT_BAL ~ SEX + AGE + EDUCATION + MARRIAGE + PAY_0",
)
STUDIES = {
    "trial300": Study(partial(trial, patients=300), _OF_TRIAL),
    "trial2000": Study(partial(trial, patients=2_000), _OF_TRIAL),
    "trial30000": Study(partial(trial, patients=30_000), _OF_TRIAL),
    "survey": Study(survey, ("ols: q15 ~ q0 + q10 + q1", "ols: q36 ~ q6 + q21 + q31 + q3")),
    "heart": Study(heart, (f"logit: ill ~ {_SIGNS}", "ols: thalach ~ age + sex + exang + ill")),
    "abalone": Study(abalone, ("ols: rings ~ sex + diameter + shucked + shell",)),
    "adult1500": Study(partial(adult, people=1_500), _OF_ADULT),
    "adult16000": Study(partial(adult, people=16_000), _OF_ADULT),
    "credit1500": Study(partial(credit, people=1_500), _OF_CREDIT),
}


def regress(regression: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Each term's coefficient and standard error, without the intercept."""
    kind, formula = regression.split(": ")
    if kind == "cox":
        fit = smf.phreg(formula, rows, status=rows["died"].to_numpy()).fit()
    else:
        fit = getattr(smf, kind)(formula, rows).fit(disp=False)
    terms = pd.DataFrame({"size": fit.params, "error": fit.bse}, index=fit.model.exog_names)
    return terms.drop(index="Intercept", errors="ignore")


def nearer(seen: pd.DataFrame, unseen: pd.DataFrame, samples: pd.DataFrame) -> float:
    rows = pd.concat([seen, unseen, samples[:_QUERIES]], ignore_index=True)
    numbers = rows.select_dtypes("number")
    categories = pd.get_dummies(rows).drop(columns=numbers.columns) / 2
    points = np.hstack([numbers.rank(pct=True).fillna(-0.5), categories])
    *references, queries = np.split(points, [len(seen), len(seen) + len(unseen)])
    to_seen, to_unseen = (
        NearestNeighbors(n_neighbors=1, p=1).fit(some).kneighbors(queries)[0] for some in references
    )
    return float(np.mean((to_seen < to_unseen) + (to_seen == to_unseen) / 2))


def halves(study: Study, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """An odd seed swaps the halves of the one before, since chance makes one half more central."""
    rng = np.random.default_rng(seed // 2)
    rows = study.rows(rng).sample(frac=1, random_state=rng, ignore_index=True)
    half = len(rows) // 2
    first, second = rows[:half], rows[half : 2 * half]
    return (second, first) if seed % 2 else (first, second)


def compare(study: Study, seen: pd.DataFrame, samples: pd.DataFrame) -> dict[str, float]:
    real, sampled = (
        pd.concat({text: regress(text, rows) for text in study.regressions})
        for rows in (seen, samples)
    )
    # A group that is too rare to leave any site is in no sample, so its effect is lost.
    sizes = sampled["size"].reindex(real.index, fill_value=0)
    kept = (sizes / real["size"])[real["size"].abs() > _CLEAR * real["error"]]
    error = ((sizes - real["size"]).abs() / real["error"]).mean()
    return {"error": error, "kept": kept.mean(), "least": kept.min()}


def measure(study: Study, seed: int, count: int, settings: list[str]) -> dict[str, float]:
    seen, unseen = halves(study, seed)
    sites = [seen[start::_SITES] for start in range(_SITES)]
    samples = fedgen.fit(sites, "data.holdout=0", *settings, seed=seed).sample(count, seed=seed)
    return compare(study, seen, samples) | {"nearer": nearer(seen, unseen, samples)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="STUDY | KEY=VALUE")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--samples", type=int, default=100_000)
    given = parser.parse_intermixed_args()
    settings = [word for word in given.words if "=" in word]
    for name in [word for word in given.words if "=" not in word] or STUDIES:
        runs = [measure(STUDIES[name], s, given.samples, settings) for s in range(given.seeds)]
        means = pd.DataFrame(runs).mean()
        print(name, *(f"{key} {mean:.3f}" for key, mean in means.items()), sep="  ", flush=True)


if __name__ == "__main__":
    main()
