"""The CPU seconds that one secure total of a million weights costs a site and the coordinator.

One site does its whole work, and the coordinator's is done on stand-ins of the right size.

Run: python benchmarks/secure_sums.py [SITES ...]
"""

import os
import secrets
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import torch

from fedgen.protocol import masks
from fedgen.protocol.fixed_point import VectorLayout
from fedgen.protocol.roster import Roster, SiteKeys
from fedgen.site.queries.refit_sums import ModelSums

WEIGHTS = 1_000_000


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def random_bytes(*shape: int) -> torch.Tensor:
    return torch.randint(256, shape, dtype=torch.uint8)


def measure(sites: int, dropouts: int | None) -> tuple[float, float, int]:
    """A site's seconds, the coordinator's, and the bytes sent. None allows no dropout."""
    keys = [SiteKeys(os.urandom(32), os.urandom(32), "run", index) for index in range(sites)]
    roster = Roster(run="run", members=tuple(key.member(f"site {key.index}", 5) for key in keys))
    reply, asked = ModelSums(sums={"weights": torch.randn(WEIGHTS)}), tuple(range(sites))
    terms = masks.Terms(
        nonce=secrets.token_hex(16),
        roster=roster,
        asked=asked,
        layout=VectorLayout.of(reply.tensors()),
        is_recoverable=dropouts is not None,
    )
    covered, sent, shares = asked[: sites - (dropouts or 0)], {}, {}
    at_site = seconds(lambda: keys[0].check(roster))
    at_site += seconds(lambda: sent.update(masks.mask(reply, keys[0], terms, "context")))
    if terms.is_recoverable:
        text = os.urandom(sites * masks.SEED_BYTES)
        boxes = {
            str(i): torch.tensor(list(keys[i].seal(text, roster.members[0], "context"))).byte()
            for i in covered
        }
        survivors = masks.Survivors(nonce=terms.nonce, roster=roster, covered=covered)
        signatures = {i: keys[i].sign(survivors.statement("context")) for i in covered}
        request = masks.Unmasking(**dict(survivors), signatures=signatures, boxes=boxes)
        at_site += seconds(lambda: masks.reveal(request, keys[0], asked, "context"))
        rows = len(masks.uncancelled(asked, covered))
        shares = {index: random_bytes(rows, masks.SEED_BYTES) for index in covered}

    def unmask() -> None:
        with suppress(ValueError):  # Its last step finds that the stand-ins do not cancel.
            masks.unmask(dict.fromkeys(covered, sent["vector"]), shares, asked)

    return at_site, seconds(unmask), sum(tensor.nbytes for tensor in sent.values())


def main() -> None:
    torch.set_num_threads(1)
    print("sites  dropouts  site s  coordinator s  MB sent")
    for sites in map(int, sys.argv[1:] or (10, 100)):
        for dropouts in (None, 0, 1):
            site, coordinator, size = measure(sites, dropouts)
            print(
                f"{sites:5}  {dropouts!s:>8}  {site:6.2f}  {coordinator:13.2f}  {size / 1e6:7.2f}"
            )


if __name__ == "__main__":
    main()
