import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from flwr.app import Message

import fedgen
from fedgen.federation.wire import Payload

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
        sent.append((message.metadata.message_type, Payload.from_content(reply.content).fields))
        return reply

    folder = run_with_mod(record, *sites, "privacy.epsilon=8", "generator.rounds=40")
    assert {kind for kind, _ in sent} == {"query.hello", "query.schema", "train"}
    assert "Secret" not in json.dumps(sent)
    assert not any(fields["losses"] for kind, fields in sent if kind == "train")

    spent, model = folder.metrics()["privacy.epsilon_spent"], fedgen.load(folder.path)
    assert 7.9 < spent <= 8
    assert model.privacy == {"epsilon_spent": spent, "delta": 1e-5}
    assert "privacy.epsilon_spent" in folder.report.read_text()
    ages = model.sample(2000).groupby("ill")["age"].median()
    assert ages["yes"] - ages["no"] > 12


def test_a_run_resumes_with_counts_from_before_the_question_about_tails(
    run_with_mod, sites, monkeypatch, cli
):
    folders = []

    def stop_at_training(message, context, call_next):
        if message.metadata.message_type == "train":
            folders.append(Payload.from_content(message.content).fields["settings"]["output_dir"])
            raise KeyboardInterrupt
        return call_next(message, context)

    with monkeypatch.context() as earlier, pytest.raises(KeyboardInterrupt):
        earlier.setattr("fedgen.privacy.tables.drafts.tails_of", lambda *_: None)
        run_with_mod(stop_at_training, *sites, "generator.rounds=1", "runtime=local")
    assert cli("resume", folders[0])[0] == 0
    assert fedgen.load(folders[0]).privacy["epsilon_spent"] <= 3


def test_a_repeated_request_gets_the_same_reply_at_no_cost(run_with_mod):
    pairs = []

    def twice(message, context, call_next):
        replies = [call_next(message, context) for _ in range(2)]
        pairs.append([Payload.from_content(reply.content) for reply in replies])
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
    ("kind", "change", "message"),
    [
        ("train", {"round": 99}, "past its privacy.epsilon"),
        ("train", {"round": 1}, "no longer stored"),
        ("query.sums", {"step": 0}, "no sums and no scores"),
    ],
)
def test_a_site_gives_nothing_beyond_the_plan(run_with_mod, kind, change, message):
    refusals = []

    def ask_again(request, context, call_next):
        reply, payload = call_next(request, context), Payload.from_content(request.content)
        if (payload.fields.get("stage"), payload.fields.get("round")) == ("downstream", 2):
            content = Payload(payload.fields | change, payload.tensors).to_content()
            extra = Message(content, request.metadata.dst_node_id, kind)
            refusals.append(call_next(extra, context).error.reason)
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
        fields = Payload.from_content(message.content).fields
        if fields.get("round") == 2 and not (tmp_path / "copy").exists():
            source, hidden = fields["settings"]["output_dir"], shutil.ignore_patterns(".*")
            shutil.copytree(source, tmp_path / "copy", ignore=hidden)
        return call_next(message, context)

    run_with_mod(copy_folder, *DIGITS)
    assert "lost its privacy ledger" in cli("resume", tmp_path / "copy")[1]
