import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import fedgen
from fedgen.compute import seeded
from fedgen.config.compose import compose
from fedgen.errors import FedgenError
from fedgen.images.models import class_gaussians
from fedgen.images.models.class_gaussians import ClassGaussians, exact_estimate, exact_sums
from fedgen.images.models.cosine_basis import CosineBasis
from fedgen.images.models.noisy_gaussians import PORTIONS, NoisyFit, bounded_sums
from fedgen.learning.from_sums import Measurement
from fedgen.protocol.aggregator import add_up

WIDTH = 6


def blobs(count):
    """Two classes, 3 to 1, that differ in their means and in where they vary most."""
    with seeded(0):
        labels = (torch.arange(count) % 4 == 0).long()
        spreads = torch.tensor([[0.15, 0.03, 0.03], [0.03, 0.15, 0.03]]).repeat(1, 2)
        return torch.randn(count, WIDTH) * spreads[labels] + 0.1 * labels[:, None], labels


def fitted(estimate):
    gaussians = ClassGaussians()
    gaussians.set(estimate)
    return gaussians


def assert_draws_like(estimate, vectors, labels, tolerance):
    with seeded(0):
        samples = fitted(estimate).sample(labels)
    for label in (0, 1):
        drawn, real = samples[labels == label], vectors[labels == label]
        assert torch.allclose(drawn.mean(0), real.mean(0), atol=tolerance)
        assert torch.allclose(drawn.std(0), real.std(0), atol=tolerance)


def noisy_fit(vectors, labels, deviation):
    measurements = []
    for step, portion in enumerate(PORTIONS):
        question, round_deviation = NoisyFit(measurements).next_question(), deviation / portion**0.5
        sums = bounded_sums(vectors, labels, 2, step, question)
        with seeded(step):
            noisy = {
                name: exact + round_deviation * torch.randn_like(exact)
                for name, exact in sums.items()
            }
        measurements.append(Measurement(question, noisy, round_deviation))
    return NoisyFit(measurements)


def test_sums_of_sites_with_one_class_each_give_the_pooled_gaussians():
    vectors, labels = blobs(8000)
    sites = [exact_sums(vectors[labels == c], labels[labels == c], 2) for c in (0, 1)]
    assert "outer.1" not in sites[0]
    estimate = exact_estimate(add_up(sites, class_gaussians.zero_sums(2, WIDTH)))
    assert_draws_like(estimate, vectors, labels, 0.01)


@pytest.mark.parametrize("most", [2**23, 1], ids=["own covariances", "one covariance"])
def test_the_classifier_is_linear_discriminant_analysis(monkeypatch, most):
    monkeypatch.setattr(class_gaussians, "_MAX_OWN_COVARIANCES", most)
    monkeypatch.setattr(class_gaussians, "_POOLED_ROWS", 0)
    vectors, labels = blobs(8000)
    weight, bias = fitted(exact_estimate(exact_sums(vectors, labels, 2))).discriminant()
    expected = LinearDiscriminantAnalysis().fit(vectors, labels).predict_proba(vectors)
    found = (vectors.double() @ weight.T + bias).softmax(1)
    assert abs(found.numpy() - expected).max() < 0.02


def test_noisy_sums_give_nearly_the_same_gaussians():
    vectors, labels = blobs(20_000)
    found = noisy_fit(vectors, labels, deviation=4)
    # Clipping narrows the class whose rows lie furthest out, here from 0.15 to about 0.115.
    assert_draws_like(found.estimate(), vectors, labels, 0.04)
    assert not found.lost_classes()


@pytest.mark.parametrize("rows", [0, 20])
def test_too_few_rows_for_the_noise_are_named_and_give_finite_gaussians(rows):
    found = noisy_fit(*blobs(rows), deviation=10)
    assert found.lost_classes() == [0, 1]
    assert all(part.isfinite().all() for part in fitted(found.estimate()).discriminant())


@given(st.integers(0, 2), st.sampled_from([0, 1e-3, 1, 1e6, torch.nan]), st.integers(0, 99))
def test_one_row_moves_a_rounds_sums_by_1_at_most_whatever_is_asked(step, size, seed):
    with seeded(seed):
        vectors, labels = torch.randn(5, WIDTH) * 3, torch.randint(2, (5,))
        shapes = {"means": (2, WIDTH), "scale": (), "axes": (WIDTH, 4)}
        question = {name: size * torch.randn(shape).double() for name, shape in shapes.items()}
    more, fewer = (bounded_sums(vectors[n:], labels[n:], 2, step, question) for n in (0, 1))
    assert sum((more[name] - fewer[name]).square().sum() for name in more) <= 1 + 1e-9


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 5, 9), (1, 1, 3)])
def test_all_cosine_waves_give_the_image_back_and_fewer_give_its_outline(shape):
    with seeded(0):
        pixels = torch.randint(2, (4, *shape), dtype=torch.uint8) * 255
    whole, one = CosineBasis(shape, 4096), CosineBasis(shape, 1)
    assert whole.coefficients(pixels).norm(dim=1) == pytest.approx(1, abs=1e-5)
    assert torch.allclose(whole.intensities(whole.coefficients(pixels)), pixels / 255, atol=1e-5)
    grey = (pixels / 255).mean((1, 2, 3), keepdim=True)
    assert torch.allclose(one.intensities(one.coefficients(pixels)), grey, atol=1e-5)


def test_it_is_the_private_default():
    default = compose(["privacy=dp"])
    assert (default.generator.name, default.downstream.rounds) == ("class_gaussian", 0)
    assert compose(["privacy=dp", "downstream.rounds=7"]).downstream.rounds == 7


@pytest.mark.slow
def test_a_private_run_learns_digits_in_five_exchanges(tmp_path):
    private = ["privacy=dp", "privacy.epsilon=30", "partition=shard", "partition.num_clients=3"]
    cheap = ["downstream=linear", "downstream.synthetic_size=4000", "evaluation.generator=false"]
    metrics = fedgen.run(*private, *cheap, f"output_dir={tmp_path}").metrics
    assert metrics["run.exchanges"] == 5 and 29 < metrics["privacy.epsilon_spent"] <= 30
    assert metrics["downstream.accuracy"] > 0.75
    assert fedgen.load(tmp_path).sample(3).images.shape == (3, 8, 8)


def test_no_class_of_fewer_than_min_count_images_leaves(tmp_path):
    with pytest.raises(FedgenError, match=r"No site has data\.min_count images"):
        fedgen.run("generator=class_gaussian", "data.min_count=200", f"output_dir={tmp_path}")
