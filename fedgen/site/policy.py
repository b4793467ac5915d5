"""The release policy: the only way out of a site."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fedgen.config.settings import ROLES, Settings
from fedgen.errors import Refusal
from fedgen.learning.training import PLAIN, Descent
from fedgen.protocol.guards import ByValue, Guard, NamedValues, Noised, OnlyInTotal, guards_of
from fedgen.protocol.messages import AnyReply, Query, Reply
from fedgen.protocol.secure_total import sites_needed
from fedgen.tensors import Tensors, count_tensors

if TYPE_CHECKING:
    from fedgen.privacy.counts import NoisyCounts
    from fedgen.site.site import Site


class TrainingTerms(NamedTuple):
    descent: Descent
    seed: int | str
    # The number of rows to report in place of the true one, if that must not leave.
    public_rows: int | None = None


class ReleasePolicy:
    """Without differential privacy: exact counts leave, and values that `min_count` people hold.

    A handler only counts. The guard of each field of its reply says what the policy does to it.
    """

    is_private = False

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

    def sites_in_total(self, query: Query) -> int:
        """The fewest sites in any total that holds the reply, this site included."""
        if not self.is_secure:
            return 1
        sites = self.settings.partition.num_clients or 1
        stages = filter(None, (getattr(self.settings, role) for role in ROLES))
        fraction = min(stage.fraction for stage in stages) if query.may_lack_sites else 1
        return sites_needed(query, round(sites * fraction))

    def release(self, query: Query[AnyReply], site: "Site") -> AnyReply:
        guards = guards_of(query.reply_type())
        if not self.is_secure and any(isinstance(g, OnlyInTotal) for g in guards.values()):
            raise Refusal("A site gives these counts only under aggregation=secure.")
        if not self.is_private and any(isinstance(g, Noised) for g in guards.values()):
            raise Refusal("A site gives these counts only under privacy=dp.")
        reply = query.answer(site)
        guarded = {name: self._guarded(query, reply, name, guard) for name, guard in guards.items()}
        return type(reply).model_construct(**guarded)

    def _guarded(self, query: Query, reply: Reply, field: str, guard: Guard) -> Any:
        value = getattr(reply, field)
        if isinstance(guard, ByValue) and not self.is_secure:
            return suppress_small_cells(value, reply.people_behind(field), self.min_count)
        if isinstance(guard, NamedValues):
            return {name: self._without_rare(column) for name, column in value.items()}
        if isinstance(guard, Noised):
            return self.noise.sums(query.budget_share(), value)
        return value

    def _without_rare(self, column: Any) -> Any:
        frequent = [
            (value, people) for value, people in column.frequent if people >= self.min_count
        ]
        return column.model_copy(update={"frequent": frequent})

    def row_count(self, rows: int) -> int:
        return rows

    def histograms(self, share: str, counts: Mapping[str, np.ndarray]) -> Tensors:
        """A row may count once in each. `share` names the part of a privacy budget that pays."""
        return count_tensors(counts)

    def votes(self, count: Callable[[], np.ndarray]) -> np.ndarray:
        """Noisy counts by which a private site decides how to read its file. See `NoisyVotes`."""
        raise Refusal("A site gives these counts only under privacy=dp.")

    def training_terms(self, role: str, parts: int) -> TrainingTerms:
        """`parts` of the model each take their own steps, and one person may be in all."""
        return TrainingTerms(PLAIN, self.settings.seed)

    @property
    def noise(self) -> "NoisyCounts":
        """For counts that are too fine to leave exactly, since they take no heed of `min_count`."""
        raise Refusal("A site gives these counts only under privacy=dp.")


def suppress_small_cells(counts: Tensors, people: Tensors, min_count: int) -> Tensors:
    return {name: cells * (people[name] >= min_count) for name, cells in counts.items()}
