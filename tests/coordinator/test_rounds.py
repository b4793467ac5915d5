"""The real apps, with a Flower mod between them that records or spoils messages."""

import shutil

import pytest
import torch
from flwr.app import Error, Message
from messages import envelope_of, query_of, reply_to, round_of, with_reply
from safetensors.torch import load_file

from fedgen import FedgenError

PLAIN = [
    "strategy.name=fedavg",
    "downstream.noise=0",
    "generator=none",
    "partition=iid",
    "partition.num_clients=4",
    "downstream.local_epochs=1",
]


def spoil(clients, change):
    def mod(message, context, call_next):
        reply = call_next(message, context)
        if not round_of(message) or context.node_config["partition-id"] not in clients:
            return reply
        change(update := reply_to(message, reply))
        return with_reply(message, update)

    return mod


def not_a_number(update):
    update.model["head.bias"][0] = torch.nan


def wrong_shape(update):
    update.model["head.bias"] = torch.zeros(1)


def no_weight(update):
    update.rows[""] = torch.tensor(0)


def lacks_a_tensor(update):
    del update.model["head.bias"]


def record(exchanged):
    def mod(message, context, call_next):
        reply = call_next(message, context)
        if round_of(message):
            client = context.node_config["partition-id"]
            exchanged.append((client, query_of(message), reply_to(message, reply)))
        return reply

    return mod


def test_bad_replies_are_left_out_and_reported(run_with_mod):
    folder = run_with_mod(spoil({1}, not_a_number), *PLAIN, "downstream.rounds=1")
    others = [
        run_with_mod(spoil({1}, change), *PLAIN, "downstream.rounds=1")
        for change in (wrong_shape, no_weight, lacks_a_tensor)
    ]
    weights = load_file(folder.model("downstream"))
    assert all(tensor.isfinite().all() for tensor in weights.values())
    for run in (folder, *others):
        _, line = run.history()
        assert (line["clients"], list(line["missed"])) == (3, ["client 1"])
        assert "Missed rounds" in run.report.read_text()
        torch.testing.assert_close(load_file(run.model("downstream")), weights, rtol=0, atol=0)


def test_a_round_whose_reply_was_left_out_leaves_no_trace_at_the_site(run_with_mod):
    def lose_first_reply(reaches_site):
        def mod(message, context, call_next):
            is_first = round_of(message) == 1
            if not (is_first and context.node_config["partition-id"] == 1):
                return call_next(message, context)
            if reaches_site:
                call_next(message, context)
            return Message(Error(1, "lost"), reply_to=message)

        return mod

    job = [*PLAIN, "downstream.rounds=2", "downstream.strategy.name=scaffold"]
    runs = [run_with_mod(lose_first_reply(reaches), *job) for reaches in (True, False)]
    torch.testing.assert_close(
        *(load_file(run.model("downstream")) for run in runs), rtol=0, atol=0
    )


def test_a_score_that_fails_does_not_fail_the_run(run_with_mod):
    def no_scores(message, context, call_next):
        if query_of(message).name() == "classifier_scores":
            return Message(Error(1, "lost"), reply_to=message)
        return call_next(message, context)

    folder = run_with_mod(no_scores, *PLAIN, "downstream.rounds=1", "data.holdout=0.1")
    metrics = folder.metrics()
    assert "scoring the classifier" in folder.report.read_text()
    assert metrics["downstream.client_accuracy"] is None
    assert "lost" in metrics["downstream.client_accuracy.reason"]


def test_a_client_that_lost_its_state_warns_and_goes_on(run_with_mod, caplog):
    def wipe(message, context, call_next):
        envelope = envelope_of(message)
        if round_of(message) == 2 and context.node_config["partition-id"] == 0:
            shutil.rmtree(envelope.settings.output_dir / ".fedgen-sites" / envelope.run / "0")
        return call_next(message, context)

    folder = run_with_mod(wipe, *PLAIN, "downstream.rounds=2", "downstream.strategy.name=scaffold")
    assert folder.is_finished
    assert caplog.text.count("has lost its state") == 1


def test_too_few_good_replies_fail_the_run(run_with_mod):
    with pytest.raises(FedgenError, match=r"Only 1 of 4 clients.*NaN"):
        run_with_mod(spoil({0, 1, 2}, not_a_number), *PLAIN)


def test_the_model_is_the_weighted_mean_of_a_seeded_sample(run_with_mod):
    overrides = [
        "strategy.name=fedavg",
        "generator=none",
        "downstream.local_epochs=1",
        "downstream.fraction=0.3",
    ]
    first, second = [], []
    folder = run_with_mod(record(first), *overrides, "downstream.rounds=3")
    run_with_mod(record(second), *overrides, "downstream.rounds=3")
    chosen = [client for client, _, _ in first]
    assert chosen == [client for client, _, _ in second]
    assert len(chosen) == 9
    assert len(set(chosen)) > 3

    replies = [reply for _, _, reply in first[-3:]]
    sizes = torch.tensor([int(reply.rows[""]) for reply in replies])
    biases = torch.stack([reply.model["head.bias"] for reply in replies])
    final = load_file(folder.model("downstream"))["head.bias"]
    torch.testing.assert_close(final, (sizes / sizes.sum()) @ biases)


def test_each_site_receives_the_generator_once(run_with_mod, quick):
    exchanged = []
    run_with_mod(record(exchanged), *quick)
    deliveries = [(request.round, client) for client, request, _ in exchanged if request.generator]
    assert sorted(deliveries) == [(1, 0), (1, 1), (1, 2)]


def test_a_site_is_sent_only_its_own_experts_once_it_has_shown_them(run_with_mod, quick):
    exchanged = []
    run_with_mod(record(exchanged), *quick, "partition.alpha=0.01", "downstream.rounds=0")
    for _, request, reply in exchanged:
        sent = {f"experts.{name.split('.')[1]}." for name in request.model}
        assert len(reply.rows) < 10
        if request.round == 1:
            assert len(sent) == 10
        else:
            assert sent == reply.rows.keys()


def test_a_skewed_site_stops_after_its_replay_steps(run_with_mod, quick):
    exchanged, job = [], ["partition.alpha=0.01", "downstream=exquisitenet", "downstream.rounds=1"]
    run_with_mod(record(exchanged), *quick, *job, "downstream.replay_steps=3")
    count = "stages.0.widen.norm.num_batches_tracked"
    steps = [int(b.model[count] - a.model[count]) for _, a, b in exchanged if count in a.model]
    assert len(steps) == 3 and min(steps) == 3 and max(steps) <= 5  # of about 15 in an epoch


class TestStrategies:
    """With one full-batch SGD step a round, each strategy has a closed form."""

    RATE = 0.1
    ONE_STEP = (
        *PLAIN,
        "downstream.optimizer=sgd",
        f"downstream.learning_rate={RATE}",
        "downstream.schedule=constant",
        "downstream.batch_size=2000",
    )

    def trace(self, run_with_mod, name, *overrides):
        """The head's bias before each round and at the end, and each round's replies."""
        exchanged = []
        strategy = f"downstream.strategy.name={name}"
        folder = run_with_mod(
            record(exchanged), *self.ONE_STEP, "downstream.rounds=2", strategy, *overrides
        )
        rounds = [sorted(exchanged[i : i + 4], key=lambda item: item[0]) for i in (0, 4)]
        states = [messages[0][1].model["head.bias"] for messages in rounds]
        states.append(load_file(folder.model("downstream"))["head.bias"])
        return states, [[reply for _, _, reply in messages] for messages in rounds]

    def mean(self, replies, name="head.bias"):
        sizes = torch.tensor([int(reply.rows[""]) for reply in replies])
        return (sizes / sizes.sum()) @ torch.stack([reply.model[name] for reply in replies])

    def test_momentum_carries_the_last_change_on(self, run_with_mod):
        states, replies = self.trace(run_with_mod, "fedavgm")
        expected = self.mean(replies[1]) + 0.9 * (states[1] - states[0])
        torch.testing.assert_close(states[2], expected)

    def test_adam_normalises_the_change(self, run_with_mod):
        states, replies = self.trace(run_with_mod, "fedadam")
        change = self.mean(replies[0]) - states[0]
        step = 0.01 * 0.1 * change / (0.1 * change.abs() + 1e-3)
        torch.testing.assert_close(states[1], states[0] + step)

    def test_fedsgd_steps_at_the_server_as_fedavg_does_at_the_clients(self, run_with_mod):
        at_server, _ = self.trace(run_with_mod, "fedsgd")
        at_clients, _ = self.trace(run_with_mod, "fedavg")
        torch.testing.assert_close(at_server, at_clients)

    def test_scaffold_swaps_a_clients_last_gradient_for_the_mean(self, run_with_mod):
        states, corrected = self.trace(run_with_mod, "scaffold")
        _, plain = self.trace(run_with_mod, "fedavg")
        site_gradient = (states[0] - plain[0][2].model["head.bias"]) / self.RATE
        shared = (states[0] - states[1]) / self.RATE
        expected = plain[1][2].model["head.bias"] - self.RATE * (shared - site_gradient)
        torch.testing.assert_close(corrected[1][2].model["head.bias"], expected)

    def test_fedprox_pulls_the_second_step_back(self, run_with_mod):
        two_steps = "downstream.local_epochs=2"
        states, pulled = self.trace(run_with_mod, "fedprox", two_steps, "downstream.strategy.mu=5")
        _, free = self.trace(run_with_mod, "fedavg", two_steps)
        _, first = self.trace(run_with_mod, "fedavg")
        pull = self.RATE * 5 * (self.mean(first[0]) - states[0])
        torch.testing.assert_close(self.mean(pulled[0]), self.mean(free[0]) - pull)

    def test_batch_norm_buffers_stay_out_of_the_server_optimiser(self, run_with_mod):
        exchanged = []
        folder = run_with_mod(
            record(exchanged),
            *self.ONE_STEP,
            "downstream=exquisitenet",
            "downstream.rounds=1",
            "downstream.strategy.name=fedadam",
        )
        final, name = load_file(folder.model("downstream")), "stages.0.widen.norm.running_var"
        mean = self.mean([reply for _, _, reply in exchanged], name)
        torch.testing.assert_close(final[name], mean)
