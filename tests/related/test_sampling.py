import json

import pandas as pd
import pytest
from hospital import DRUGS, hospital, visits, write_site
from real_sites import RealSites

import fedgen
from fedgen.runtimes.deploy.site_data import check_data

pytestmark = pytest.mark.slow
DEEP = [
    "generator.strategy.name=soap",
    "generator.model.depth=2",
    "generator.learning_rate=0.05",
    "generator.model.hidden=32",
    "generator.model.shrinkage=2",
]
SITES = [hospital(150, seed) for seed in (1, 2)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("related")
    fedgen.fit(SITES, f"output_dir={folder}", "generator.rounds=40", *DEEP)
    return folder


@pytest.fixture(scope="module")
def sample(run):
    return fedgen.load(run).sample(600, seed=1)


def test_samples_have_the_tables_and_every_key_its_parent(sample):
    assert {name: list(frame) for name, frame in sample.items()} == {
        name: list(frame) for name, frame in SITES[0].items()
    }
    patients, stays, doses = (sample[name] for name in ("patients", "stays", "doses"))
    assert len(patients) == 600 and patients.patient_id.is_unique and stays.stay_id.is_unique
    assert stays.patient_id.isin(patients.patient_id).all()
    assert len(doses.merge(stays, on=["patient_id", "stay_id"])) == len(doses)
    pd.testing.assert_frame_equal(sample["drugs"], DRUGS, check_dtype=False)


def test_rows_follow_their_ancestors_and_one_another(sample):
    stays = sample["stays"].merge(sample["patients"])
    by_patient = stays.groupby("patient_id")
    sizes = by_patient.size().groupby(by_patient.age.first() > 55).mean()
    assert sizes[True] > sizes[False] + 1.5
    gaps = by_patient.admitted.diff().dropna().dt.days
    assert gaps.min() >= 0 and gaps.between(20, 60).mean() > 0.9
    assert by_patient.weight.diff().std() < 5 < stays.weight.std()
    assert not (stays.outcome.eq("died") & stays.patient_id.duplicated(keep="last")).any()
    doses = sample["doses"].merge(stays, on="stay_id")
    assert doses.given.between(doses.admitted, doses.discharged).all()
    assert 0.3 < ((doses.given - doses.admitted) / (doses.discharged - doses.admitted)).mean() < 0.7


def test_a_run_scores_the_relations(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["generator.orphans"] == 0
    assert metrics["generator.children_error"] < 10
    assert 0.3 < metrics["generator.person_membership_auc"] < 0.7
    assert metrics["verdict.disclosure"] == "pass" and metrics["verdict.fidelity"]
    assert "Rows of doses belong to stays by stay_id" in (run / "report.html").read_text()


def test_where_takes_the_top_table_and_a_folder_gets_a_file_a_table(run, cli, tmp_path):
    assert cli("sample", run, "-n", 5, "--where", "age=60..70", "-o", tmp_path / "out")[0] == 0
    written = {path.stem: pd.read_csv(path) for path in (tmp_path / "out").iterdir()}
    assert written.keys() == SITES[0].keys()
    assert written["patients"].age.between(60, 70).tolist() == [True] * 5
    assert "'=heparin" in written["drugs"].label.tolist()
    assert "new or empty folder" in cli("sample", run, "-n", 5, "-o", tmp_path / "out")[1]


def test_where_on_a_child_gives_whole_people_who_have_such_a_row(run):
    model = fedgen.load(run)
    tables = model.sample(60, where={"outcome": "died", "stays.weight": slice(80, None)}, seed=0)
    stays = tables["stays"]
    fitting = stays[(stays.outcome == "died") & (stays.weight >= 80)]
    assert sorted(set(fitting.patient_id)) == sorted(tables["patients"].patient_id)
    assert len(tables["patients"]) == 60 and (stays.outcome == "home").any()
    assert tables["doses"].stay_id.isin(stays.stay_id).all()
    with pytest.raises(fedgen.FedgenError, match=r"stays\.outcome"):
        model.sample(1, where={"stays.outcom": "died"})


def test_one_table_gives_whole_people_whose_fixed_columns_stay(cli, tmp_path):
    table = visits(120, 1)
    table.to_csv(tmp_path / "visits.csv", index=False)
    assert "Rows with one 'patient_id'" in cli("schema", tmp_path / "visits.csv")[1]
    job = ["data.person=patient_id", "data.order=admitted", "generator.rounds=2"]
    model = fedgen.fit([table], *job)
    rows = model.sample(50, where={"sex": "F"}, seed=3)
    assert rows.equals(model.sample(50, where={"sex": "F"}, seed=3))
    assert list(rows) == list(table) and set(rows.sex) == {"F"}
    people = rows.groupby("patient_id")
    assert people.ngroups == 50 < len(rows)
    assert (people.age.nunique() == 1).all() and people.admitted.is_monotonic_increasing.all()
    assert "`admitted [before]` <= admitted" in model.rules


def test_no_stay_is_squeezed_in_after_a_date_of_death(caplog):
    stays, patients = SITES[0]["stays"].drop(columns="stay_id"), SITES[0]["patients"]
    died = stays.groupby("patient_id").discharged.max().rename("died").reset_index()
    rules = "data.rules=['admitted <= patients.died', '`discharged [before]` <= admitted']"
    tables = {"patients": patients.merge(died), "stays": stays}
    job = ["generator.rounds=2", "data.find_rules=false", "evaluation.generator=false"]
    sample = fedgen.fit([tables], rules, *job).sample(300, seed=1)
    rows = sample["stays"].merge(sample["patients"])
    assert rows.patient_id.duplicated().any() and (rows.admitted <= rows.died).all()
    assert not (rows.groupby("patient_id").discharged.shift() > rows.admitted).any()
    assert "class experts" not in caplog.text


def test_real_sites_train_related_tables_under_masks(tmp_path):
    sites = RealSites(tmp_path, dict.fromkeys("abc", 1))
    for seed, name in enumerate(sites.names, start=1):
        tables = hospital(20, seed)
        folder = write_site(
            tmp_path / f"{name}-tables", {k: tables[k] for k in ("patients", "stays")}
        )
        sites.flags[name] = {"data-kind": check_data(folder, tmp_path), "data-path": str(folder)}
    run = sites.run("data=tables", "data.find_rules=false", "evaluation.generator=true")
    assert run.metrics()["run.aggregation"] == "secure"
    assert run.metrics()["generator.orphans"] == 0
