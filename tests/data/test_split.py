import pickle
import struct

import numpy as np
import pytest
from torchvision import datasets

from fedgen import FedgenError
from fedgen.config.compose import compose
from fedgen.data.source import source_of
from fedgen.data.split import SimulatedSplit


def test_holdouts_are_apart_from_training_rows_and_small_sites_keep_none():
    split = SimulatedSplit(compose(["data.holdout=0.2", "partition.num_clients=20"]))
    everything = np.concatenate([*split.train_indices, *split.holdout_indices])
    assert sorted(everything) == list(range(len(split.rows)))
    sizes = [(len(site.train), len(site.holdout)) for site in map(split.site, range(20))]
    assert {kept == 0 for _, kept in sizes} == {True, False}
    for trained, kept in sizes:
        assert kept == (int((trained + kept) * 0.2) if trained + kept >= 50 else 0)


def test_validation_rows_are_the_same_for_every_seed_and_reach_no_client():
    first, second = (SimulatedSplit(compose(["data.validation=0.25", f"seed={s}"])) for s in (0, 1))
    assert first.validation.pixels.equal(second.validation.pixels)
    assert len(first.validation) + len(first.pooled().train) == 1437


def test_mnist_is_read_from_idx_files_under_the_root(tmp_path):
    raw = tmp_path / "MNIST" / "raw"
    raw.mkdir(parents=True)
    pixels = np.random.default_rng(0).integers(0, 256, (4, 28, 28), dtype=np.uint8)
    for prefix in ("train", "t10k"):
        header = struct.pack(">4i", 2051, 4, 28, 28)
        (raw / f"{prefix}-images-idx3-ubyte").write_bytes(header + pixels.tobytes())
        (raw / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, 4) + b"\3\1\4\1")
    data = compose(["data=mnist", f"data.root={tmp_path}"]).data
    images = source_of(data).load_train()
    assert np.array_equal(images.pixels[:, 0], pixels)
    assert images.labels.tolist() == [3, 1, 4, 1]


def test_cifar100_has_its_fine_classes(tmp_path, monkeypatch):
    """The files have the published layout, but not the published checksums."""
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *arguments: True)
    (folder := tmp_path / "cifar-100-python").mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (2, 3072), dtype=np.uint8)
    rows = {"data": pixels, "fine_labels": [99, 7], "coarse_labels": [13, 1]}
    (folder / "train").write_bytes(pickle.dumps(rows))
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": list(map(str, range(100)))}))
    images = source_of(compose(["data=cifar100", f"data.root={tmp_path}"]).data).load_train()
    assert np.array_equal(images.pixels.flatten(1), pixels)
    assert (images.labels.tolist(), len(images.classes)) == ([99, 7], 100)


def test_a_failed_download_says_where_to_put_the_files(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.MNIST, "mirrors", [(tmp_path / "no-mirror").as_uri() + "/"])
    data = compose(["data=mnist", f"data.root={tmp_path}"]).data
    with pytest.raises(FedgenError, match=f"IDX files.*{tmp_path}/MNIST/raw"):
        source_of(data).load_train()
