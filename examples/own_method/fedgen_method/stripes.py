"""Noisy pictures with one bright stripe, which lies either across or down."""

import numpy as np

from fedgen import extend


class Stripes(extend.ImageSource):
    class Options(extend.Options):
        count: int

    def train(self) -> tuple[np.ndarray, np.ndarray]:
        return _draw(self.options.count, seed=0)

    def test(self) -> tuple[np.ndarray, np.ndarray]:
        return _draw(200, seed=1)


def _draw(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)  # Every process must get the same rows.
    images = rng.integers(100, size=(count, 8, 8), dtype=np.uint8)
    images[np.arange(count), rng.integers(8, size=count)] = 255
    is_down = rng.random(count) < 0.5
    images[is_down] = images[is_down].transpose(0, 2, 1)
    return images, np.where(is_down, "down", "across")
