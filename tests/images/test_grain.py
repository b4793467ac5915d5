import pytest
import torch

from fedgen.compute import seeded
from fedgen.images.models.grain import Grain

SHAPE = (3, 8, 16)


def half_busy(count):
    images = torch.full((count, *SHAPE), 0.5)
    images[..., :8] += 0.1 * torch.randn(count, 1, 8, 8)
    return images.flatten(1)


def test_grain_has_the_strength_and_colour_of_what_was_left_out_and_spares_flat_areas():
    grain = Grain(SHAPE)
    with seeded(0):
        smooth = half_busy(400)
        assert grain.added_to(smooth).equal(smooth)
        grey = 0.02 * torch.randn(400, 1, 8, 16).expand(-1, 3, -1, -1).flatten(1)
        sites = [grain.sums(smooth[own], grey[own]) for own in (slice(50), slice(50, None))]
        grain.refit({name: sites[0][name] + sites[1][name] for name in grain.zero_sums()})
        added = (grain.added_to(smooth) - smooth).view(-1, *SHAPE)
    assert float(added.std()) == pytest.approx(0.02, rel=0.1)
    assert torch.allclose(added[:, 0], added[:, 2], atol=1e-4)
    assert added[..., 11:].abs().max() < 1e-4


def test_blank_images_get_no_grain():
    grain, blank = Grain(SHAPE), torch.zeros(5, 3 * 8 * 16)
    grain.refit(grain.sums(blank, blank))
    assert grain.added_to(blank).equal(blank)
