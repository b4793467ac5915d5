"""The terms on which a site's policy lets it train a model."""

from dataclasses import dataclass

from fedgen.errors import Refusal
from fedgen.learning.strategy import LocalRule, why_not_private
from fedgen.learning.training import Descent
from fedgen.site.store import SiteStore
from fedgen.tensors import Tensors


@dataclass(frozen=True)
class TrainingTerms:
    descent: Descent
    seed: int | str
    # A part of the model that is trained on fewer rows would show them.
    fewest_examples: int = 0
    # The number of rows to report in place of the true one, if that must not leave.
    public_rows: int | None = None

    def kept_state(self, store: SiteStore, role: str, round_number: int) -> Tensors:
        return store.load(role, round_number)

    def check_rule(self, rule: LocalRule) -> None:
        """Raise `Refusal` for a strategy's rule. It is called before and after the steps."""


class PrivateTerms(TrainingTerms):
    """No round's gradients may reach another round's reply."""

    def kept_state(self, store: SiteStore, role: str, round_number: int) -> Tensors:
        return {}

    def check_rule(self, rule: LocalRule) -> None:
        if why := why_not_private(type(rule)):
            raise Refusal(f"privacy=dp cannot cover this strategy: {why}.")
        if rule.memory:
            raise Refusal("Under privacy=dp a site keeps nothing between rounds for a strategy.")
