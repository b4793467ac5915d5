"""An attack on whole private runs, which bounds their epsilon from below: docs/results-privacy.md.

python benchmarks/privacy_audit.py [KEY=VALUE ...] [--runs N] [--no-noise] [--rows N] [--related]

Each planted person is in a run with a chance of one half, and is alone in holding one pair of
values. The attacker knows all other rows, and reads the totals that reach the coordinator: the
schema's histograms and the model's counts. It guesses for the people who look most and least
present. Its hits give the bound of Steinke, Nasr and Jagielski (2023, "Privacy Auditing with One
(1) Training Run"), taken without its term for delta, which errs towards a higher bound. `--rows`
gives each planted person that many rows, and `--related` puts the rows in a table of their own.
"""

import argparse
import logging
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from scipy.stats import beta

import fedgen
from fedgen.learning.spec import ModelSpec
from fedgen.privacy.budget import noise_in_total
from fedgen.protocol.federation import Federation
from fedgen.related.layout import Layout, Link
from fedgen.related.people import People
from fedgen.related.private.model import RelatedMarginals
from fedgen.related.private.rows import PersonRows
from fedgen.site.queries.noisy_sums import NoisySums
from fedgen.tables.generators.marginals import Marginals
from fedgen.tables.kinds import Spelling
from fedgen.tables.queries.noisy_histograms import NoisyHistograms
from fedgen.tables.read import read_table

SITES, VALUES, ROWS = 3, 15, 3000
CONFIDENCE = 0.99
# Of the planted people, at each end of the scores. It is fixed before any run.
GUESSED_SHARE = 0.02
NAMES = [f"v{number:02}" for number in range(VALUES)]
# The column `size` is not declared, so the schema's releases count it.
DECLARED = (
    f"data.columns={{a: {{values: {NAMES}}}, b: {{values: {NAMES}}}, visit: {{values: [0, 1]}}}}"
)
LINK = Link(table="visits", column="patient_id", parent="patients", parent_column="patient_id")


def rows_of(pairs, rows):
    """Each person has a pair of values in so many rows, which differ only in `visit`."""
    table = pd.DataFrame(np.array(NAMES)[pairs], columns=["a", "b"])
    table = table.assign(size=100 + pairs @ [VALUES, 1], patient_id=[f"p{n}" for n in table.index])
    table = table.take(np.arange(len(table)).repeat(rows))
    return table.assign(visit=table.groupby("patient_id").cumcount().clip(upper=1))


def as_related(table):
    patients = table.drop_duplicates("patient_id")[["patient_id", "a", "size"]]
    return {"patients": patients, "visits": table[["patient_id", "b", "visit"]]}


def opened(table, settings):
    """As a private site holds these rows."""
    if settings.data.name == "tables":
        tables = {name: read_table(frame) for name, frame in as_related(table).items()}
        headers = {name: tuple(one.kinds) for name, one in tables.items()}
        people = People.of(tables, Layout(top="patients", headers=headers, links=(LINK,)))
    elif settings.data.person:
        people = People.of_one_table(read_table(table), "patient_id")
    else:
        return read_table(table.drop_duplicates("patient_id"))
    return PersonRows.of(people, settings.privacy.max_rows)


def noisy_totals(sites, job, seed):
    """Runs the job. Returns each noisy query with its total, and the run's federation."""
    seen, total = [], Federation.total

    def recorded(federation, query, zero, **options):
        result = total(federation, query, zero, **options)
        if isinstance(query, NoisyHistograms | NoisySums):
            seen.append(SimpleNamespace(query=query, total=result.sum, federation=federation))
        return result

    # The attacker reads the totals, so no model needs to be fitted to them.
    with (
        patch.object(Federation, "total", recorded),
        patch.object(Marginals, "fit"),
        patch.object(RelatedMarginals, "fit"),
    ):
        spent = fedgen.fit(sites, *job, seed=seed).privacy["epsilon_spent"]
    return seen, spent


def exact_sums(query, model, rows, examples):
    """What a site with these rows would answer without noise."""
    if isinstance(query, NoisySums):
        return flat(model.measure(examples, query.round - 1, query.question))
    counts = {name: one.count(rows, name, Spelling()) for name, one in query.counted.items()}
    return flat({name: torch.tensor(cells / len(counts) ** 0.5) for name, cells in counts.items()})


def flat(sums):
    return torch.cat([torch.zeros(0), *(sums[name] for name in sorted(sums))])


def scores_of_a_run(seed, rows_each, overrides, is_related, no_noise):
    """Whether each planted person was in the run, and the attacker's evidence that they were."""
    rng, codes = np.random.default_rng(seed), np.arange(VALUES)
    known = np.c_[codes, codes].repeat(ROWS // VALUES, axis=0)
    planted = np.argwhere(~np.eye(VALUES, dtype=bool))
    is_in = rng.random(len(planted)) < 0.5
    sizes = np.repeat([1, rows_each], [len(known), is_in.sum()])
    table = rows_of(np.r_[known, planted[is_in]], sizes)
    sites = [table[table.index % SITES == site] for site in range(SITES)]
    job = ["privacy=dp", "generator=marginals", "runtime=local", DECLARED, *overrides]
    seen, spent = noisy_totals([*map(as_related, sites)] if is_related else sites, job, seed)

    settings, schema = seen[-1].federation.settings, seen[-1].federation.schema
    model = ModelSpec.of(settings.stage("generator")).build(schema)

    def encoded(rows):
        return rows, schema.encode_each_row(rows, votes=lambda count: 0 * count())

    def each_planted():
        """A site counts one random row of each person, so two calls differ."""
        everyone = opened(rows_of(planted, rows_each), settings)
        return [encoded(everyone.take(np.array([person]))) for person in range(len(planted))]

    of_known, draws = encoded(opened(rows_of(known, 1), settings)), [each_planted()]
    draws.append(each_planted() if rows_each > 1 else draws[0])
    # Weighted least squares, from a prior variance of 1/4 for each person's presence.
    precision, evidence = 4 * torch.eye(len(planted)).double(), torch.zeros(len(planted)).double()
    for release in seen:
        query = release.query
        total = release.total.sums if isinstance(query, NoisySums) else release.total.counts
        first, second = (
            torch.stack([exact_sums(query, model, *person) for person in draw]).double()
            for draw in draws
        )
        effects = (first + second) / 2
        excess = flat(total) - exact_sums(query, model, *of_known) - effects.sum(0) / 2
        deviation = 0.01 if no_noise else noise_in_total(query.budget_share(), settings, SITES)
        weighted = effects / (deviation**2 + (first - second).square().sum(0) / 2)
        precision, evidence = precision + weighted @ effects.T, evidence + weighted @ excess
    return is_in, torch.linalg.solve(precision, evidence).numpy(), spent


def lower_bound(hits, guesses):
    """Under epsilon-DP, the hits are at most binomial with a chance of e^eps / (1 + e^eps)."""
    chance = beta.ppf(1 - CONFIDENCE, hits, guesses - hits + 1) if hits else 0.5
    return max(0.0, float(np.log(chance / (1 - chance))))


def audit(overrides, runs, rows_each=1, *, no_noise=False, is_related=False):
    hits = guesses = 0
    with ExitStack() as stack:
        if no_noise:
            stack.enter_context(patch("fedgen.privacy.counts.noisy_on_grid", lambda sums, _: sums))
        for seed in range(runs):
            is_in, scores, spent = scores_of_a_run(seed, rows_each, overrides, is_related, no_noise)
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
    parser.add_argument("--related", action="store_true")
    args = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)
    found = audit(
        args.overrides, args.runs, args.rows, no_noise=args.no_noise, is_related=args.related
    )
    print(" ".join(f"{key}={value:.3g}" for key, value in found.items()))
