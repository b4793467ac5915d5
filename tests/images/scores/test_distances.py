import numpy as np
import pytest
import torch
from scipy import linalg, stats

from fedgen.images.scores.distances import frechet_distance, pixel_emd, precision_and_recall

RNG = np.random.default_rng(0)


def test_emd_agrees_with_scipy():
    real, generated = RNG.integers(0, 256, (2, 5, 3, 4, 4), dtype=np.uint8)
    pairs = zip(real / 127.5 - 1, generated / 127.5 - 1, strict=True)
    expected = np.mean([stats.wasserstein_distance(a.ravel(), b.ravel()) for a, b in pairs])
    assert pixel_emd(torch.tensor(real), torch.tensor(generated)) == pytest.approx(expected)


def test_frechet_distance_agrees_with_the_formula():
    real, generated = RNG.normal(size=(80, 6)), RNG.normal(size=(50, 6)) @ RNG.normal(size=(6, 6))
    first, second = np.cov(real.T), np.cov(generated.T)
    expected = np.square(real.mean(0) - generated.mean(0)).sum()
    expected += np.trace(first + second - 2 * linalg.sqrtm(first @ second).real)
    assert frechet_distance(torch.tensor(real), torch.tensor(generated)) == pytest.approx(expected)


def test_frechet_distance_takes_fewer_images_than_features():
    features = torch.tensor(RNG.normal(size=(5, 40)))
    assert frechet_distance(features, features + 1) == pytest.approx(40)


def test_a_missing_mode_costs_recall_and_a_false_one_precision():
    one_mode = torch.tensor(RNG.normal(size=(50, 2)))
    two_modes = torch.cat([one_mode, one_mode + 100])
    assert precision_and_recall(two_modes, one_mode) == (1, 0.5)
    assert precision_and_recall(one_mode, two_modes) == (0.5, 1)
