"""A run's judge: which real images it learns from, and what it says of generated ones."""

from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from fedgen.compute import generator_for
from fedgen.data.source import source_of
from fedgen.errors import FedgenError
from fedgen.images.schema import ImageSchema
from fedgen.images.scores.distances import NEIGHBOURS, frechet_distance, precision_and_recall
from fedgen.images.scores.judges.training import trained_judge
from fedgen.learning.examples import Examples
from fedgen.scoring.evaluator import Evaluator

_MIN_COMPARED, MAX_COMPARED = 100, 5000

# A failure is kept too, so that a download is not tried again in every round.
_judges: WeakKeyDictionary[Evaluator, "Judge | str"] = WeakKeyDictionary()


class Judge:
    def __init__(self, evaluator: Evaluator) -> None:
        settings, schema = evaluator.settings, evaluator.schema
        assert isinstance(schema, ImageSchema)
        training_images, unseen = _real_images(evaluator)
        folder = source_of(settings.data).root / "judges"
        self.network = trained_judge(
            settings.evaluation.judge, schema, training_images, folder, evaluator.device
        )
        self.accuracy = self.agreement(unseen)
        count = min(max(settings.evaluation.samples or MAX_COMPARED, _MIN_COMPARED), MAX_COMPARED)
        # The same ones in every run. They are drawn, because folders are sorted by class.
        self.references = unseen.subset(_order(len(unseen))[:count])
        self._real_features = self._features(self.references)

    def agreement(self, images: Examples) -> float:
        return float((self.network.logits(images).argmax(1) == images.labels).double().mean())

    def compare(self, generated: Examples) -> dict[str, float]:
        """`generated` should match `references` in size and classes, since both move the scores."""
        real, features = self._real_features, self._features(generated)
        precision, recall = precision_and_recall(real, features)
        distance = frechet_distance(real, features)
        return {"frechet_distance": distance, "precision": precision, "recall": recall}

    @torch.no_grad()
    def _features(self, images: Examples) -> Tensor:
        batches = images.in_order(self.network.device)
        return torch.cat([self.network.embed(batch.features).cpu() for batch in batches])


def judge_of(evaluator: Evaluator) -> Judge:
    if evaluator not in _judges:
        try:
            _judges[evaluator] = Judge(evaluator)
        except FedgenError as error:
            _judges[evaluator] = str(error)
    if isinstance(judge := _judges[evaluator], str):
        raise FedgenError(judge)
    return judge


def _order(count: int) -> Tensor:
    return torch.from_numpy(generator_for("references").permutation(count))


def _real_images(evaluator: Evaluator) -> tuple[Examples, Examples]:
    """Those that the judge learns from, and others that neither it nor the generator has seen."""
    split, unseen = evaluator.split, evaluator.unseen
    if unseen is None or len(unseen) <= 2 * NEIGHBOURS:
        raise FedgenError(
            "A judge needs real images that no site trains on. Give some with data.test_path."
        )
    if split is None:  # The sites' images stay with them, so the test set serves both ends.
        first, second = _order(len(unseen)).tensor_split([len(unseen) // 2])
        return unseen.subset(first), unseen.subset(second)
    rows = split.rows
    if evaluator.test is None:
        rows = rows.take(np.sort(np.concatenate(split.train_indices)))
    return evaluator.schema.encode(rows).labelled(), unseen
