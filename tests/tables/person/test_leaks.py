"""Whole runs with nothing declared. No real person may be in a model, or in its samples."""

import numpy as np
import pandas as pd
import pytest
from hospital import hospital
from patients import FIXED, SHORT, patient_visits, stored_text, write_sites
from real_sites import RealSites

import fedgen
from fedgen.errors import FedgenError

pytestmark = pytest.mark.slow

SITES = [patient_visits(60, seed) for seed in range(3)]
NAMELESS = [frame.drop(columns="patient_id") for frame in SITES]
TWO_WAYS = r"'born', 'postcode'.*data\.person=.*data\.one_row_per_person=true"
PRIVATE = ["privacy=dp", "privacy.epsilon=8"]


def at_real_sites(root, frames):
    sites = RealSites(root, dict.fromkeys(["east", "north", "south"], 1))
    write_sites(sites.data, frames)
    return sites


def assert_no_patient_in(model, folder):
    real, text = pd.concat(SITES), stored_text(model, folder)
    assert not any(postcode in text for postcode in real["postcode"])
    born = model.module.schema.by_name["born"]
    assert all(low < high for low, high in zip(born.lows, born.highs, strict=True))
    assert model.sample(2000, seed=0).merge(real[FIXED].astype({"born": "M8[us]"})).empty


@pytest.mark.parametrize("mode", [[], ["aggregation=plain"], PRIVATE], ids=str)
def test_patients_without_an_id_stop_the_run(mode):
    with pytest.raises(FedgenError, match=TWO_WAYS):
        fedgen.fit(NAMELESS, *mode)


def test_dealing_them_out_at_random_does_not_make_them_codes(tmp_path):
    pd.concat(NAMELESS).to_csv(path := tmp_path / "all.csv", index=False)
    with pytest.raises(FedgenError, match=TWO_WAYS):
        fedgen.run("data=table", f"data.path={path}", f"output_dir={tmp_path / 'run'}")


@pytest.mark.parametrize("aggregation", ["secure", "plain"])
def test_real_sites_stop_before_any_value_leaves(tmp_path, aggregation):
    sites = at_real_sites(tmp_path, NAMELESS)
    with pytest.raises(FedgenError, match=TWO_WAYS):
        sites.run(f"aggregation={aggregation}")
    assert {line["message"] for line in sites.log("east")} <= {"hello", "roster", "shared_values"}


@pytest.mark.parametrize("aggregation", ["secure", "plain"])
def test_patients_with_an_id_count_once(tmp_path, aggregation):
    assert_no_patient_in(fedgen.fit(SITES, *SHORT, f"aggregation={aggregation}"), tmp_path)


def test_a_real_sites_own_person_holds_against_the_run(tmp_path):
    sites = at_real_sites(tmp_path, NAMELESS)
    for flags in sites.flags.values():
        flags["person"] = "postcode"
    assert_no_patient_in(fedgen.load(sites.run("data.one_row_per_person=true").path), tmp_path)


def diagnosed(seed, rows=600):
    rng = np.random.default_rng(seed)
    codes = rng.choice([f"D{number}" for number in range(30)], rows)
    return pd.DataFrame({"diagnosis": codes, "age": rng.integers(20, 89, rows)})


@pytest.mark.parametrize("aggregation", ["secure", "plain"])
def test_a_value_of_one_site_stays_there_until_the_person_is_known(tmp_path, aggregation):
    rare_rows = pd.DataFrame({"diagnosis": ["Zyxwv"] * 12, "age": 104})
    frames = [pd.concat([diagnosed(0), rare_rows]), diagnosed(1), diagnosed(2)]
    model = fedgen.fit(frames, *SHORT, f"aggregation={aggregation}")
    assert "Zyxwv" not in stored_text(model, tmp_path)
    diagnosis, age = model.module.schema.columns
    assert len(diagnosis.values) == 30 and age.highs[-1] < 92
    told = fedgen.fit(frames, *SHORT, f"aggregation={aggregation}", "data.one_row_per_person=true")
    assert "Zyxwv" in stored_text(told, tmp_path)


def test_a_column_of_each_sites_own_values_stops_the_run():
    towns = [diagnosed(seed).assign(town=np.arange(600) % 15 + 100 * seed) for seed in range(3)]
    with pytest.raises(FedgenError, match=r"'town'.*100% of the rows"):
        fedgen.fit([frame.assign(town="T" + frame["town"].astype(str)) for frame in towns])


def sales(seed, first_product=0):
    product = np.random.default_rng(seed).integers(0, 90, 600)
    ids = [f"A-{first_product + number}" for number in product]
    return pd.DataFrame({"product_id": ids, "price": (product * 37 % 90) + 0.5})


def test_an_id_that_all_sites_share_is_a_code_also_at_real_sites(tmp_path):
    run = at_real_sites(tmp_path, [sales(seed) for seed in range(3)]).run()
    rows = fedgen.load(run.path).sample(2000, seed=0)
    assert rows["product_id"].nunique() == 90
    assert len(rows.merge(pd.concat(map(sales, range(3))).drop_duplicates())) == 2000


def test_an_id_that_each_site_has_for_itself_stays_withheld(tmp_path):
    model = fedgen.fit([sales(seed, 1000 * seed) for seed in range(3)], *SHORT)
    assert "A-" not in stored_text(model, tmp_path)


def stays_on_top(seed):
    """The top row is a stay. One patient has 24 of them, and a drug of his own."""
    tables = hospital(90, seed)
    stays = tables["stays"].merge(tables["patients"])
    stays["uniquepid"] = "00-" + stays.pop("patient_id").astype(str)
    doses = tables["doses"].drop(columns="patient_id")
    if seed == 1:
        his = stays[:24].assign(uniquepid="00-1", age=50, sex="M")
        stays = pd.concat([his, stays[24:]])
        doses["drug_code"] = doses["drug_code"].mask(doses["stay_id"].isin(his["stay_id"]), "Zyxwv")
    return {"stays": stays, "doses": doses}


@pytest.mark.parametrize("said", [[], ["data.person=uniquepid"]], ids=str)
def test_related_tables_count_people_where_the_top_row_is_a_stay(tmp_path, said):
    sites = [stays_on_top(seed) for seed in (1, 2, 3)]
    for tables in sites:
        tables["stays"] = tables["stays"].rename(
            columns={"uniquepid": "uniquepid" if said else "pid_no"}
        )
    text = stored_text(fedgen.fit(sites, *SHORT, *said), tmp_path)
    assert "Zyxwv" not in text and "00-1" not in text and "A1" in text


def with_regulars(seed, column, address):
    """Three patients have 150 visits each, and a diagnosis of their own."""
    who = np.r_[np.arange(3).repeat(150), np.arange(3, 1000)]
    rows = diagnosed(seed, len(who))
    rows["diagnosis"] = np.where(who < 3, f"Zyxwv{seed}", np.where(who % 2, "flu", "cut"))
    return rows.assign(**{column: [address.format(seed, number) for number in who]})


def test_under_privacy_an_email_address_is_one_person(tmp_path):
    frames = [with_regulars(seed, "contact", "s{}p{}@example.org") for seed in range(3)]
    text = stored_text(fedgen.fit(frames, *PRIVATE), tmp_path)
    assert "example.org" not in text and "Zyxwv" not in text and "flu" in text


def test_private_real_sites_keep_an_address_out_of_the_model(tmp_path):
    frames = [with_regulars(seed, "adres", "Straat{} {}") for seed in range(3)]
    sites = at_real_sites(tmp_path, frames)
    with pytest.raises(FedgenError, match=r"'adres'.*data\.person=adres"):
        sites.run(*PRIVATE)
    for flags in sites.flags.values():
        flags["person"] = "adres"
    text = stored_text(fedgen.load(sites.run(*PRIVATE, folder="named").path), tmp_path)
    assert "Straat" not in text and "Zyxwv" not in text and "flu" in text


def test_a_private_simulation_asks_for_a_person_that_only_the_rows_show():
    frames = [frame.rename(columns={"patient_id": "dossier_nr"}) for frame in SITES]
    with pytest.raises(FedgenError, match=r"data\.person=dossier_nr"):
        fedgen.fit(frames, *PRIVATE)


@pytest.mark.parametrize(
    ("dictionary", "path", "mode"),
    [("a/x.csv.site.yaml", "a/x.csv", []), ("a/x.site.yaml", "", PRIVATE)],
)
def test_a_dictionary_that_would_go_unread_is_refused(tmp_path, dictionary, path, mode):
    for name, frame in zip("abc", SITES, strict=True):
        (tmp_path / name).mkdir()
        frame.to_csv(tmp_path / name / "x.csv", index=False)
    (tmp_path / dictionary).write_text("columns: {condition: {kind: drop}}")
    job = ["data=table", f"data.path={tmp_path / path}", f"output_dir={tmp_path / '.run'}"]
    with pytest.raises(FedgenError, match=r"site\.yaml (would not be read|cannot be used)"):
        fedgen.run(*job, *mode)
