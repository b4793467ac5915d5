"""A site scores the shared generator, and one trained on its rows alone, against its holdout."""

import math
from dataclasses import replace
from typing import Annotated, Self, cast

import torch
from pydantic import PositiveInt, field_validator

from fedgen.compute import seeded
from fedgen.files import write_atomically
from fedgen.learning.model import Generator
from fedgen.progress import log
from fedgen.protocol.guards import OwnLimit
from fedgen.protocol.messages import Reply
from fedgen.site.model_query import ModelQuery
from fedgen.site.site import Site
from fedgen.tables.agree.alone import train_alone
from fedgen.tables.schema import TableSchema
from fedgen.tables.scores.comparison import compare
from fedgen.tables.scores.glossary import SCORES
from fedgen.tables.scores.samples import as_agreed, draw_frame, scored_target
from fedgen.tables.scores.suite import RESEMBLANCE, Scores, table_scores, with_final
from fedgen.tensors import Tensors, count_tensors

SCORES_FILE = "scores.json"
_LEARNED = ("detection", "target", "utility")
_DISCLOSURE = ("copies", "near copies", "closest", "membership", "privacy")
_SHOWN = ("shape_error", "trend_error", "tstr_auc", "tstr_r2", "utility")
# These count alike at every site, since a weight would show where a leak is.
LEAK, COPIES = "membership_leak", "excess_copies"

_SCORE = OwnLimit("scores need a holdout of min_count rows")


class SiteScores(Reply):
    """Empty where the holdout is too small."""

    # For each of the shared generator's scores, its weight in the mean over sites, and its value.
    weights: Annotated[Tensors, _SCORE] = {}
    means: Annotated[Tensors, _SCORE] = {}
    # The site's own scores. Under `aggregation=secure` a real site keeps them to itself.
    shared: Annotated[Scores, _SCORE] = {}
    alone: Annotated[Scores, _SCORE] = {}

    @classmethod
    def zero(cls) -> Self:
        return cls(shared=dict.fromkeys(SCORES, 0.0)).weighted(0).model_copy(update={"shared": {}})

    def weighted(self, rows: int) -> Self:
        weights = {key: min(rows, 1) if key in (LEAK, COPIES) else rows for key in self.shared}
        means = {key: torch.tensor(v, dtype=torch.float64) for key, v in self.shared.items()}
        return self.model_copy(update={"weights": count_tensors(weights), "means": means})

    def mean_weights(self) -> dict[str, int]:
        return {f"means.{key}": int(self.weights[key]) for key in self.means if self.weights[key]}

    @field_validator("shared", "alone")
    @classmethod
    def _known_numbers_only(cls, scores: Scores) -> Scores:
        """All that may leave a site, and all that the coordinator takes from one."""
        return {
            key: round(value, 4)
            for key, value in scores.items()
            if key in SCORES and isinstance(value, int | float) and math.isfinite(value)
        }


class TableScores(ModelQuery[SiteScores]):
    purpose = "scoring the generator"

    # How many sites are audited at once.
    audits: PositiveInt

    def answer(self, site: Site) -> SiteScores:
        settings, schema = site.settings, cast(TableSchema, site.schema)
        train, holdout = (as_agreed(rows, schema) for rows in (site.rows.train, site.rows.holdout))
        if len(holdout) < site.policy.min_count:
            return SiteScores()

        def scored(generator: Generator, measures: tuple[str, ...]) -> Scores:
            synthetic = draw_frame(generator, settings.evaluation.samples, len(train))
            target = scored_target(schema) if schema.target in train.kinds else None
            tables = compare(train, synthetic, holdout, target=target, seed=settings.seed)
            tables = replace(tables, audits=self.audits)
            scores = table_scores(replace(tables, real=tables.unseen()), RESEMBLANCE)
            return with_final(scores | table_scores(tables, measures))

        with seeded(settings.seed, "score", site.index):
            shared, alone = scored(self.build(site), _LEARNED + _DISCLOSURE), {}
            try:
                alone = scored(train_alone(site, train), _LEARNED)
            except Exception as error:  # The shared generator's scores are still worth having.
                log.warning("%s could not train on its rows alone: %s", site.name, error)
        scores = SiteScores(shared=shared, alone=alone).weighted(len(site.rows.holdout))
        if not site.is_real:
            return scores
        _show_operator(site, scores)
        if not site.policy.is_secure:
            return scores
        # A score that only this site has would be its own total. So it first tells which it has.
        return SiteScores(weights=count_tensors(dict.fromkeys(scores.shared, 1)))


def _show_operator(site: Site, scores: SiteScores) -> None:
    """So that a site can see whether joining was worth it."""
    path = site.store.folder / SCORES_FILE
    write_atomically(path, scores.model_dump_json(include={"shared", "alone"}, indent=2))
    for key in (key for key in _SHOWN if key in scores.shared and key in scores.alone):
        log.info("%s: %g shared, %g alone", key, scores.shared[key], scores.alone[key])
    log.info("This site's scores are in %s.", path)


QUERY = TableScores
