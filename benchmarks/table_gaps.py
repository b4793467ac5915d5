"""How well `fill` restores hidden numbers, beside scikit-learn's IterativeImputer at one site.

python benchmarks/table_synthesis.py run magic seed=1 output_dir=RUN
python benchmarks/table_gaps.py RUN magic seed=1

A tenth of the numbers in 500 unseen rows are hidden. The error is the mean absolute one, in each
column's standard deviations. The imputer learns from one site's rows, with categories one-hot, and
its figure is the median over the first five sites.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from table_synthesis import rows_of

import fedgen
from fedgen.data.split import SimulatedSplit

ROWS, SITES, DRAWS = 500, 5, 5


def main(path, *overrides):
    settings, train, test = rows_of(overrides)
    numbers = [name for name, kind in train.kinds.items() if kind in ("integer", "number")]
    truth = test.frame.iloc[:ROWS].reset_index(drop=True)
    is_hidden = np.random.default_rng(0).random(truth[numbers].shape) < 0.1
    gapped = truth.assign(**truth[numbers].mask(is_hidden))

    def error(filled):
        misses = (filled[numbers].astype(float) - truth[numbers]).abs() / train.frame[numbers].std()
        return np.nanmean(misses.to_numpy()[is_hidden])

    def imputed(site, **options):
        known = pd.get_dummies(site.train.frame, dtype=float)
        imputer = IterativeImputer(random_state=0, keep_empty_features=True, **options).fit(known)
        inputs = pd.get_dummies(gapped, dtype=float).reindex(columns=known.columns, fill_value=0)
        return pd.DataFrame(imputer.transform(inputs), columns=known.columns)

    model, started = fedgen.load(path), time.process_time()
    draws = [model.fill(gapped, seed=seed)[numbers].astype(float) for seed in range(DRAWS)]
    speed = DRAWS * gapped.isna().any(axis=1).sum() / (time.process_time() - started)
    sites = list(map(SimulatedSplit(settings).site, range(SITES)))
    figures = {
        "fill_one_draw": np.mean([error(draw) for draw in draws]),
        "imputer_one_draw": np.median([error(imputed(s, sample_posterior=True)) for s in sites]),
        "fill_median_of_draws": error(pd.concat(draws).groupby(level=0).median()),
        "imputer_best_guess": np.median([error(imputed(site)) for site in sites]),
        "column_median": error(gapped.fillna(train.frame[numbers].median())),
        "filled_rows_a_cpu_second": speed,
    }
    print(" ".join(f"{key}={value:.3g}" for key, value in figures.items()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    main(*sys.argv[1:])
