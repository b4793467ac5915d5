"""`grain` and `variety`. The file and its figures are from the last release that fitted them."""

from pathlib import Path

import numpy as np
import pytest

import fedgen
from fedgen import FedgenError
from fedgen.config.compose import compose
from fedgen.learning.spec import ModelSpec

STORED = Path(__file__).with_name("grain-and-variety.safetensors")


def test_a_stored_model_samples_as_it_did():
    images = fedgen.load(STORED).sample(4000, seed=0).images.astype(float).reshape(4000, 14, 14)
    contrasts = images.std((1, 2))
    roughness = np.abs(np.diff(images)).mean()
    assert [contrasts.mean(), contrasts.std(), roughness] == pytest.approx(
        [21.35, 9.22, 19.58], rel=0.04
    )


@pytest.mark.parametrize("option", ["grain", "variety"])
def test_a_new_model_has_neither(option):
    assert not ModelSpec.of(compose(["generator=conv_cvae"]).generator).options[option]
    with pytest.raises(FedgenError, match=f"New models have no generator.model.{option}"):
        compose(["generator=conv_cvae", f"+generator.model.{option}=true"])
