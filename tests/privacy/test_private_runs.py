import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from messages import envelope_of, query_of, reply_to, round_of, with_query
from real_sites import RealSites

import fedgen
from fedgen.config.compose import compose
from fedgen.coordinator.resolve import resolve
from fedgen.learning.spec import ModelSpec
from fedgen.runs.folder import RunFolder
from fedgen.site.queries.refit_sums import RefitSums
from fedgen.tables.columns import PlaceholderColumn
from fedgen.tables.schema import TableSchema

pytestmark = pytest.mark.slow

DIGITS = [
    "privacy=dp",
    "generator=cvae",
    "partition=iid",
    "partition.num_clients=2",
    "generator.rounds=2",
]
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


def test_a_private_table_run_learns_and_sends_nothing_exact(run_with_mod, sites):
    sent = []

    def record(message, context, call_next):
        reply = call_next(message, context)
        sent.append((query_of(message).name(), reply_to(message, reply)))
        return reply

    job = [*sites, "privacy.epsilon=8", "data.target=ill", "downstream.rounds=2"]
    folder = run_with_mod(record, *job)
    kinds = {"hello", "column_names", "noisy_histograms", "noisy_sums", "train"}
    assert {kind for kind, _ in sent} == kinds
    assert "Secret" not in repr(sent)
    assert not any(reply.losses["loss"] for kind, reply in sent if kind == "train")

    spent, model = folder.metrics()["privacy.epsilon_spent"], fedgen.load(folder.path)
    assert 7.9 < spent <= 8
    assert 6 < model.privacy["epsilon_spent"] < spent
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
    job = [*DIGITS, "generator.strategy.name=fedavg", "privacy.sample_rate=0.5"]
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


def test_max_epsilon_caps_a_sites_total_over_runs(tmp_path):
    sites = RealSites(tmp_path, {"north": 100})
    sites.flags["north"] = {"max-epsilon": 5.0}
    job = [
        "privacy=dp",
        "data.columns={age: {kind: integer, min: 20, max: 90}, ward: {kind: drop}}",
    ]
    with pytest.raises(fedgen.FedgenError, match="delta above"):
        sites.run(*job, "privacy.delta=0.1", folder="loose")
    sites.run(*job, folder="first")
    # Composed by one accountant, two runs at 3 cost about 4.4.
    sites.run(*job, folder="second")
    with pytest.raises(fedgen.FedgenError, match=r"above the 1\.\d+ that --max-epsilon leaves"):
        sites.run(*job, folder="third")
    assert sites.run(*job, "privacy.epsilon=1", folder="fourth").is_finished


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("downstream=exquisitenet", "batch norm"),
        ("generator=cgan", "GAN"),
        ("generator.skew_remedy=class_experts", "uncharged"),
        ("generator=cvae generator.model.prior_components=4", "exact sums"),
        ("downstream.refit_head=true", "exact sums"),
        ("downstream.synthetic=replay", "count twice"),
        ("downstream.keep_optimizer=true", "no state between rounds"),
        ("generator=cvae strategy.name=scaffold", "no state between rounds"),
        ("generator.load=other", "not in this run's budget"),
        ("data=table data.path=x partition=files data.holdout=0.1", "data.test_path"),
        ("privacy.noise=shared aggregation=plain", "hides too little"),
        ("privacy.noise=shared partition.num_clients=2", "at least 3 sites"),
        ("privacy.noise=shared generator=cvae strategy.name=fedavg", "needs the full noise"),
        ("data=table generator=marginals privacy=none", "needs privacy=dp"),
        ("privacy.epsilon=0", "greater than 0"),
    ],
)
def test_what_is_not_covered_is_refused_with_the_reason(cli, tmp_path, overrides, message):
    privacy = [] if "privacy=none" in overrides else ["privacy=dp"]
    code, printed = cli("run", *privacy, *overrides.split(), f"output_dir={tmp_path}")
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


def test_marginals_resume_in_any_round_and_name_a_dead_column(run_with_mod, sites, tmp_path, cli):
    copy = tmp_path / ".copy"
    for site in tmp_path.glob("*.csv"):
        pd.read_csv(site).assign(unit="kg").to_csv(site, index=False)

    def copy_folder(message, context, call_next):
        reply = call_next(message, context)
        if getattr(query_of(message), "round", 0) == 3 and not copy.exists():
            shutil.copytree(envelope_of(message).settings.output_dir, copy)
        return reply

    run_with_mod(copy_folder, *sites)
    assert cli("resume", copy)[0] == 0
    metrics = RunFolder(copy).metrics()
    assert 2.99 < metrics["privacy.epsilon_spent"] <= 3
    assert "'unit' is constant" in metrics["privacy.dead_columns.reason"]


def test_a_site_never_gives_a_stored_reply_to_another_question(run_with_mod, sites):
    refusals = []

    def ask_again(request, context, call_next):
        reply, query = call_next(request, context), query_of(request)
        if query.name() == "noisy_sums":
            other = with_query(request, query.model_copy(update={"share": 0.01}))
            refusals.append(call_next(other, context).error.reason)
        return reply

    run_with_mod(ask_again, *sites)
    assert len(refusals) == 2 * 3 and all("another question" in reason for reason in refusals)


def test_a_table_with_too_many_columns_gets_the_network_unless_marginals_are_named():
    columns = [PlaceholderColumn(name=str(number), counts=(1, 1)) for number in range(151)]
    wide, narrow = TableSchema(columns=columns), TableSchema(columns=columns[:9])
    default, named = (
        compose(["data=table", "privacy=dp"]),
        compose(["data=table", "generator=marginals"]),
    )
    assert resolve(default, narrow, 1000).generator.name == "marginals"
    assert resolve(default, wide, 1000).generator.name == "autoregressive"
    with pytest.raises(fedgen.FedgenError, match="at most 150 columns"):
        ModelSpec.of(resolve(named, wide, 1000).generator).build(wide)


def test_schema_advises_and_writes_a_template_that_a_run_takes(cli, tmp_path):
    rng, path, template = np.random.default_rng(0), tmp_path / "a.csv", tmp_path / "columns.yaml"
    table = {
        "sex": rng.choice(["f", "m"], 200, p=[0.1, 0.9]),
        "dose": rng.normal(3, 0.2, 200).round(2),
    }
    table["seen"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(99, size=200), "D")
    pd.DataFrame(table).to_csv(path, index=False)
    code, printed = cli("schema", path, "privacy=dp", "-o", template)
    assert (
        code == 0 and "200 rows can show" in printed and "hide values: sex, dose, seen" in printed
    )
    assert "exists already" in cli("schema", path, "-o", template)[1]
    samples = fedgen.fit([path], "privacy=dp", f"data.columns={template}").sample(2000)
    assert set(samples["sex"].dropna()) == {"f", "m"}
    assert samples["dose"].median() == pytest.approx(3, abs=0.2)
