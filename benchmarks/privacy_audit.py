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
from fedgen.related.people import People
from fedgen.related.private.model import RelatedMarginals
from fedgen.related.private.rows import PersonRows
from fedgen.tables.generators.marginals import Marginals
from fedgen.tables.read import read_table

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
    sizes = np.repeat([1, rows_each], [len(known), is_in.sum()])
    table = table_of(np.r_[known, planted[is_in]], sizes)
    values = f"{{values: {NAMES}}}"
    declared = (
        f"data.columns={{a: {values}, b: {values}, who: {{kind: id}}, visit: {{values: [0, 1]}}}}"
    )
    job = ["privacy=dp", "generator=marginals", "runtime=local", declared, *overrides]
    model_type = RelatedMarginals if "data.person=who" in overrides else Marginals
    with patch.object(model_type, "fit", autospec=True) as fit:
        sites = [table[table.index % SITES == site] for site in range(SITES)]
        spent = fedgen.fit(sites, *job, seed=seed).privacy["epsilon_spent"]
    model, measurements = fit.call_args.args

    of_known, scores = examples_of(model, known, 1), 0
    of_planted = [examples_of(model, pair[None], rows_each) for pair in planted]
    counted = 1 if model_type is RelatedMarginals else rows_each
    for step, (question, total, deviation) in enumerate(measurements):
        effects = torch.stack([flat(model.measure(one, step, question)) for one in of_planted])
        expected = flat(model.measure(of_known, step, question)) + counted * effects.sum(0) / 2
        scores += (effects - effects.mean(0)) @ (flat(total) - expected) / deviation**2
    return is_in, scores.numpy(), spent


def flat(sums):
    return torch.cat([sums[name] for name in sorted(sums)])


def examples_of(model, pairs, rows):
    """People with these values in so many rows, as a site encodes them: one example each."""
    table = read_table(table_of(pairs, rows), {"a": {"values": NAMES}, "b": {"values": NAMES}})
    if isinstance(model, Marginals):
        return model.schema.encode(table.take(np.arange(len(pairs)) * rows))
    people = PersonRows.of(People.of_one_table(table, "who"), max_rows=20)
    return model.schema.encode_each_row(people, votes=lambda count: 0 * count())


def table_of(pairs, rows):
    """Only `visit` changes within a person."""
    table = pd.DataFrame(np.array(NAMES)[pairs], columns=["a", "b"])
    table = table.assign(who=[f"p{number}" for number in range(len(table))])
    table = table.take(np.arange(len(table)).repeat(rows))
    return table.assign(visit=table.groupby("who").cumcount().clip(upper=1))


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
