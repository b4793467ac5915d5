import numpy as np
import pytest
import torch
from sklearn import metrics

from fedgen.compute import seeded
from fedgen.images.scores.memorisation import memorisation
from fedgen.learning.tally import Tally, client_weighted_accuracy


@pytest.mark.parametrize("classes", [2, 5])
def test_sites_tallies_add_up_to_scikit_learns_pooled_scores(classes):
    with seeded(0):
        labels = torch.randint(classes, (900,))
        logits = torch.randn(900, classes) + torch.eye(classes)[labels]
    tally = Tally.of(logits[:200], labels[:200]) + Tally.of(logits[200:], labels[200:])
    predicted, truth = logits.argmax(1), torch.eye(classes)[labels]
    assert tally.accuracy() == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert tally.macro_f1() == pytest.approx(metrics.f1_score(labels, predicted, average="macro"))
    assert tally.auc() == pytest.approx(metrics.roc_auc_score(truth, logits.softmax(1)), abs=1e-3)


def test_auc_is_undefined_for_one_class():
    assert Tally.of(torch.zeros(3, 2), torch.zeros(3, dtype=torch.int64)).auc() is None


def test_client_accuracy_is_weighted_by_training_size():
    labels = np.repeat([0, 1], 50)
    assert client_weighted_accuracy(labels == 0, labels, np.array([[300, 0], [0, 100]])) == 0.75


def test_memorisation_tells_copies_from_fresh_images():
    with seeded(0):
        seen, unseen, fresh = torch.randint(256, (3, 400, 1, 4, 4), dtype=torch.uint8)
    assert memorisation(seen, seen, unseen)["nearer_train"] == 1
    assert memorisation(fresh, seen, unseen)["nearer_train"] == pytest.approx(0.5, abs=0.08)
