"""Whole runs against the papers' formulas, written out in plain PyTorch.

Each site holds copies of one image, so that the order of its batches does not matter.
"""

import ast
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

import fedgen
from fedgen import FedgenError, extend, methods
from fedgen.coordinator.attendance import sampled_clients
from fedgen.runs.folder import RunFolder
from fedgen.site.queries.train import Train

ROWS, BATCH, RATE, ROUNDS = torch.tensor([20, 40, 70]), 10, 0.05, 4
IMAGES = torch.randint(256, (3, 4, 4), generator=torch.Generator().manual_seed(0)).byte()
START = torch.randn(16 * 5 + 5 * 3, generator=torch.Generator().manual_seed(1)) / 2


class Copies(extend.ImageSource):
    def train(self):
        return IMAGES.repeat_interleave(ROWS, 0), torch.arange(3).repeat_interleave(ROWS)


class ByClass(extend.Partitioner):
    def deal(self, rng):
        return [np.flatnonzero(self.strata() == label) for label in range(3)]


class Tiny(extend.Classifier):
    modalities = ("images",)

    def __init__(self, schema, options):
        super().__init__(schema, options)
        self.body, self.head = nn.Linear(16, 5, bias=False), nn.Linear(5, 3, bias=False)
        self.body.weight.data = START[:80].view(5, 16).clone()
        self.head.weight.data = START[80:].view(3, 5).clone()

    def embed(self, features):
        return self.body(features.flatten(1) / 255).tanh()


def features(w, site):
    return (w[:80].view(5, 16) @ (IMAGES[site].flatten() / 255)).tanh()


def descend(w, site, term=lambda w: 0, momentum=0.0):
    velocity = 0
    for _ in range(ROWS[site] // BATCH):
        w = w.detach().requires_grad_()
        loss = -(w[80:].view(3, 5) @ features(w, site)).log_softmax(0)[site] + term(w)
        velocity = momentum * velocity + torch.autograd.grad(loss, w)[0]
        w = w - RATE * velocity
    return w.detach()


def mean(by_site):
    return sum(ROWS[site] * value for site, value in by_site.items()) / ROWS[list(by_site)].sum()


@pytest.fixture
def run(tmp_path_factory):
    """Gives the trained weights, the sites of each round, and the run's metrics."""

    def call(*overrides, **plugins):
        job = ["data=copies", "partition=by_class", "generator=none", "downstream=tiny"]
        keys = f"optimizer=sgd learning_rate={RATE} batch_size={BATCH} rounds={ROUNDS} noise=0"
        job += [f"downstream.{key}" for key in f"{keys} schedule=constant local_epochs=1".split()]
        plugins |= {"copies": Copies, "by_class": ByClass, "tiny": Tiny}
        folder = tmp_path_factory.mktemp("run")
        result = fedgen.run(*job, f"output_dir={folder}", *overrides, plugins=plugins)
        model = fedgen.load(folder / "downstream.safetensors", plugins=plugins).module
        facts = SimpleNamespace(
            settings=RunFolder(folder).settings(), federation=SimpleNamespace(clients=range(3))
        )
        rounds = [sampled_clients(facts, "downstream", n + 1) for n in range(ROUNDS)]
        return parameters_to_vector(model.parameters()).detach(), rounds, result.metrics

    return call


@pytest.mark.parametrize(
    ("momentum", "typed"), [(0.0, "downstream.fraction=0.67"), (0.6, "aggregation=secure")]
)
def test_fednova(run, momentum, typed):
    trained, rounds, _ = run("strategy.name=fednova", f"downstream.momentum={momentum}", typed)
    w = START
    for sites in rounds:
        # a_i has the weight of each step's gradient in the site's change.
        a = {
            i: sum((1 - momentum ** (k + 1)) / (1 - momentum) for k in range(ROWS[i] // BATCH))
            for i in sites
        }
        d = {i: (w - descend(w, i, momentum=momentum)) / (RATE * a[i]) for i in sites}
        w = w - mean(a) * RATE * mean(d)
    torch.testing.assert_close(trained, w)


def test_feddyn(run):
    alpha = 0.5
    trained, rounds, _ = run(
        "strategy.name=feddyn", "strategy.alpha=0.5", "downstream.fraction=0.67"
    )
    w, h, g = START, 0, torch.zeros(3, len(START))
    for sites in rounds:
        local = {
            i: descend(w, i, lambda v, i=i, w=w: alpha / 2 * (v - w).square().sum() - g[i] @ v)
            for i in sites
        }
        for i in sites:
            g[i] -= alpha * (local[i] - w)
            h = h - alpha * ROWS[i] / ROWS.sum() * (local[i] - w)
        w = mean(local) - h / alpha
    torch.testing.assert_close(trained, w)


def test_moon(run):
    trained, rounds, _ = run("strategy.name=moon", "strategy.mu=5", "strategy.temperature=0.3")
    w, last = START, dict.fromkeys(range(3), START)

    def contrast(v, i):
        near, far = (
            (F.cosine_similarity(features(v, i), features(other, i), 0) / 0.3).exp()
            for other in (w, last[i])
        )
        return -5 * (near / (near + far)).log()

    for sites in rounds:
        last = {i: descend(w, i, lambda v, i=i: contrast(v, i)) for i in sites}
        w = mean(last)
    torch.testing.assert_close(trained, w)


class OnlyHead(extend.LocalRule):
    def send(self, weights):
        return {"head.weight.half": weights["head.weight"].half()}


class Thrifty(extend.Strategy):
    local_rule = OnlyHead

    def zero_sent(self):
        return {"head.weight.half": torch.zeros_like(self.model.head.weight).half()}

    def step(self, state, total):
        head = total.mean["head.weight.half"].float()
        return extend.ServerState(state.weights | {"head.weight": head})


def test_a_site_sends_only_what_its_rule_sends_and_a_users_name_wins(run):
    trained, _, metrics = run("strategy.name=fednova", fednova=Thrifty)
    assert trained[:80].equal(START[:80]) and not trained[80:].equal(START[80:])
    saved = run("strategy.name=fedavg")[2]["run.bytes_up"] - metrics["run.bytes_up"]
    assert saved >= ROUNDS * 3 * (4 * 95 - 2 * 15)


def test_an_attack_reaches_what_a_rule_sends_and_the_screen_sees_it(run):
    attack = ["attack.name=scale", "attack.share=0.34", "attack.factor=10000"]
    with pytest.raises(FedgenError, match="far longer than at most sites"):
        run("strategy.name=fednova", *attack)


def with_rule(**members):
    return type(
        "Mine", (extend.Strategy,), {"local_rule": type("Rule", (extend.LocalRule,), members)}
    )


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"loss": lambda *arguments: None}, "must return the loss"),
        ({"send": lambda self, weights: {}}, "missing or unknown tensor body.weight"),
    ],
)
def test_a_mistake_in_a_hook_is_named(run, members, message):
    with pytest.raises(FedgenError, match=message):
        run("strategy.name=mine", mine=with_rule(**members))


PRIVATE = ["privacy=dp", "privacy.epsilon=1", "generator=none"]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["strategy.name=moon"], "moon needs a classifier"),
        (["strategy.name=feddyn"], "cannot train class experts"),
        ([*PRIVATE, "strategy.name=moon"], "one record's effect has no bound"),
        ([*PRIVATE, "strategy.name=feddyn"], "no state between rounds"),
    ],
)
def test_what_a_method_cannot_do_is_refused_before_the_run(tmp_path, typed, message):
    with pytest.raises(FedgenError, match=message):
        fedgen.run(*typed, f"output_dir={tmp_path}")
    assert not list(tmp_path.iterdir())


def test_a_private_site_refuses_a_changed_loss_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr("fedgen.coordinator.preflight.check_strategy", lambda *arguments: None)
    monkeypatch.setattr(Train, "_plan_for", None)  # It must not come as far as training.
    with pytest.raises(FedgenError, match="one record's effect has no bound"):
        fedgen.run(*PRIVATE, "strategy.name=moon", f"output_dir={tmp_path}")


def test_the_methods_import_only_the_public_api():
    for path in Path(methods.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("fedgen"):
                assert node.module == "fedgen"
                assert {alias.name for alias in node.names} <= {"extend", *fedgen.__all__}
