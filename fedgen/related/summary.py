"""People's rows as plain numbers, and the sums over them that the scores come from."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedgen.related.codes.history import unpacked
from fedgen.related.joined import Joined
from fedgen.related.schema import RelatedSchema
from fedgen.tables.columns import Column, NumberColumn
from fedgen.tables.models.base import number_features
from fedgen.tables.read import Table
from fedgen.tables.scores.primitives import NEAR, nearest
from fedgen.tensors import Tensors

# The commonest categories of a column that get an indicator each.
_CATEGORIES = 3
# The people of one site, and the synthetic ones, that are compared with one another.
MAX_PROFILES = 2_000
_DISTANCES = np.logspace(-3, 1, 399)


class Summary:
    def __init__(self, schema: RelatedSchema, joined: Joined) -> None:
        self.schema, self.joined = schema, joined
        self.encoded = schema.own_features(joined)
        # By table, (rows, features): a number's normal score, and indicators of codes.
        self._features = {
            name: torch.cat(list(map(_features, table.columns, self.encoded[name].T)), dim=1)
            for name, table in schema.tables.items()
        }

    def moments(self, min_count: int = 1, *, are_seen: bool = False) -> Tensors:
        """For each table below the top, the sums behind its rows' correlations with others.

        Where one site's sums `are_seen`, each category in them needs `min_count` people too.
        """
        moments = {}
        for name in self.schema.layout.tree[1:]:
            table_features, places = self._features[name], self.joined.places[name]
            above = self.schema.features_above(self.joined.places, self._features, name)
            later = np.flatnonzero(places.before)
            pairs = {
                "ancestor": (np.arange(len(table_features)), above),
                "succession": (later, table_features[later - 1]),
            }
            for relation, (rows, others) in pairs.items():
                owners, sides = self.joined.people[name][rows], [table_features[rows], others]
                if are_seen:
                    sides = [_without_rare(side, owners, min_count) for side in sides]
                people = len(np.unique(owners))
                has_enough = people >= min_count
                moments[f"people in {relation}:{name}"] = torch.tensor(float(people * has_enough))
                moments[f"{relation}:{name}"] = _moments(*sides) * has_enough
        return moments

    def feature_names(self, name: str) -> list[str]:
        """The column of each of the table's features."""
        columns = zip(self.schema.tables[name].columns, self.encoded[name].T[:, :0], strict=True)
        return [c.name for c, cells in columns for _ in range(_features(c, cells).shape[1])]

    def table(self, name: str) -> Table:
        """With its given columns, and in the agreed kinds."""
        schema, given = self.schema.tables[name], self.schema.layout.given_columns(name)
        view = self.joined.view(name)
        return view.as_kinds({header: view.kinds[header] for header in given} | schema.column_kinds)

    def profiles(self) -> Tensor:
        """For each of the first people, their history in each table.

        That is the mean of their rows, the first, the middle and the last one, and their codes.
        """
        layout, parts = self.schema.layout, []
        count = min(MAX_PROFILES, self.joined.people[layout.top].max(initial=-1) + 1)
        for name, features in self._features.items():
            rows = np.argsort(self.joined.people[name], kind="stable")
            people = self.joined.people[name][rows]
            rows, people = rows[people < count], people[people < count]
            sizes, owners = np.bincount(people, minlength=count), torch.from_numpy(people)
            sums = features.new_zeros(count, features.shape[1]).index_add_(
                0, owners, features[rows]
            )
            parts.append(sums / torch.from_numpy(sizes).clamp(min=1)[:, None])
            if name == layout.top or name in layout.singles:
                continue
            padded, starts = (
                torch.nn.functional.pad(features[rows], (0, 0, 0, 1)),
                sizes.cumsum() - sizes,
            )
            for place in (0, sizes // 2, sizes - 1):
                parts.append(padded[np.where(sizes > 0, starts + place, -1)])
            if name in self.schema.coded:
                codes = self.encoded[name][rows, 0].long()
                parts.append(unpacked(self.schema.code_sets[name].within(codes, people, count)))
        return torch.cat(parts, dim=1).float()


def nearness(people: Tensor, train: Tensor, synthetic: Tensor) -> Tensor:
    """A histogram of the distances from `people` to the nearest synthetic one, then near copies.

    `people` are `train`, or the holdout.
    """
    counts = np.zeros(len(_DISTANCES) + 2, np.int64)
    if len(people) and len(train) > 1:
        ours, real, drawn = (some.float().numpy() for some in (people, train, synthetic))
        is_category = np.zeros(ours.shape[1], bool)
        to_synthetic = nearest(ours, drawn, is_category)[:, 0]
        to_real = nearest(ours, real, is_category, 2 if people is train else 1)[:, -1]
        counts += np.bincount(np.searchsorted(_DISTANCES, to_synthetic), minlength=len(counts))
        counts[-1] = (NEAR * to_synthetic + 1e-6 < to_real).sum()
    return torch.from_numpy(counts)


def correlations(moments: Tensor) -> Tensor:
    """(own features, the others'), from a total of `Summary.moments`."""
    (products, own_squares, other_squares), rows = moments, moments[0, 0, 0].clamp(min=1)
    firsts, others = products[1:, :1] / rows, products[:1, 1:] / rows
    variances = (own_squares[1:, :1] / rows - firsts**2) * (
        other_squares[:1, 1:] / rows - others**2
    )
    covariances = products[1:, 1:] / rows - firsts * others
    return (covariances / variances.sqrt()).where(variances > 1e-8, 0).clamp(-1, 1)


def _without_rare(features: Tensor, owners: np.ndarray, min_count: int) -> Tensor:
    """Sets a feature to zero if too few people have it, or lack it: its sums would be theirs."""
    cells = pd.DataFrame(features.numpy())
    have, lack = ((cells != value).groupby(owners).any().sum().to_numpy() for value in (0, 1))
    return features * torch.from_numpy(np.minimum(have, lack) >= min_count)


def _moments(firsts: Tensor, others: Tensor) -> Tensor:
    firsts, others = (torch.nn.functional.pad(some, (1, 0), value=1) for some in (firsts, others))
    sums = firsts.T @ others, firsts.square().sum(0)[:, None], others.square().sum(0)[None]
    return torch.stack(torch.broadcast_tensors(*sums))


def _features(column: Column, encoded: Tensor) -> Tensor:
    codes, counts = encoded.long(), torch.tensor(column.counts)
    if isinstance(column, NumberColumn):
        score, is_missing = number_features(column)[codes, 1:2], codes[:, None] == column.missing
        return (torch.cat([score, is_missing], 1) if counts[-1] else score).double()
    known = counts[: column.missing + 1]
    commonest = known.argsort(descending=True, stable=True)[: int((known > 0).sum()) - 1]
    return (codes[:, None] == commonest[:_CATEGORIES]).double()
