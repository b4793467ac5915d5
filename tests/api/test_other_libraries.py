"""Flower's strategies and partitioners, and Hugging Face's data sets, as their users have them."""

import numpy as np
import pandas as pd
import pytest
import torch
from flwr.app import Array, ArrayRecord
from flwr.serverapp.strategy import FedAvg
from PIL import Image

import fedgen
from fedgen import FedgenError
from fedgen.config.compose import compose
from fedgen.data.hugging_face import plain_data
from fedgen.data.split import SimulatedSplit
from fedgen.images.read.arrays import image_set
from fedgen.registry import passing

datasets = pytest.importorskip("datasets")
partitioners = pytest.importorskip("flwr_datasets.partitioner")

PIXELS = np.random.default_rng(0).integers(256, size=(180, 8, 8), dtype=np.uint8)
LABELS = np.arange(180) % 3
JOB = ["generator=none", "downstream=linear", "downstream.rounds=3", "downstream.local_epochs=1"]
SITES = [(PIXELS[:90], LABELS[:90]), (PIXELS[90:], LABELS[90:])]


def pictures():
    columns = {"img": list(map(Image.fromarray, PIXELS)), "label": LABELS, "id": range(180)}
    return datasets.Dataset.from_dict(columns)


@pytest.mark.parametrize(
    "make",
    [
        pictures,
        lambda: pictures().with_format("torch"),
        lambda: pictures().to_iterable_dataset(),
        lambda: datasets.Dataset.from_dict({"x": PIXELS, "y": LABELS}),
    ],
)
def test_a_data_set_of_images_keeps_its_pixels_and_labels(make):
    images = image_set(make(), "it")
    assert (images.pixels[:, 0].numpy() == PIXELS).all() and (images.labels.numpy() == LABELS).all()


def test_any_other_data_set_is_a_table_and_what_is_unclear_is_refused():
    frame = pd.DataFrame({"age": [30, 40, 50], "ward": list("abc")})
    table = datasets.Dataset.from_pandas(frame)
    assert plain_data(table.select([2, 0])).equals(frame.iloc[[2, 0]].reset_index(drop=True))
    with pytest.raises(FedgenError, match="one split of a DatasetDict: train or test"):
        plain_data(datasets.DatasetDict(train=table, test=table))
    with pytest.raises(FedgenError, match="columns img, kind, id"):
        plain_data(pictures().rename_column("label", "kind"))


def test_partitions_are_sites_and_a_test_set_leaves_them_all_their_rows(tmp_path):
    partitioner = partitioners.SizePartitioner([60, 120])
    partitioner.dataset = pictures()
    fedgen.run(*JOB, f"output_dir={tmp_path}", sites=partitioner, test=pictures())
    table = pd.read_csv(tmp_path / "clients.csv")
    assert table[["size", "holdout"]].to_numpy().tolist() == [[60, 0], [120, 0]]


def test_a_partitioner_deals_the_rows_that_it_would_deal_by_itself():
    partitioner = partitioners.DirichletPartitioner(4, "label", alpha=0.5, seed=3)
    with passing({"theirs": partitioner}):
        split = SimulatedSplit(compose(["partition=theirs"]))
    labels = split.rows.labels.numpy()
    partitioner.dataset = datasets.Dataset.from_dict({"label": labels, "id": range(len(labels))})
    expected = [sorted(partitioner.load_partition(number)["id"]) for number in range(4)]
    assert [rows.tolist() for rows in split.train_indices] == expected


class Damped(FedAvg):
    """Goes a share of the way to the mean, and counts its rounds."""

    def __init__(self, share=0.5, counts=True, **others):
        super().__init__(**others)
        self.share, self.counts, self.rounds = share, counts, 0

    def configure_train(self, server_round, arrays, config, grid):
        self.current_arrays = arrays
        return super().configure_train(server_round, arrays, config, grid)

    def aggregate_train(self, server_round, replies):
        mean, metrics = super().aggregate_train(server_round, replies)
        if self.counts:
            self.rounds += 1
            assert self.rounds == server_round
        before = {name: array.numpy() for name, array in self.current_arrays.items()}
        moved = {n: old + self.share * (mean[n].numpy() - old) for n, old in before.items()}
        return ArrayRecord({name: Array(values) for name, values in moved.items()}), metrics


def weights(folder):
    return fedgen.load(folder / "downstream.safetensors").module.state_dict()


def test_a_subclass_of_a_flower_strategy_has_its_options_and_keeps_its_state(tmp_path):
    theirs = ["strategy.name=damped", "strategy.share=0.25"]
    ours = ["strategy.name=fedavgm", "strategy.momentum=0", "strategy.learning_rate=0.25"]
    for name, keys in (("theirs", theirs), ("ours", ours)):
        job = [*JOB, *keys, f"output_dir={tmp_path / name}"]
        fedgen.run(*job, sites=SITES, plugins={"damped": Damped})
    torch.testing.assert_close(weights(tmp_path / "theirs"), weights(tmp_path / "ours"))


@pytest.mark.parametrize("counts", [True, False])
def test_a_subclass_resumes_only_if_no_state_would_be_lost(tmp_path, cli, counts):
    def stop(line):
        raise InterruptedError

    job = [*JOB, "partition.num_clients=2", "strategy.name=damped", f"strategy.counts={counts}"]
    with passing({"damped": Damped}):
        with pytest.raises(InterruptedError):
            fedgen.run(*job, f"output_dir={tmp_path}", callback=stop)
        code, printed = cli("resume", tmp_path)
    assert code == counts and ("keeps state in its attributes" in printed) == counts


def test_what_a_subclass_tells_its_clients_is_not_dropped_in_silence(tmp_path):
    class Decaying(FedAvg):
        def configure_train(self, server_round, arrays, config, grid):
            config["lr"] = 0.1
            return super().configure_train(server_round, arrays, config, grid)

    job = [*JOB, "strategy.name=mine", f"output_dir={tmp_path}"]
    with pytest.raises(FedgenError, match=r"tells its clients lr=0\.1"):
        fedgen.run(*job, sites=SITES, plugins={"mine": Decaying})
    with pytest.raises(FedgenError, match="not an object"):
        fedgen.run(*job, sites=SITES, plugins={"mine": Decaying()})
