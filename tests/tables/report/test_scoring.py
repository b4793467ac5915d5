import numpy as np
import pandas as pd
import pytest
from flwr.app import Error, Message
from messages import query_of

import fedgen
from fedgen.protocol import wire
from fedgen.tables.agree import alone
from fedgen.tables.scores.glossary import SCORES

pytestmark = pytest.mark.slow

QUICK = ["data=table", "data.target=sick", "downstream=none", "generator.model.hidden=16"]
BRIEF = ["generator.strategy.name=scaffold", "generator.rounds=2", "generator.local_epochs=1"]


def patients(count, seed):
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 80, count)
    return pd.DataFrame(
        {
            "name": [f"Person {seed}-{number}" for number in range(count)],
            "age": age,
            "sick": np.where(age + rng.normal(0, 5, count) > 50, "yes", "no"),
        }
    )


@pytest.fixture
def sites(tmp_path, monkeypatch):
    monkeypatch.setattr(alone, "_MIN_STEPS", 20)
    (tmp_path / "sites").mkdir()
    patients(250, 0).to_csv(tmp_path / "sites/north.csv", index=False)
    patients(11, 1).to_csv(tmp_path / "sites/tiny.csv", index=False)
    return tmp_path / "sites"


def test_sites_compare_the_shared_generator_with_their_own_and_send_only_scores(
    sites, run_with_mod
):
    replies = []

    def record(message, context, call_next):
        replies.append(wire.from_content((reply := call_next(message, context)).content))
        return reply

    run = run_with_mod(record, *QUICK, *BRIEF, f"data.path={sites}")
    scored = [reply for reply in replies if "shared" in reply.fields["body"]][-1]
    answer = scored.fields["body"]
    assert all(tensor.numel() == 1 for tensor in scored.tensors.values())
    for name, counts in replies[-1].tensors.items():
        assert "filled:" in name or not ((counts > 0) & (counts < 5)).any()
    assert set(answer) == {"shared", "alone"}
    for scores in answer.values():
        assert {"shape_error", "tstr_auc", "utility"} <= set(scores) <= set(SCORES)
        assert all(isinstance(value, int | float) for value in scores.values())
    for key in ("shape_error", "membership_auc"):
        at_site = run.metrics()[f"site.north.csv.shared.{key}"]
        assert run.metrics()[f"generator.{key}"] == pytest.approx(at_site)
    page = (run.path / "report.html").read_text()
    assert "At each site" in page and "the summed histograms of 2 sites" in page
    assert "Person" not in page


def test_a_test_file_serves_where_no_site_keeps_a_holdout(sites, tmp_path):
    patients(100, 2).to_csv(tmp_path / "test.csv", index=False)
    data = [f"data.path={sites}", f"data.test_path={tmp_path / 'test.csv'}", "data.holdout=0"]
    metrics = fedgen.run(*QUICK, *BRIEF, *data, f"output_dir={tmp_path / 'run'}").metrics
    assert 0 < metrics["generator.shape_error"] < 0.2
    assert "generator.tstr_auc.reason" not in metrics
    assert "generator.trtr_auc" not in metrics
    assert metrics["generator.membership_auc"] is None
    assert "holdout" in metrics["generator.membership_auc.reason"]
    assert (
        metrics["verdict.disclosure"] is None and "holdout" in metrics["verdict.disclosure.reason"]
    )


def test_a_private_run_owns_up_to_an_emptied_and_a_constant_column(tmp_path, cli):
    (tmp_path / "sites").mkdir()
    rows = patients(600, 0).drop(columns="name").assign(sex=["M"] * 597 + ["F"] * 3)
    rows["outcome"] = np.where(rows.index < 6, rows.index + 0.5, np.nan)
    rows.to_csv(tmp_path / "sites/north.csv", index=False)
    job = [f"data.path={tmp_path / 'sites'}", "partition=files", f"output_dir={tmp_path / 'run'}"]
    job += ["runtime=local", "generator=autoregressive", "generator.rounds=2"]
    code, printed = cli("run", "data=table", "privacy=dp", *job)
    last = printed[printed.index("Fidelity: ") :]
    assert code == 0 and last.startswith("Fidelity: fail")
    assert "'outcome' is empty" in last and "'sex' has one value" in last
    assert "Disclosure: no verdict" in last


def test_the_audit_flags_an_overfitted_generator(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.choice(list("abcde"), (80, 7)), columns=list("tuvwxyz"))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    run = fedgen.run(
        *("data=table", f"data.path={tmp_path / 'rows.csv'}", "data.holdout=0.4"),
        "strategy.name=scaffold",
        *("partition=centralized", "generator.rounds=1", "generator.local_epochs=120"),
        *("generator.learning_rate=0.03", "generator.model.shrinkage=0", "evaluation.every=1"),
        *("evaluation.accept_disclosure=true", f"output_dir={tmp_path / 'run'}"),
    )
    assert run.metrics["generator.membership_leak"] == 1
    assert run.metrics["generator.exact_copies"] > 0.5
    assert run.metrics["verdict.disclosure"] == "fail"
    assert "LEAK" in (run.path / "report.html").read_text()
    assert "shape_error" in (run.path / "history.jsonl").read_text()


def test_sites_that_are_gone_by_the_scoring_are_the_stated_reason(sites, run_with_mod):
    def gone(message, context, call_next):
        if query_of(message).name() == "table_scores":
            return Message(Error(1, "link down"), reply_to=message)
        return call_next(message, context)

    folder = run_with_mod(gone, *QUICK, *BRIEF, f"data.path={sites}")
    assert "link down" in folder.metrics()["generator.shape_error.reason"]
    assert "scoring the generator" in folder.report.read_text()
