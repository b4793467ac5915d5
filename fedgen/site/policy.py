"""The release policy: the only way out of a site."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fedgen.config.settings import Settings
from fedgen.data.identity import people_of
from fedgen.data.rows import Rows, size_of
from fedgen.errors import FedgenError, Refusal
from fedgen.learning.examples import Examples
from fedgen.learning.schema import Schema
from fedgen.learning.training import PLAIN
from fedgen.protocol.guards import ByValue, Guard, NamedValues, Noised, OnlyInTotal, guards_of
from fedgen.protocol.messages import AnyReply, Query, Reply
from fedgen.site.terms import TrainingTerms
from fedgen.tensors import Tensors, count_tensors

if TYPE_CHECKING:
    from fedgen.privacy.counts import NoisyCounts
    from fedgen.site.site import Site


_ONLY_PRIVATE = "A site gives these counts only under privacy=dp."


class ReleasePolicy:
    """Without differential privacy: exact counts leave, and values that `min_count` people hold.

    A handler only counts. The guard of each field of its reply says what the policy does to it.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.min_count = settings.data.min_count
        self.epsilon_spent = 0.0
        # Under `is_secure`, all of the run's sites know it and the coordinator does not.
        # A simulation has no coordinator to keep it from.
        self.shared_secret = bytes(32)

    @property
    def is_secure(self) -> bool:
        """Whether a reply's tensors leave only inside a masked total over three sites or more."""
        return self.settings.aggregation == "secure"

    def release(self, query: Query[AnyReply], site: "Site") -> AnyReply:
        guards = guards_of(query.reply_type())
        if not self.is_secure and any(isinstance(g, OnlyInTotal) for g in guards.values()):
            raise Refusal("A site gives these counts only under aggregation=secure.")
        self._check_answers(query)
        reply = query.answer(site)
        guarded = {name: self._guarded(query, reply, name, guard) for name, guard in guards.items()}
        return type(reply).model_construct(**guarded)

    def _check_answers(self, query: Query) -> None:
        if any(isinstance(guard, Noised) for guard in guards_of(query.reply_type()).values()):
            raise Refusal(_ONLY_PRIVATE)

    def _guarded(self, query: Query, reply: Reply, field: str, guard: Guard) -> Any:
        value = getattr(reply, field)
        if isinstance(guard, ByValue) and not self.is_secure:
            return suppress_small_cells(value, reply.people_behind(field), self.min_count)
        if isinstance(guard, NamedValues):
            return {name: self._without_rare(column) for name, column in value.items()}
        return value

    def _without_rare(self, column: Any) -> Any:
        frequent = [
            (value, people) for value, people in column.frequent if people >= self.min_count
        ]
        return column.model_copy(update={"frequent": frequent})

    def check_total(self, query: Query, fewest_sites: int) -> None:
        """Raise `Refusal` if the reply may not go into a masked total over so few sites."""

    def check_same_size(self, rows: Rows, greeted_rows: int) -> None:
        if greeted_rows and greeted_rows != size_of(rows):
            raise FedgenError(
                "The site's data gained or lost rows during the run. Put the earlier data back, "
                "or stop the run and resume it to go on with the new."
            )

    def on_edit_during_run(self, site_name: str) -> None:
        """Sums over two versions of a file would show the edit."""
        raise Refusal(
            "The site's data have changed during the run. Put the earlier data back, or stop the "
            "run and resume it to go on with the new."
        )

    def on_edit_before_resume(self, site_name: str) -> None:
        """The greeting tells the coordinator, which gives the warning."""

    def encode(self, schema: Schema, rows: Rows) -> Examples:
        return schema.encode(rows)

    def rows_and_people(self, rows: Rows) -> tuple[int, int]:
        return size_of(rows), len(set(people_of(rows)))

    def class_names(self, classes: Sequence[Any], labels: np.ndarray) -> list[Any]:
        """Those that may leave, of the classes that an array's labels give."""
        return list(classes)

    def histograms(self, share: str, counts: Mapping[str, np.ndarray]) -> Tensors:
        """A row may count once in each. `share` names the part of a privacy budget that pays."""
        return count_tensors(counts)

    def votes(self, count: Callable[[], np.ndarray]) -> np.ndarray:
        """Noisy counts by which a private site decides how to read its file. See `NoisyVotes`."""
        raise Refusal(_ONLY_PRIVATE)

    def training_terms(self, role: str, parts: int) -> TrainingTerms:
        """`parts` of the model each take their own steps, and one person may be in all."""
        fewest = self.min_count if self.settings.data.is_users_own else 0
        return TrainingTerms(PLAIN, self.settings.seed, fewest)

    @property
    def noise(self) -> "NoisyCounts":
        """For counts that are too fine to leave exactly, since they take no heed of `min_count`."""
        raise Refusal(_ONLY_PRIVATE)


def suppress_small_cells(counts: Tensors, people: Tensors, min_count: int) -> Tensors:
    return {name: cells * (people[name] >= min_count) for name, cells in counts.items()}
