"""A site scores the shared generator, and one trained on its rows alone, against its holdout."""

import math
from dataclasses import replace
from typing import cast

from pydantic import PositiveInt, field_validator

from fedgen.compute import seeded
from fedgen.learning.model import Generator
from fedgen.progress import log
from fedgen.protocol.messages import Reply
from fedgen.site.model_query import ModelQuery
from fedgen.site.site import Site
from fedgen.tables.schema.schema import TableSchema
from fedgen.tables.scores.alone import train_alone
from fedgen.tables.scores.comparison import compare
from fedgen.tables.scores.glossary import SCORES
from fedgen.tables.scores.samples import as_agreed, draw_frame, scored_target
from fedgen.tables.scores.suite import RESEMBLANCE, Scores, table_scores, with_final

_LEARNED = ("detection", "target", "utility")
_DISCLOSURE = ("copies", "closest", "membership", "privacy")


class SiteScores(Reply):
    """Not a sum, since each site's scores are reported. Empty where the holdout is too small."""

    shared: Scores = {}
    alone: Scores = {}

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
            target = scored_target(schema)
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
        return SiteScores(shared=shared, alone=alone)


QUERY = TableScores
