"""Updates that are finite but far too large, and sites that keep failing."""

import pytest
import torch
from flwr.app import Error, Message
from hypothesis import given
from hypothesis import strategies as st
from messages import envelope_of, query_of, reply_to, round_of, with_reply
from safetensors.torch import load_file

from fedgen import FedgenError
from fedgen.learning.screen import longest_adam_step
from fedgen.report.scores import alerts
from fedgen.runs.folder import RunFolder
from fedgen.site.queries.train import Train

JOB = [
    "strategy.name=fedavg",
    "downstream.noise=0",
    "generator=none",
    "partition=iid",
    "partition.num_clients=3",
    "downstream.local_epochs=1",
]
JOB += ["downstream.rounds=2", "downstream.schedule=constant"]


def faulty(factor, rounds=(2,), folders=None):
    """Client 1 multiplies its change by `factor`, or with None fails."""

    def mod(message, context, call_next):
        if folders is not None:
            folders.append(RunFolder(envelope_of(message).settings.output_dir))
        if round_of(message) not in rounds or context.node_config["partition-id"] != 1:
            return call_next(message, context)
        if factor is None:
            return Message(Error(1, "lost"), reply_to=message)
        update = reply_to(message, call_next(message, context))
        for name, before in query_of(message).model.items():
            update.model[name] = before + factor * (update.model[name] - before)
        return with_reply(message, update)

    return mod


def assert_same_model(first, second):
    torch.testing.assert_close(
        *(load_file(run.model("downstream")) for run in (first, second)), rtol=0, atol=0
    )


def test_a_model_that_drifts_away_is_named_at_the_end(run_with_mod):
    run = run_with_mod(faulty(-3000, rounds=(1,)), *JOB, "screen=false")
    assert "Do not use the downstream model" in alerts(run.metrics())[0]


@pytest.fixture
def only_totals(monkeypatch):
    """As under secure aggregation, where no single reply can be checked."""
    monkeypatch.setattr(Train, "check", lambda *arguments: None)


@pytest.mark.parametrize("optimizer", ["adam", "sgd downstream.learning_rate=0.05"])
def test_an_update_that_is_far_too_large_is_left_out(run_with_mod, optimizer):
    job = [*JOB, *f"downstream.optimizer={optimizer}".split()]
    run = run_with_mod(faulty(1000), *job)
    assert "grew by" in run.history()[2]["missed"]["client 1"]
    assert_same_model(run, run_with_mod(faulty(None), *job))


def undone(run):
    return {line["round"]: line["undone"] for line in run.history() if "undone" in line}


@pytest.mark.parametrize(
    ("job", "number", "aggregation"),
    [
        ("optimizer=sgd learning_rate=0.05 rounds=6 schedule=linear", 6, "plain"),
        ("strategy.name=fedsgd learning_rate=0.01 rounds=10", 6, "secure"),
        ("strategy.name=fedsgd learning_rate=0.01 rounds=10", 1, "plain"),
        ("strategy.name=soap strategy.learning_rate=0.01 rounds=6", 1, "secure"),
        ("strategy.name=soap strategy.learning_rate=0.01 rounds=6", 4, "secure"),
    ],
)
def test_an_update_within_the_limits_is_held_to_the_others(run_with_mod, job, number, aggregation):
    keys = [f"downstream.{key}" for key in job.split()]
    run = run_with_mod(faulty(1000, [number]), *JOB, *keys, f"aggregation={aggregation}")
    assert list(undone(run)) == [number]
    assert ("client 1" in undone(run)[number]) == (aggregation == "plain")
    assert run.history()[-1]["accuracy"] > 0.3


def test_a_site_whose_gradient_is_always_too_large_stops_a_secure_run(run_with_mod):
    job = [*JOB, "downstream.strategy.name=soap", "aggregation=secure", "screen=true"]
    with pytest.raises(FedgenError, match="far longer than at most sites"):
        run_with_mod(faulty(1, ()), *job, "attack.name=scale", "attack.factor=1000")


@pytest.mark.parametrize("number", [1, 2])
def test_control_variates_are_screened(run_with_mod, number):
    def inflate(message, context, call_next):
        reply = call_next(message, context)
        if round_of(message) != number or context.node_config["partition-id"] != 1:
            return reply
        update = reply_to(message, reply)
        update.extra.update({name: 1000 * change for name, change in update.extra.items()})
        return with_reply(message, update)

    run = run_with_mod(inflate, *JOB, "downstream.strategy.name=scaffold", "aggregation=secure")
    assert list(undone(run)) == [number] and "control variates" in undone(run)[number]


def test_three_secure_sites_stop_for_one_and_resume_exactly(run_with_mod, cli):
    job = [*JOB, "aggregation=secure"]
    with pytest.raises(FedgenError, match=r"(?s)needs 3 sites.*client 1: .*lost.*fedgen resume"):
        run_with_mod(faulty(None, folders=(folders := [])), *job)
    assert cli("resume", folders[0].path)[0] == 0
    assert_same_model(folders[0], run_with_mod(faulty(1, ()), *job))


def test_a_total_that_blows_up_is_undone_and_named(run_with_mod, only_totals):
    run = run_with_mod(faulty(1000), *JOB)
    assert_same_model(run, run_with_mod(faulty(1), *JOB, "downstream.rounds=1"))
    assert alerts(run.metrics()) == ["These blew up and were undone: downstream round 2."]


def test_a_total_with_more_rows_than_were_greeted_is_undone(run_with_mod, only_totals):
    def boast(message, context, call_next):
        reply = call_next(message, context)
        if round_of(message) != 2:
            return reply
        (update := reply_to(message, reply)).rows[""] = torch.tensor(10**9)
        return with_reply(message, update)

    assert "rows" in run_with_mod(boast, *JOB).history()[2]["undone"]


@pytest.mark.parametrize(("rounds", "last"), [(2, 2), (5, 3)])
def test_a_run_that_gets_nowhere_stops(run_with_mod, only_totals, rounds, last):
    with pytest.raises(FedgenError, match=f"Round {last} of the downstream model blew up"):
        run_with_mod(faulty(1000, range(1, 6)), *JOB, f"downstream.rounds={rounds}")


def test_without_the_screen_the_mean_is_plain_but_the_checkpoint_stays_good(run_with_mod):
    assert run_with_mod(faulty(1000), *JOB, "screen=false").history()[2]["clients"] == 3
    with pytest.raises(FedgenError, match="last good round"):
        run_with_mod(faulty(1e30, folders=(folders := [])), *JOB, "screen=false")
    checkpoint = folders[0].rewind()
    assert checkpoint.round == 1
    assert all(tensor.abs().max() < 10 for tensor in checkpoint.model.values())


@given(
    st.sampled_from([(0.9, 0.999), (0.5, 0.999), (0.5, 0.9), (0.0, 0.99)]),
    st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30),
)
def test_no_gradients_make_adam_step_past_the_limit(betas, gradients):
    weight = torch.zeros(1, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adam([weight], lr=1, betas=betas)
    # After a long calm, Adam takes its longest steps.
    moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
    optimizer.state[weight] = {"step": torch.tensor(1e5), **moments}
    for gradient in gradients:
        before, weight.grad = weight.item(), torch.full_like(weight, gradient)
        optimizer.step()
        assert abs(weight.item() - before) <= longest_adam_step(*betas) + 1e-6


def test_a_site_that_always_fails_is_named_at_the_end_and_atop_the_report(run_with_mod, cli):
    run = run_with_mod(faulty(None, (1, 2)), *JOB)
    said = "client 1 failed in 2 of 2 downstream rounds"
    page = run.report.read_text()
    assert page.index(said) < page.index("<h2>Scores")
    assert page[page.index("<h2>Warnings") : page.index("<h2>Split")].count("Left out") == 1
    assert said in cli("report", run.path)[1].splitlines()[-2]


@pytest.mark.parametrize(
    "job",
    [
        "generator=cgan generator.keep_optimizer=true downstream=none",
        "generator=cvae generator.model.hidden=16 generator.optimizer=sgd downstream=none",
        "generator=none downstream.strategy.name=scaffold downstream.optimizer=sgd",
        "generator=none downstream.strategy.name=fedsgd",
    ],
)
def test_the_screen_leaves_an_honest_skewed_run_as_it_was(run_with_mod, job):
    role = "downstream" if "generator=none" in job else "generator"
    job = [*job.split(), f"{role}.rounds=2", f"{role}.local_epochs=1", "evaluation.generator=false"]
    job += ["partition.alpha=0.001", "partition.num_clients=8"]  # Some clients have one row.
    runs = [run_with_mod(faulty(1, ()), *job, f"screen={on}") for on in ("true", "false")]
    assert runs[0].model(role).read_bytes() == runs[1].model(role).read_bytes()
