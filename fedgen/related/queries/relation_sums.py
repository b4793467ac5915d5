"""Sums for the scores: how a site's rows relate, and how near its people lie to synthetic ones."""

from typing import Annotated, Self, cast

from fedgen.protocol.guards import OwnLimit
from fedgen.protocol.messages import Query, Reply
from fedgen.related.people import as_people
from fedgen.related.schema import RelatedSchema
from fedgen.related.summary import Summary, nearness
from fedgen.site.site import Site
from fedgen.tensors import Tensors


class Relations(Reply):
    moments: Annotated[Tensors, OwnLimit("a sum needs min_count people")]
    # `nearness` of the training people, and of the holdout. Zeros from a site without one.
    distances: Annotated[Tensors, OwnLimit("distances need min_count people")]

    @classmethod
    def of(
        cls,
        train: Summary,
        holdout: Summary,
        synthetic: Tensors,
        min_count: int,
        *,
        are_seen: bool = False,
    ) -> Self:
        seen, unseen = train.profiles(), holdout.profiles()
        distances = {
            "train": nearness(seen, seen, synthetic["profiles"]) * (len(seen) >= min_count),
            "holdout": nearness(unseen, seen, synthetic["profiles"]) * (len(unseen) >= min_count),
        }
        return cls(moments=train.moments(min_count, are_seen=are_seen), distances=distances)

    @property
    def people(self) -> tuple[int, int]:
        """How many training people, and how many held-out ones, the distances count."""
        seen, unseen = (int(self.distances[part][:-1].sum()) for part in ("train", "holdout"))
        return seen, unseen


class RelationSums(Query[Relations]):
    purpose = "scores"
    may_lack_sites = True

    synthetic: Tensors

    def answer(self, site: Site) -> Relations:
        schema = cast(RelatedSchema, site.schema)
        train, holdout = (
            Summary(schema, as_people(rows).joined(schema.layout))
            for rows in (site.rows.train, site.rows.holdout)
        )
        min_count, are_seen = site.policy.min_count, not site.policy.is_secure
        return Relations.of(train, holdout, self.synthetic, min_count, are_seen=are_seen)


QUERY = RelationSums
