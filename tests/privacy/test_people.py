"""With data.person, all of a person's rows together count as one."""

import numpy as np
import pandas as pd
import pytest
from real_sites import RealSites

import fedgen
from fedgen.related.people import as_two_tables
from fedgen.related.private.rows import PersonRows, exactly_joined
from fedgen.tables.read.line_by_line import read_site_table

JOB = ["privacy=dp", "privacy.epsilon=8", "data.person=patient", "privacy.max_rows=6"]


def visits(people, seed=0):
    """The ill have five visits with a high pulse, and the others two."""
    rng = np.random.default_rng(seed)
    ill, born = rng.random(people) < 0.4, rng.integers(1930, 2000, people)
    who = np.repeat(np.arange(people), np.where(ill, 5, 2))
    table = {
        "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=len(who)), "D"),
        "patient": [f"Secret{seed}-{number}" for number in who],
        "ill": np.where(ill, "yes", "no")[who],
        "pulse": rng.normal(70 + 30 * ill[who], 6).round(),
        "born": born[who],
    }
    return pd.DataFrame(table)


@pytest.fixture(scope="module")
def model():
    frequent = visits(1).iloc[[0] * 3000].assign(patient="Secret", ill="Rare", pulse=900)
    return fedgen.fit([pd.concat([visits(1500), frequent]), visits(1500, seed=1)], *JOB)


def test_one_person_with_many_rows_leaves_no_trace(model):
    rows = model.sample(3000, seed=0)
    assert set(rows["ill"].dropna()) == {"yes", "no"} and rows["pulse"].max() < 300
    assert "Secret" not in repr(model.module.schema) and 7.9 < model.privacy["epsilon_spent"] <= 8


def test_samples_are_whole_people(model):
    rows = model.sample(1000, seed=0)
    people = rows.groupby("patient")
    assert list(rows) == list(visits(1)) and people.ngroups == 1000 and people.size().max() <= 6
    assert people[["ill", "born"]].nunique().max().tolist() == [1, 1]
    assert people["seen"].apply(lambda times: times.dropna().is_monotonic_increasing).all()
    assert people.size().groupby(people["ill"].first()).mean().tolist() == pytest.approx(
        [2, 5], abs=0.5
    )
    assert rows.groupby("ill")["pulse"].mean().tolist() == pytest.approx([70, 100], abs=6)
    assert rows.equals(model.sample(1000, seed=0))


def test_where_takes_fixed_columns_of_a_stored_model(model, tmp_path, cli):
    model.save(path := tmp_path / "model.safetensors")
    assert cli("sample", path, "-n", 50, "--where", "ill=yes", "-o", tmp_path / "a.csv")[0] == 0
    rows = pd.read_csv(tmp_path / "a.csv")
    assert set(rows["ill"]) == {"yes"} and rows["patient"].nunique() == 50


@pytest.mark.parametrize("rows", ["", "a,1\n", "a,1\n,5\nb,7\n" + "a,2\n" * 2 + "a,3\n" * 50])
def test_a_site_keeps_one_of_each_persons_first_rows(tmp_path, rows):
    (path := tmp_path / "a.csv").write_text("patient,dose\n" + rows)
    kept = PersonRows.of(exactly_joined(*as_two_tables(read_site_table(path, None), "Patient")), 3)
    found = set(zip(kept.frame["dose"], kept.frame["[number of rows]"], strict=True))
    assert len(kept) == len({row[0] for row in rows.split()} - {","})
    assert found <= {("1", 1), ("7", 1), ("1", 3), ("2", 3)}
    assert kept.changes("dose") == ("a,2" in rows)


@pytest.mark.slow
def test_a_simulation_deals_whole_people_and_the_network_learns_them_too(tmp_path):
    visits(3000).to_csv(tmp_path / "a.csv", index=False)
    job = ["data=table", f"data.path={tmp_path / 'a.csv'}", "partition.num_clients=3", *JOB]
    job += [
        "generator=autoregressive",
        "generator.rounds=2",
        "privacy.noise=shared",
        "runtime=local",
    ]
    run = fedgen.run(*job, f"output_dir={tmp_path / 'run'}")
    assert pd.read_csv(run.path / "clients.csv")["size"].sum() == pytest.approx(3000, abs=120)
    assert 7.9 < run.metrics["privacy.epsilon_spent"] <= 8
    assert fedgen.load(run.path).sample(20)["patient"].nunique() == 20


@pytest.mark.slow
def test_real_sites_count_people(tmp_path):
    sites = RealSites(tmp_path, dict.fromkeys("abc", 10))
    for seed, name in enumerate("abc"):
        visits(1000, seed).to_csv(sites.data / f"{name}.csv", index=False)
    folder = sites.run(*JOB)
    assert [site["rows"] for site in folder.sites()] == pytest.approx([1000] * 3, abs=70)
    assert fedgen.load(folder.path).module.schema.layout.data_columns("") == ["ill", "born"]


def test_scores_in_each_round_are_refused():
    with pytest.raises(fedgen.FedgenError, match="exact sums"):
        fedgen.fit([visits(5)], *JOB, "evaluation.every=1")
