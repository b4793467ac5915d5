"""The default training of `cnn` where a split may be skewed."""

import pytest

import fedgen
from fedgen import FedgenError
from fedgen.config.compose import compose


@pytest.mark.parametrize(
    ("typed", "strategy"),
    [
        ("", "soap"),
        ("partition=shard downstream.rounds=30", "soap"),
        ("partition=iid downstream.strategy.name=soap", "soap"),
        ("generator=none downstream.strategy.name=soap", "soap"),
        ("partition=iid", "fedavg"),
        ("generator=none", "fedavg"),
        ("downstream.rounds=10", "fedavg"),
        ("downstream.local_epochs=2", "fedavg"),
        ("downstream.synthetic=pretrain", "fedavg"),
        ("downstream=exquisitenet", "fedavg"),
        ("experiment=cho2024 downstream=cnn", "fedavg"),
        ("attack.name=label_flip", "fedavg"),
    ],
)
def test_it_gives_way_to_settings_that_need_the_sites_own_steps(typed, strategy):
    downstream = compose(typed.split()).downstream
    assert downstream.strategy.name == strategy
    assert (downstream.rows_per_round is None) == (strategy == "fedavg")


def test_privacy_refuses_rows_per_round():
    with pytest.raises(FedgenError, match=r"rows_per_round: privacy\.sample_rate"):
        compose(["privacy=dp", "privacy.epsilon=1", "downstream.rows_per_round=500"])


@pytest.mark.slow
def test_sites_with_one_class_each_learn_from_a_part_of_their_rows_a_round(tmp_path):
    untrained = ["generator.rounds=0", "generator.model.prior_components=0"]
    result = fedgen.run(
        *["runtime=local", "partition=shard", "partition.num_clients=5", *untrained],
        *["downstream.rounds=30", "downstream.rows_per_round=600", "downstream.synthetic_size=64"],
        *["evaluation.generator=false", f"output_dir={tmp_path}"],
    )
    assert result.metrics["downstream.accuracy"] > 0.9
