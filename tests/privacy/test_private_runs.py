import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from messages import envelope_of, query_of, reply_to, round_of, with_query

import fedgen
from fedgen.site.queries.refit_sums import RefitSums

pytestmark = pytest.mark.slow

DIGITS = ["privacy=dp", "partition=iid", "partition.num_clients=2", "generator.rounds=2"]
DIGITS += ["downstream.rounds=2", "downstream.synthetic_size=100", "evaluation.generator=false"]


@pytest.fixture
def sites(tmp_path):
    rng = np.random.default_rng(0)
    for site in ("north", "south"):
        ill = rng.random(1500) < 0.4
        table = {"ill": np.where(ill, "yes", "no"), "age": rng.normal(40 + 25 * ill, 6).round()}
        table["name"] = [f"Secret{site}{number}" for number in range(1500)]
        pd.DataFrame(table).to_csv(tmp_path / f"{site}.csv", index=False)
    return ["data=table", f"data.path={tmp_path}", "privacy=dp", "evaluation.generator=false"]


def as_real_site(state, **node_config):
    def mod(message, context, call_next):
        folder = state / str(context.node_config["partition-id"])
        context.node_config.update({"state-dir": str(folder), **node_config})
        return call_next(message, context)

    return mod


def test_a_private_table_run_learns_and_sends_nothing_exact(run_with_mod, sites):
    sent = []

    def record(message, context, call_next):
        reply = call_next(message, context)
        sent.append((query_of(message).name(), reply_to(message, reply)))
        return reply

    folder = run_with_mod(record, *sites, "privacy.epsilon=8", "generator.rounds=40")
    assert {kind for kind, _ in sent} == {
        "hello",
        "column_headers",
        "noisy_histograms",
        "noisy_tails",
        "train",
    }
    assert "Secret" not in repr(sent)
    assert not any(reply.losses["loss"] for kind, reply in sent if kind == "train")

    spent, model = folder.metrics()["privacy.epsilon_spent"], fedgen.load(folder.path)
    assert 7.9 < spent <= 8
    assert model.privacy == {"epsilon_spent": spent, "delta": 1e-5}
    assert "privacy.epsilon_spent" in folder.report.read_text()
    ages = model.sample(2000).groupby("ill")["age"].median()
    assert ages["yes"] - ages["no"] > 12


def test_a_repeated_request_gets_the_same_reply_at_no_cost(run_with_mod):
    pairs = []

    def twice(message, context, call_next):
        replies = [call_next(message, context) for _ in range(2)]
        pairs.append([reply_to(message, reply).to_payload() for reply in replies])
        return replies[1]

    folder = run_with_mod(twice, *DIGITS)
    assert len(pairs) == 2 * 6
    for first, second in pairs:
        assert first.fields == second.fields
        torch.testing.assert_close(first.tensors, second.tensors, rtol=0, atol=0)
    assert 2.9 < folder.metrics()["privacy.epsilon_spent"] <= 3
    assert fedgen.load(folder.path).privacy["epsilon_spent"] < 2.9


def test_the_seed_does_not_fix_the_noise_and_local_epochs_stay_in_budget(tmp_path):
    job = [*DIGITS, "generator.local_epochs=1", "privacy.sample_rate=0.5"]
    first, second = (fedgen.run(*job, f"output_dir={tmp_path / name}") for name in "ab")
    assert 2.9 < first.metrics["privacy.epsilon_spent"] <= 3
    samples = [fedgen.load(run.path).sample(5, seed=0).images for run in (first, second)]
    assert not np.array_equal(*samples)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda query: query.model_copy(update={"round": 99}), "past its privacy.epsilon"),
        (lambda query: query.model_copy(update={"round": 1}), "no longer stored"),
        (lambda query: RefitSums(spec=query.spec, model=query.model, step=0), "no sums"),
    ],
)
def test_a_site_gives_nothing_beyond_the_plan(run_with_mod, change, message):
    refusals = []

    def ask_again(request, context, call_next):
        reply, query = call_next(request, context), query_of(request)
        if round_of(request) == 2 and query.stage == "downstream":
            refusals.append(call_next(with_query(request, change(query)), context).error.reason)
        return reply

    run_with_mod(ask_again, *DIGITS)
    assert len(refusals) == 2
    assert all(message in refusal for refusal in refusals)


def test_max_epsilon_caps_a_sites_total_over_runs(run_with_mod, tmp_path):
    capped = as_real_site(tmp_path, **{"max-epsilon": 5.0})
    with pytest.raises(fedgen.FedgenError, match="only with privacy=dp"):
        run_with_mod(capped, "generator=none")
    with pytest.raises(fedgen.FedgenError, match="delta above"):
        run_with_mod(capped, *DIGITS, "privacy.delta=0.1")
    run_with_mod(capped, *DIGITS)
    with pytest.raises(fedgen.FedgenError, match=r"above the 2(\.0\d)? that --max-epsilon leaves"):
        run_with_mod(capped, *DIGITS)
    assert run_with_mod(capped, *DIGITS, "privacy.epsilon=2").is_finished


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("downstream=exquisitenet", "batch norm"),
        ("generator=cgan", "GAN"),
        ("generator.skew_remedy=class_experts", "uncharged"),
        ("generator.model.prior_components=4", "exact sums"),
        ("downstream.refit_head=true", "exact sums"),
        ("downstream.synthetic=replay", "count twice"),
        ("generator.load=other", "not in this run's budget"),
        ("data=table data.path=x partition=files data.holdout=0.1", "data.test_path"),
        ("privacy.epsilon=0", "greater than 0"),
    ],
)
def test_what_is_not_covered_is_refused_with_the_reason(cli, tmp_path, overrides, message):
    code, printed = cli("run", "privacy=dp", *overrides.split(), f"output_dir={tmp_path}")
    assert (code, message in printed) == (1, True)
    assert not any(tmp_path.iterdir())


def test_a_run_does_not_resume_without_the_sites_ledgers(run_with_mod, tmp_path, cli):
    def copy_folder(message, context, call_next):
        if round_of(message) == 2 and not (tmp_path / "copy").exists():
            source, hidden = envelope_of(message).settings.output_dir, shutil.ignore_patterns(".*")
            shutil.copytree(source, tmp_path / "copy", ignore=hidden)
        return call_next(message, context)

    run_with_mod(copy_folder, *DIGITS)
    assert "lost its privacy ledger" in cli("resume", tmp_path / "copy")[1]
