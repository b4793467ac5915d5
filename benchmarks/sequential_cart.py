"""Sequential CART on pooled rows, for `table_synthesis.py cart`. It prints its CPU seconds.

python benchmarks/sequential_cart.py REAL.csv SAMPLES.csv SEED

It needs `pip install synthpop-py==0.1.3` in an environment of its own, and does not import fedgen.
"""

import sys
import time

import pandas as pd
from synthpop import Synthesiser


def main(real, samples, seed):
    rows, started = pd.read_csv(real), time.process_time()
    drawn = Synthesiser(random_seed=int(seed)).fit(rows).generate()
    print(time.process_time() - started)
    drawn.to_csv(samples, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
