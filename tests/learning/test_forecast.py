"""Several steps a round, on gradients that the coordinator forecasts from synthetic examples."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from clinics import agree
from safetensors.torch import load_file

import fedgen
from fedgen.compute import seeded
from fedgen.config.compose import compose
from fedgen.errors import FedgenError
from fedgen.learning.examples import Batch
from fedgen.learning.pooled import train_on_gradients
from fedgen.learning.spec import ModelSpec
from fedgen.learning.strategies.forecast import Forecast
from fedgen.learning.strategy import RoundTotal, ServerState
from fedgen.tables.read import read_table

SMALL = ["data=table", "generator.model.hidden=16", "generator.batch_size=512"]


@pytest.fixture(scope="module")
def schema_and_rows():
    rng = np.random.default_rng(0)
    first = rng.normal(size=1000)
    second = np.abs(first) + rng.normal(0, 0.2, 1000)
    frame = pd.DataFrame({"first": first, "second": second, "high": second > 1}).round(2)
    schema = agree(frame)
    return schema, schema.encode(read_table(frame))


def loss_after(schema, rows, *keys):
    stage = compose([*SMALL, *keys]).generator
    with seeded(0):
        model = ModelSpec.of(stage).build(schema)
        train_on_gradients(model, rows, stage)
    return model.objectives()[0].loss(Batch(rows.features, rows.labels)).mean().item()


def test_it_learns_more_than_soap_in_twice_the_rounds(schema_and_rows):
    forecast = loss_after(*schema_and_rows, "strategy.name=forecast", "generator.rounds=8")
    assert forecast < loss_after(*schema_and_rows, "strategy.name=soap", "generator.rounds=16")


def test_a_step_changes_nothing_that_it_was_given(schema_and_rows):
    stage = compose([*SMALL, "strategy.name=forecast"]).generator
    model = ModelSpec.of(stage).build(schema_and_rows[0])
    state = ServerState(copy.deepcopy(dict(model.state_dict())))
    total = RoundTotal(3, {name: weights + 0.01 for name, weights in state.weights.items()})
    steps = []
    for _ in range(2):
        with seeded(0):
            steps.append(vars(Forecast(stage, model).step(state, total)))
    torch.testing.assert_close(*steps, rtol=0, atol=0)
    torch.testing.assert_close(dict(model.state_dict()), state.weights, rtol=0, atol=0)
    assert not state.memory


def test_a_classifier_learns_from_forecasts_by_the_generators_examples(tmp_path):
    job = ["data=digits", "generator=class_gaussian", "downstream=linear", "partition=iid"]
    job += ["partition.num_clients=2", "downstream.synthetic=none", "evaluation.generator=false"]
    job += ["downstream.strategy.name=forecast", "downstream.strategy.learning_rate=0.02"]
    result = fedgen.run(*job, "downstream.rounds=3", f"output_dir={tmp_path}")
    assert result.metrics["downstream.accuracy"] > 0.6


@pytest.mark.parametrize("keys", ["generator=none", "data=table data.person=id"])
def test_it_is_refused_where_nothing_can_draw_examples(keys):
    with pytest.raises(FedgenError, match="forecast"):
        compose([*keys.split(), "strategy.name=forecast"])


def test_a_share_of_the_sites_is_refused_since_the_samples_would_follow_the_last_ones(tmp_path):
    job = ["generator.fraction=0.5", f"output_dir={tmp_path}"]
    with pytest.raises(FedgenError, match=r"Add generator\.strategy\.name=soap"):
        fedgen.run(*job, sites=[pd.DataFrame({"age": range(100)})] * 2)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch, cli):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    rows.round(1).to_csv(path := tmp_path / "rows.csv", index=False)
    job = [*SMALL, f"data.path={path}", "partition.num_clients=2", "runtime=local"]
    job += ["generator.rounds=3", "evaluation.generator=false"]
    fedgen.run(*job, f"output_dir={tmp_path / 'whole'}")
    step = Forecast.step
    with monkeypatch.context() as patch, pytest.raises((ZeroDivisionError, FedgenError)):
        patch.setattr(Forecast, "step", lambda *a: step(*a) if a[2].number < 3 else 1 / 0)
        fedgen.run(*job, f"output_dir={tmp_path / 'broken'}")
    assert cli("resume", tmp_path / "broken")[0] == 0
    weights = [load_file(tmp_path / run / "generator.safetensors") for run in ("whole", "broken")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
