"""For each of some rules, how many rows it applies to and how many break it."""

import numpy as np

from fedgen.protocol.messages import Reply
from fedgen.site.site import Site
from fedgen.tables.queries.rule_candidates import RuleQuery
from fedgen.tables.rules.language import Dependency, parse_rules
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
        for place, (rule, own) in enumerate(zip(rules, counts, strict=True)):
            # A formula with a constant could otherwise ask whether any row holds a value.
            is_rare = own.rows - max(own.broken, own.inexact) < site.policy.min_count
            if is_rare and not isinstance(rule, Dependency) and not site.policy.is_secure:
                broken = own.rows if own.rows >= site.policy.min_count else 0
                counts[place] = Counts(broken, broken, broken, broken)
        return Checks(rules=count_tensors({"": counts}))


QUERY = RuleChecks
