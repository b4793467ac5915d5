"""Fits a table with and without finding rules, and compares the samples and the cost.

python benchmarks/rules.py admissions.csv --stay admittime dischtime [KEY=VALUE ...]
python benchmarks/rules.py --columns 200
"""

import argparse
import itertools
import logging
import time

import numpy as np
import pandas as pd

import fedgen
from fedgen.config.compose import compose
from fedgen.site.in_process import InProcess
from fedgen.site.policy import ReleasePolicy
from fedgen.tables.agree.agreement import agree
from fedgen.tables.read import read_table
from fedgen.text.numbers import as_numbers

_SAMPLES = 10_000


def wide_table(columns: int, rows: int) -> pd.DataFrame:
    """Independent amounts, counts, categories and dates, and one total at the far end."""
    rng = np.random.default_rng(0)
    draws = (
        lambda: rng.lognormal(3, 1, rows).round(2),
        lambda: rng.integers(1, 100, rows),
        lambda: rng.choice(list("ABCDEFGH"), rows),
        lambda: np.datetime64("2020-01-01") + rng.integers(0, 1500, rows),
    )
    frame = pd.DataFrame({f"x{n}": draws[n % len(draws)]() for n in range(columns - 1)})
    return frame.assign(total=(frame["x0"] * frame["x1"]).round(2))


def time_agreement(sites: list[pd.DataFrame], settings: list[str]) -> None:
    tables = {f"site {n}": read_table(site) for n, site in enumerate(sites)}
    as_in_fit = compose(["data=table", "aggregation=secure", *settings])
    asked = InProcess(tables, ReleasePolicy(as_in_fit))
    start = time.process_time()
    rules = agree(asked.federation()).rules.texts
    seconds, exchanges = time.process_time() - start, len(asked.transcript) // len(sites)
    print(f"  schema: {seconds:.1f} CPU s, {exchanges} exchanges, {len(rules)} rules")
    print(f"  {'; '.join(rules)}", flush=True)


def show_orders(real: dict[str, np.ndarray], samples: dict[str, np.ndarray]) -> None:
    """Those that all real rows keep and a sample breaks, and those that few real rows break."""
    for low, high in itertools.permutations(real, 2):
        shuffled = {low: np.roll(real[low], 1), high: real[high]}
        in_real, made, chance = (
            (rows[low] > rows[high]).sum() / max(1, (~np.isnan(rows[low] + rows[high])).sum())
            for rows in (real, samples, shuffled)
        )
        is_kept = not in_real and (real[low] < real[high]).any()
        if (is_kept and made) or 0 < in_real < chance / 5:
            print(
                f"  {low} > {high}: real {in_real:.2%}, samples {made:.2%}, shuffled {chance:.2%}"
            )


def fit_and_compare(sites: list[pd.DataFrame], settings: list[str], stay: list[str]) -> None:
    table = read_table(pd.concat(sites))
    kinds = {n: kind for n, kind in table.kinds.items() if kind in ("date", "integer", "number")}
    start = time.process_time()
    model = fedgen.fit(sites, *settings, seed=0)
    print(f"  whole fit: {time.process_time() - start:.0f} CPU s")
    frames = table.frame, read_table(model.sample(_SAMPLES, seed=0), kinds=kinds).frame
    real, samples = ({name: as_numbers(frame[name]) for name in kinds} for frame in frames)
    first, last = stay[0], stay[-1]
    stays = [np.nanmedian(rows[last] - rows[first] * (first != last)) for rows in (real, samples)]
    print(f"  median stay {stays[1]:g}, real {stays[0]:g}: {stays[1] / stays[0] - 1:+.1%}")
    show_orders(real, samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="without one, a wide table is made up")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--stay", nargs="+", help="a length, or a start and an end; else no fit")
    parser.add_argument("--sites", type=int, default=3)
    parser.add_argument("--rows", type=int, help="use only so many")
    parser.add_argument("--columns", type=int, default=200)
    parser.add_argument("--find", nargs="+", default=["false", "true"])
    args = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)
    if args.path:
        rows = pd.read_csv(args.path, dtype=str, keep_default_na=False)
        rows = rows.sample(frac=1, random_state=0)[: args.rows]
    else:
        rows = wide_table(args.columns, args.rows or 6000)
    sites = [rows[n :: args.sites] for n in range(args.sites)]
    if args.stay:  # The first fit would pay for the imports.
        fedgen.fit([wide_table(3, 50)], "generator.rounds=1")
    for find in args.find:
        settings = [f"data.find_rules={find}", *args.settings]
        print(settings[0])
        time_agreement(sites, settings)
        if args.stay:
            fit_and_compare(sites, settings, args.stay)


if __name__ == "__main__":
    main()
