import shutil

import pytest
import torch
from plain_exquisitenet import plain_exquisitenet
from quick_exquisitenet import FlatStages
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fedgen.compute import seeded
from fedgen.images.schema import ImageSchema
from fedgen.learning.examples import Examples
from fedgen.learning.spec import ModelSpec
from fedgen.learning.training import Plan, train
from fedgen.protocol.aggregator import add_up


def build(kind, shape=(1, 28, 28), classes=10):
    schema = ImageSchema(shape=shape, classes=tuple(range(classes)), binarize=False)
    with seeded(0):
        return ModelSpec(role="downstream", kind=kind).build(schema)


def noise(count, shape, classes=10):
    with seeded(1):
        pixels = torch.randint(256, (count, *shape), dtype=torch.uint8)
    return Examples.of(pixels, torch.arange(count) % classes)


def test_exquisitenet_has_the_published_size():
    assert sum(parameter.numel() for parameter in build("exquisitenet").parameters()) == 927_254


@pytest.mark.slow
@pytest.mark.skipif(
    not (shutil.which("g++") and torch.backends.mkl.is_available()), reason="needs g++ and MKL"
)
@pytest.mark.parametrize("count", [1, 5, 32])
def test_the_benchmarks_quick_exquisitenet_trains_as_the_built_in_one(count):
    built_in, quick = build("exquisitenet"), build("exquisitenet")
    quick.stages = FlatStages(quick.stages)
    examples, found = noise(count, (1, 28, 28)), []
    for model in (built_in, quick):
        with seeded(2):
            torch.nn.functional.cross_entropy(model(examples.features), examples.labels).backward()
        gradient = torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
        running = torch.cat([buffer for buffer in model.buffers() if buffer.is_floating_point()])
        found.append((gradient, running, model.logits(examples)))
    # Rounding may tip a pooling or a ReLU, which moves the gradient by more than it does the rest.
    for expected, actual, tolerance in zip(*found, (1e-2, 1e-5, 1e-5), strict=True):
        assert (actual - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 40, 33)])
def test_the_tuned_exquisitenet_equals_the_one_from_stock_layers(shape):
    tuned, plain = build("exquisitenet", shape), plain_exquisitenet(shape[0])
    pairs = list(zip(tuned.parameters(), plain.parameters(), strict=True))
    for ours, stock in pairs:
        stock.data = ours.data.clone().view_as(stock)
    pixels, outputs = noise(6, shape).features, []
    for model, inputs in ((tuned, pixels), (plain, pixels / 127.5 - 1)):
        with seeded(0):
            # The tuned network drops out after pooling too, so both draw the same mask.
            outputs.append(model.train()(inputs))
        outputs[-1].square().sum().backward()
    torch.testing.assert_close(*outputs, rtol=1e-3, atol=1e-4)
    ours, stock = (torch.cat([p.grad.flatten() for p in side]) for side in zip(*pairs, strict=True))
    assert (ours - stock).norm() < 1e-2 * stock.norm()


@pytest.mark.parametrize("kind", ["cnn", "exquisitenet"])
@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 33, 47), (4, 1, 1)])
@pytest.mark.parametrize("count", [1, 5])
def test_any_image_size_trains_from_one_example_or_a_stray_last_one(kind, shape, count):
    model = build(kind, shape)
    before = model.head.weight.clone()
    train(model, noise(count, shape), Plan(1, 4, (1e-3, 1e-3)))
    assert not model.head.weight.equal(before)
    assert all(tensor.isfinite().all() for tensor in model.state_dict().values())


def test_the_head_refitted_from_sites_sums_is_pooled_discriminant_analysis():
    shape, count = (1, 8, 8), 1500
    model, examples = build("cnn", shape, classes=3).eval(), noise(count, shape, classes=3)
    examples.features[torch.arange(count), 0, examples.labels] //= 2
    sums = [model.sums(examples.subset(examples.labels == label), 0, 5) for label in range(3)]
    model.refit(add_up(sums, model.zero_sums(0)), 0)
    embedded = model.embed(examples.features).detach().numpy()
    reference = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-3)
    expected = reference.fit(embedded, examples.labels).predict(embedded)
    assert (model.logits(examples).argmax(1).numpy() == expected).mean() > 0.995


def test_a_class_with_too_few_rows_stays_out_of_the_sums():
    examples = noise(14, (1, 8, 8), classes=3)
    assert build("cnn", (1, 8, 8), classes=3).sums(examples, 0, 5)["count"].tolist() == [5, 5, 0]
