"""A model's rules, as its file stores them."""

from collections.abc import Mapping
from typing import Self

from fedgen.config.settings import Section
from fedgen.tables.kinds import Kind
from fedgen.tables.rules.kinds import Rule
from fedgen.tables.rules.language import parse_rules


class Limits(Section):
    """What a computed column must not pass: its declared bounds, or those of its dtype."""

    column: str
    low: float | None = None
    high: float | None = None


class RuleBook(Section):
    """The ties' distances and the dependencies' entries are in the schema's recodings."""

    # The declared ones come first.
    texts: tuple[str, ...] = ()
    declared: int = 0
    # The rules that do not apply where a cell holds a special code, such as -1 or 999.
    skip_codes: tuple[str, ...] = ()
    # The columns that sampling is always given, and that no rule may change.
    given: tuple[str, ...] = ()
    limits: tuple[Limits, ...] = ()

    @property
    def rules(self) -> list[Rule]:
        return [rule for text in self.texts for rule in parse_rules(text)]

    def only_declared(self) -> Self:
        return self.model_copy(update={"texts": self.texts[: self.declared]})

    def in_words(self, kinds: Mapping[str, Kind]) -> list[tuple[str, str, str]]:
        """For each rule: its text, a sentence, and whether it was declared or found."""
        return [
            (
                str(rule),
                rule.in_words(kinds[rule.columns[0]].is_moment),
                "declared" if place < self.declared else "found",
            )
            for place, rule in enumerate(self.rules)
        ]
