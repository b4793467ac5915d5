import numpy as np
import pytest
from PIL import Image

import fedgen


def test_a_seed_fixes_the_samples_across_saving_and_loading(quick_run, tmp_path):
    model = fedgen.load(quick_run.path)
    model.save(tmp_path / "m.safetensors")
    samples = model.sample(20, seed=1)
    assert (samples.images.shape, samples.images.dtype) == ((20, 8, 8), np.uint8)
    assert np.bincount(samples.labels).tolist() == [2] * 10
    again = fedgen.load(tmp_path / "m.safetensors").sample(20, seed=1)
    assert np.array_equal(samples.images, again.images)
    assert not np.array_equal(model.sample(20).images, model.sample(20).images)


def test_every_output_holds_the_same_images(quick_run, cli, tmp_path):
    for name in ("s.npz", "s.png", "folder"):
        assert cli("sample", quick_run.path, "-n", 10, "--seed", 3, "-o", tmp_path / name)[0] == 0
    stored = np.load(tmp_path / "s.npz")
    for image, label in zip(stored["images"], stored["labels"], strict=True):
        (file,) = (tmp_path / "folder" / str(label)).iterdir()
        assert np.array_equal(Image.open(file), image)
    assert np.array_equal(
        np.asarray(Image.open(tmp_path / "s.png"))[1:57:7, 1:57:7], stored["images"][0]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-n 0", "from 1 up"),
        ("-n 5 --where label=11", "No class is called 11"),
        ("-n 5 --where colour=red", "label"),
        ("-n 5 --where label", "COLUMN=VALUE"),
    ],
)
def test_a_bad_request_is_refused(quick_run, cli, tmp_path, arguments, message):
    code, printed = cli("sample", quick_run.path, "-o", tmp_path / "s.npz", *arguments.split())
    assert code == 1
    assert message in printed
    assert not any(tmp_path.iterdir())
