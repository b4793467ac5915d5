"""The preset in which a generator saves exchanges, against its control."""

import torch

import fedgen
from fedgen.compute import seeded
from fedgen.learning.strategies.soap import SHORT_SIDE, _direction

JOB = [
    "experiment=few_exchanges",
    "partition.num_clients=3",
    "partition.alpha=0.01",
    "runtime=local",
]


def test_the_generator_beats_the_control_at_equal_exchanges(tmp_path):
    # Without pre-training, so that the gain is the forecasts' alone.
    forecasts = ["downstream.synthetic=none", "evaluation.generator=false", "downstream.rounds=3"]
    soap = ["generator=none", "downstream.strategy.name=soap", "downstream.rounds=4"]
    ours, control = (
        fedgen.run(*JOB, *keys, f"output_dir={tmp_path / name}").metrics
        for name, keys in (("ours", forecasts), ("control", soap))
    )
    assert ours["run.exchanges"] == control["run.exchanges"]
    assert ours["downstream.accuracy"] > control["downstream.accuracy"] + 0.2


def test_a_long_side_keeps_its_basis_between_renewals():
    memory, renewed = {}, {"basis-2": [], "basis-1": []}
    for number in range(1, 10):
        before = dict(memory)
        with seeded(number):
            _direction(torch.randn(4, SHORT_SIDE + 1), memory, number, 2 * SHORT_SIDE)
        for name, numbers in renewed.items():
            if memory[name] is not before.get(name):
                numbers.append(number)
    assert renewed == {"basis-2": list(range(1, 10)), "basis-1": [1, 8]}
