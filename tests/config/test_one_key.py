"""A key changes only itself."""

import json

import pytest

from fedgen.config.compose import Skipped, compose, compose_sweep
from fedgen.config.ignored import announce
from fedgen.config.tree import leaves
from fedgen.errors import FedgenError

TABLE = "data=table data.path=a.csv data.target=ill"
JOBS = ["", "downstream=exquisitenet", "privacy=dp", TABLE, f"{TABLE} privacy=dp"]
STAGE_KEYS = ("generator.", "downstream.", "attack.", "screen")


def resolved(job, *more):
    settings = compose([*job.split(), *more, "output_dir=run"])
    return leaves(settings.model_dump(mode="json", exclude={"spare_generator"}))


@pytest.mark.parametrize("job", JOBS)
def test_keys_typed_at_their_defaults_change_nothing(job):
    usual = resolved(job)
    keys = [key for key in usual if key.startswith(STAGE_KEYS)]
    keys = [key for key in keys if key not in ("generator.name", "downstream.name")]
    assert resolved(job, *(f"{key}={json.dumps(usual[key])}" for key in keys)) == usual


@pytest.mark.parametrize(
    ("job", "key", "value"),
    [
        (TABLE, "generator.rounds", 39),
        (TABLE, "generator.learning_rate", 0.001),
        (TABLE, "generator.fraction", 0.5),
        (TABLE, "generator.model.depth", 0),
        (f"{TABLE} privacy=dp", "privacy.sample_rate", 0.5),
        ("", "downstream.rounds", 29),
        ("", "downstream.batch_size", 16),
        ("", "downstream.synthetic", "replay"),
        ("", "generator.local_epochs", 3),
        ("", "attack.name", "scale"),
        ("downstream=exquisitenet", "downstream.local_epochs", 3),
        ("downstream=exquisitenet", "downstream.learning_rate", 0.01),
        ("downstream=exquisitenet", "downstream.synthetic", "none"),
        ("privacy=dp", "downstream.rounds", 7),
        ("privacy=dp", "generator.rounds", 7),
        ("data=image_folder data.path=a", "data.image_size", 128),
    ],
)
def test_a_key_changes_only_itself(job, key, value):
    assert resolved(job, f"{key}={value}") == resolved(job) | {key: value}


@pytest.mark.parametrize("job", JOBS[:2])
@pytest.mark.parametrize("choice", ["generator=none", "partition=iid"])
def test_the_classifier_trains_alike_without_a_generator_and_on_any_split(job, choice):
    usual, chosen = compose(job.split()).downstream, compose([*job.split(), choice]).downstream
    assert chosen == usual.model_copy(update={"synthetic": chosen.synthetic})


def test_a_strategy_brings_its_defaults_and_says_so(caplog):
    settings = compose([*TABLE.split(), "generator.strategy.name=scaffold", "generator.rounds=5"])
    assert (settings.generator.model["depth"], settings.generator.rounds) == (0, 5)
    with caplog.at_level("INFO", "fedgen"):
        announce(settings)
    assert "generator.strategy.name=scaffold brings generator.batch_size=256" in caplog.text
    assert compose(["strategy.name=fedavg"]).downstream.synthetic == "replay"


def test_an_experiment_keeps_its_values_under_its_strategy():
    stage = compose(["experiment=cho2024", "downstream=cnn"]).downstream
    assert (stage.strategy.name, stage.synthetic, stage.noise) == ("fedavg", "pretrain", 0)


@pytest.mark.parametrize(
    ("job", "reader"),
    [
        (f"{TABLE} generator.local_epochs=2", "fedavg"),
        ("downstream.optimizer=sgd", "fedavg"),
        ("generator=none downstream.learning_rate=0.1", "fedavg"),
        ("strategy.mu=0.5", "fedprox"),
        ("generator.strategy.bad_share=0.1", "krum"),
    ],
)
def test_an_unread_key_is_refused_with_the_choice_that_reads_it(job, reader):
    with pytest.raises(FedgenError, match=f"has no effect with .*{reader}"):
        compose(job.split())


def test_a_key_may_serve_one_stage_or_some_jobs_of_a_sweep():
    settings = compose(["strategy.mu=0.5", "downstream.strategy.name=fedprox"])
    assert settings.downstream.strategy.mu == 0.5
    jobs = compose_sweep(["strategy.name=fedavg,fedprox", "strategy.mu=0.5"])
    assert len(jobs) == 2 and not any(isinstance(job, Skipped) for job in jobs)


def test_typed_keys_also_reach_the_spare_generator():
    other = compose(["generator.batch_size=8"]).spare_generator
    assert (other.name, other.batch_size) == ("conv_cvae", 8)
    assert compose(["generator=cvae"]).spare_generator is None
