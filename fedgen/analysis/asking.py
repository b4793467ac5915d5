"""What the queries of analyses share, and the two places that can answer them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np
import torch

from fedgen.analysis.cases import Cases, read_cases
from fedgen.analysis.queries.analysis_consent import AnalysisConsent
from fedgen.analysis.study import Study, TermError
from fedgen.errors import FedgenError, Refusal
from fedgen.protocol.federation import Federation
from fedgen.protocol.fixed_point import SPACING
from fedgen.protocol.guards import OwnLimit
from fedgen.protocol.messages import Query, Reply
from fedgen.protocol.secure_total import TooFewSites
from fedgen.site.site import Site
from fedgen.tensors import Tensors

NamedSums = dict[str, np.ndarray]
# A sum is cut off here, which leaves a secure total room for all sites.
LARGEST_SUM = 2.0**55
_UNITS = np.array([1 / SPACING, 1, SPACING])


class AnalysisSums(Reply):
    sums: Annotated[Tensors, OwnLimit("the limits in analysis/limits.py")]


class AnalysisQuery(Query[AnalysisSums]):
    """It needs every site, since an estimate without one would pass for that of all."""

    purpose = None
    is_analysis = True

    study: Study

    @abstractmethod
    def count(self, cases: Cases, min_count: int) -> NamedSums:
        """Raises `TermError` where the sums would rest on fewer than `min_count` people."""

    def zero(self) -> AnalysisSums:
        nobody = Cases(np.zeros((0, len(self.study.variables))), np.zeros(0, int))
        sums = self.count(nobody, 1)
        return AnalysisSums(sums={name: _in_parts(0 * cells) for name, cells in sums.items()})

    def answer(self, site: Site) -> AnalysisSums:
        min_count = 1 if site.policy.is_secure else site.policy.min_count
        try:
            sums = self.count(read_cases(self.study, site.rows.train), min_count)
        except TermError as error:
            raise Refusal(
                f"{error} Under aggregation=plain this limit holds at each site. "
                "With three sites or more, aggregation=secure applies it to their total."
            ) from None
        return AnalysisSums(sums={name: _in_parts(cells) for name, cells in sums.items()})


Ask = Callable[[AnalysisQuery], NamedSums]


def ask_sites(federation: Federation) -> Ask:
    """Fails at once if a site does not allow analyses."""
    federation.each(AnalysisConsent(), everyone=True)

    def ask(query: AnalysisQuery) -> NamedSums:
        try:
            total = federation.total(query, query.zero(), everyone=True).sum.sums
        except TooFewSites as error:  # Its advice is about rounds.
            reasons = [f"{site}: {why}" for site, why in error.missed.items()]
            raise FedgenError(reasons[0] if reasons else str(error)) from None
        return {name: parts.numpy() @ _UNITS for name, parts in total.items()}

    return ask


def ask_rows(read: Callable[[Study], Sequence[Cases]]) -> Ask:
    """For rows at hand. `read` gives those of each site."""
    kept: list[tuple[Study, Sequence[Cases]]] = []

    def ask(query: AnalysisQuery) -> NamedSums:
        if not kept or kept[0][0] != query.study:
            kept[:] = [(query.study, read(query.study))]
        replies = [query.count(cases, 1) for cases in kept[0][1]]
        return {name: np.sum([reply[name] for reply in replies], axis=0) for name in replies[0]}

    return ask


def _in_parts(cells: np.ndarray) -> torch.Tensor:
    """A secure total keeps 24 binary places, too few for close terms. Three parts keep them all."""
    rest = np.nan_to_num(np.asarray(cells, float), nan=LARGEST_SUM).clip(-LARGEST_SUM, LARGEST_SUM)
    parts = []
    for unit in _UNITS:
        parts.append(np.round(rest / unit / SPACING) * SPACING)
        rest = rest - parts[-1] * unit
    return torch.from_numpy(np.stack(parts, axis=-1))
