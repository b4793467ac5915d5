import pytest
import torch
import torch.nn.functional as F

from fedgen.compute import seeded
from fedgen.learning.augmentation import augmented
from fedgen.learning.examples import Batch, Examples
from fedgen.learning.replay import replay_share, with_noise, with_share


@pytest.mark.parametrize(
    ("counts", "need"),
    [([5, 5, 5, 5], 0), ([7, 5, 5, 3], 4 / 15), ([9, 9, 0, 0], 1), ([0, 3], 1), ([4], 0)],
)
def test_a_site_replays_as_much_as_its_classes_are_uneven(counts, need):
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    assert replay_share(labels, len(counts)) == pytest.approx(need, abs=1e-6)


def test_noise_varies_from_none_to_twice_its_mean():
    with seeded(0):
        batch = with_noise(Batch(torch.full((500, 1, 32, 32), 128), torch.zeros(500)), 0.05)
    deviations = batch.features.flatten(1).std(1) / 255
    levels = deviations.quantile(torch.tensor([0, 0.5, 1])).tolist()
    assert levels == pytest.approx([0, 0.05, 0.1], abs=0.007)


@pytest.mark.parametrize("share", [0.01, 0.25, 0.9])
def test_a_batch_has_the_share_of_synthetic_examples_that_was_asked_for(share):
    real = Batch(torch.zeros(16, 3), torch.zeros(16, dtype=torch.long))
    pool = Examples.of(torch.ones(5, 3), torch.ones(5, dtype=torch.long))
    with seeded(0):
        labels = torch.cat([with_share(real, pool, share).labels for _ in range(1000)])
    assert int((labels == 0).sum()) == 16_000
    assert float(labels.float().mean()) == pytest.approx(share, abs=0.002)


def test_each_image_becomes_any_window_of_itself_padded_or_the_mirror_of_one():
    image = torch.arange(1, 257).view(2, 8, 16)
    padded = F.pad(image, (2, 2, 1, 1))
    windows = torch.stack([padded[:, y : y + 8, x : x + 16] for y in range(3) for x in range(5)])
    batch = Batch(image.expand(600, -1, -1, -1), torch.zeros(600))
    for changes, expected in (
        (["crop"], windows),
        (["flip"], torch.stack([image, image.flip(2)])),
        (["crop", "flip"], torch.cat([windows, windows.flip(3)])),
    ):
        with seeded(0):
            assert augmented(batch, changes).features.unique(dim=0).equal(expected.unique(dim=0))
    empty = Batch(batch.features[:0], batch.labels[:0])  # as DP-SGD may draw
    assert augmented(empty, ["crop", "flip"]).features.shape == (0, 2, 8, 16)
