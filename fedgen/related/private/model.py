"""Related tables that are fitted to noisy counts. The tables share each round's budget."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from fedgen.data.identity import first_rows
from fedgen.learning.examples import Examples
from fedgen.learning.from_sums import FittedToSums, Measurement
from fedgen.related.drawn import lineage_of
from fedgen.related.joined import Places
from fedgen.related.model import RelatedModel
from fedgen.related.sampling import draw_people
from fedgen.related.schema import RelatedSchema
from fedgen.tables.generators.marginals import SYNTHETIC_ROWS, Marginals
from fedgen.tensors import Tensors, prefixed, under


class RelatedMarginals(FittedToSums, RelatedModel):
    def __init__(self, schema: RelatedSchema, options: Any, network_type: Any) -> None:
        super().__init__(schema, options, network_type)
        for name, context in schema.contexts.items():
            cast(Marginals, self.network(name)).echoes = context.echoes
        # Their squares add up to 1, so one person moves all the tables' sums by a norm of 1.
        widths = np.array([len(schema.tables[name].columns) for name in schema.layout.tree])
        self._scales = dict(zip(self.parts(), np.sqrt(widths / widths.sum()).tolist(), strict=True))

    def _networks(self) -> dict[str, Marginals]:
        return cast(dict[str, Marginals], self.parts())

    def portions(self, rounds: int) -> Sequence[float]:
        return cast(Marginals, self.networks[0]).portions(rounds)

    def ask(self, earlier: Sequence[Measurement], deviation: float) -> Tensors:
        question: Tensors = {}
        for part, network in self._networks().items():
            noise = deviation / self._scales[part]
            question |= prefixed(part, network.ask(self._of_part(part, earlier), noise))
        return question

    def measure(self, examples: Examples, step: int, question: Tensors) -> Tensors:
        sums = {}
        for part, network in self._networks().items():
            rows = self.examples_for(part, examples)
            for name, counts in network.measure(rows, step, under(part, question)).items():
                sums[part + name] = self._scales[part] * counts
        return sums

    def no_examples(self) -> Examples:
        networks = zip(self.schema.layout.tree, self._networks().values(), strict=True)
        return self.schema.examples({name: network.no_examples() for name, network in networks})

    def fit(self, measurements: Sequence[Measurement]) -> None:
        """A table is fitted on synthetic rows of its context, which holds its own previous row."""
        part, top = next(iter(self._networks().items()))
        top.fit(self._of_part(part, measurements))
        # These rows do not follow one another, so this fit overshoots, and the next falls short.
        self._fit_below_top(measurements, encoded_sample(self, SYNTHETIC_ROWS))
        too_close = encoded_sample(self, SYNTHETIC_ROWS)
        self._fit_below_top(measurements, too_close)
        too_loose = encoded_sample(self, SYNTHETIC_ROWS)
        both = {name: torch.cat([too_close[name][::2], too_loose[name][::2]]) for name in too_close}
        self._fit_below_top(measurements, both)

    def _fit_below_top(self, measurements: Sequence[Measurement], drawn: Tensors) -> None:
        networks = list(self._networks().items())
        for name, (part, network) in zip(self.schema.layout.tree[1:], networks[1:], strict=True):
            network.fit(self._of_part(part, measurements), drawn[name][:, : network.context])

    def _of_part(self, part: str, measurements: Sequence[Measurement]) -> list[Measurement]:
        scale = self._scales[part]
        return [
            Measurement(
                under(part, question),
                {name: counts / scale for name, counts in under(part, sums).items()},
                deviation / scale,
            )
            for question, sums, deviation in measurements
        ]


@torch.no_grad()
def encoded_sample(model: RelatedModel, people: int) -> dict[str, Tensor]:
    """As the sites count them: one row of each person from each table, with its context."""
    layout = model.schema.layout
    drawn = draw_people(model, people, layout.tree)
    features = {name: table.features for name, table in drawn.items()}
    places = {name: Places.of(table.parents) for name, table in drawn.items()}
    lineage, chosen = lineage_of(layout, drawn), {}
    for name, whole in model.schema.with_contexts(features, places).items():
        shuffled = torch.randperm(len(whole))
        owners = lineage.hosts(name, layout.top)[shuffled.numpy()]
        chosen[name] = whole[shuffled][first_rows(owners)]
    return chosen
