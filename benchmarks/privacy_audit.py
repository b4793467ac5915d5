"""An attack on whole private runs. It bounds their epsilon from below, as in docs/privacy.md.

python benchmarks/privacy_audit.py [KEY=VALUE ...] [--runs N] [--no-noise] [--rows N]

Each planted person is in a run with a chance of one half, and is alone in holding one pair of
values. The attacker knows all other rows, and reads the totals that reach the coordinator. It
guesses for the people whose pairs look most and least present. Its hits give the bound of Steinke,
Nasr and Jagielski (2023, "Privacy Auditing with One (1) Training Run"), taken without its term for
delta, which errs towards a higher bound. `--rows` gives each planted person that many rows.
"""

import argparse
import logging
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from scipy.stats import beta

import fedgen
from fedgen.tables.generators.marginals import Marginals

SITES, VALUES, ROWS = 3, 15, 3000
CONFIDENCE = 0.99
# Of the planted people, at each end of the scores. It is fixed before any run.
GUESSED_SHARE = 0.02
NAMES = [f"v{number:02}" for number in range(VALUES)]


def scores_of_a_run(seed, rows_each, overrides):
    """Whether each planted person was in the run, and the attacker's evidence that they were."""
    rng, codes = np.random.default_rng(seed), np.arange(VALUES)
    known = np.c_[codes, codes].repeat(ROWS // VALUES, axis=0)
    planted = np.argwhere(~np.eye(VALUES, dtype=bool))
    is_in = rng.random(len(planted)) < 0.5
    people = np.r_[known, planted[is_in]]
    table = pd.DataFrame(np.array(NAMES)[people], columns=["a", "b"])
    table = table.assign(who=[f"p{number}" for number in range(len(table))])
    table = table.take(np.r_[: len(known), np.arange(len(known), len(people)).repeat(rows_each)])
    declared = f"data.columns={{a: {{values: {NAMES}}}, b: {{values: {NAMES}}}, who: {{kind: id}}}}"
    job = ["privacy=dp", "generator=marginals", "runtime=local", declared, *overrides]
    with patch.object(Marginals, "fit", autospec=True) as fit:
        sites = [table[table.index % SITES == site] for site in range(SITES)]
        spent = fedgen.fit(sites, *job, seed=seed).privacy["epsilon_spent"]
    model, measurements = fit.call_args.args

    def sums(pairs, rows, step, question):
        cells = torch.zeros(len(pairs), len(model.columns), dtype=torch.float64)
        cells[:, [list(model.schema.by_name).index(name) for name in "ab"]] = pairs.double()
        if model.schema.person:
            cells[:, 0] = min(rows, model.columns[0].missing) - 1
        return model.measure(model.schema.examples(cells), step, question)["counts"]

    known, planted, scores = torch.tensor(known), torch.tensor(planted), 0
    counted = 1 if model.schema.person else rows_each
    for step, (question, total, deviation) in enumerate(measurements):
        effects = torch.stack([sums(pair[None], rows_each, step, question) for pair in planted])
        excess = total["counts"] - sums(known, 1, step, question) - counted * effects.sum(0) / 2
        scores += (effects - effects.mean(0)) @ excess / deviation**2
    return is_in, scores.numpy(), spent


def lower_bound(hits, guesses):
    """Under epsilon-DP, the hits are at most binomial with a chance of e^eps / (1 + e^eps)."""
    chance = beta.ppf(1 - CONFIDENCE, hits, guesses - hits + 1) if hits else 0.5
    return max(0.0, float(np.log(chance / (1 - chance))))


def audit(overrides, runs, rows_each=1, *, no_noise=False):
    hits = guesses = 0
    with ExitStack() as stack:
        if no_noise:
            stack.enter_context(patch("fedgen.privacy.counts.noisy_on_grid", lambda sums, _: sums))
        for seed in range(runs):
            is_in, scores, spent = scores_of_a_run(seed, rows_each, overrides)
            ranked, count = is_in[np.argsort(scores)], round(GUESSED_SHARE * len(is_in))
            hits += int(ranked[-count:].sum() + (~ranked[:count]).sum())
            guesses += 2 * count
    return {"stated": spent, "hits": hits, "guesses": guesses, "bound": lower_bound(hits, guesses)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--rows", type=int, default=1)
    parser.add_argument("--no-noise", action="store_true")
    args = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)
    found = audit(args.overrides, args.runs, args.rows, no_noise=args.no_noise)
    print(" ".join(f"{key}={value:.3g}" for key, value in found.items()))
