"""For each of some rules, how many rows it applies to and how many break it."""

import numpy as np

from fedgen.protocol.messages import Reply
from fedgen.site.site import Site
from fedgen.tables.queries.rule_candidates import RuleQuery
from fedgen.tables.rules.language import Formula, parse_rules
from fedgen.tables.rules.search.checks import Counts, count_rules
from fedgen.tensors import Tensors, count_tensors


class Checks(Reply):
    # (rules, `Counts`)
    rules: Tensors


class RuleChecks(RuleQuery[Checks]):
    rules: list[str]

    def zero(self) -> Checks:
        return Checks(rules=count_tensors({"": np.zeros((len(self.rules), len(Counts._fields)))}))

    def answer(self, site: Site) -> Checks:
        rules = [parse_rules(text)[0] for text in self.rules]
        counts = count_rules(rules, self.shuffled_rows(site), self.kinds)
        least = 0 if site.policy.is_secure else site.policy.min_count
        counts = [
            _without_rare_hits(own, least) if isinstance(rule, Formula) else own
            for rule, own in zip(rules, counts, strict=True)
        ]
        return Checks(rules=count_tensors({"": counts}))


def _without_rare_hits(counts: Counts, min_count: int) -> Counts:
    """A formula with a constant could otherwise ask whether any row holds a value."""
    if counts.rows < min_count:
        return Counts()
    misses = {name: getattr(counts, name) for name in ("broken", "broken_by_chance", "inexact")}
    rare = [name for name, rows in misses.items() if counts.rows - rows < min_count]
    return counts._replace(**dict.fromkeys(rare, counts.rows))


QUERY = RuleChecks
