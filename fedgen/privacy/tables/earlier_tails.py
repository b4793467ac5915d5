"""Reads the tail counts that sites stored with an earlier release, which name no share.

A run that stopped before its first checkpoint agrees on its schema again, from stored replies.
The later ones among them are for particular bins, so the same ends must come out. Do not tune this.
"""

import math

import numpy as np

from fedgen.privacy.tables.tails import Tail

SHARE = 0.1


def earlier_end(tail: Tail, counts: np.ndarray, deviation: float) -> float:
    used = int(np.r_[0, tail.gains(counts, deviation).cumsum()].argmax())
    if used < 2 or abs(tail.edges[used] - tail.edges[used - 1]) == 1:
        return float(tail.edges[used])
    is_abrupt = counts[used - 1] >= max(4 * deviation, counts[:used].mean() * 0.7)
    if is_abrupt or tail.edges[0] * tail.outward <= 0:
        return float(tail.edges[used])
    held, edges = counts[:used].clip(min=0), tail.outward * tail.edges[: used + 1] + 1
    slope = np.average(np.log(np.sqrt(edges[:-1] * edges[1:]) / edges[0]), weights=held)
    last_row = math.exp(min(math.log(edges[0]) + slope * math.log(held.sum()), 100))
    reach = max(tail.outward * tail.edges[used], last_row)
    return tail.outward * min(round(reach), tail.outward * tail.edges[-1])
