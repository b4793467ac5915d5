import json

import pytest
from hospital import hospital, visits, write_site

import fedgen

REAL, OTHER, HOLDOUT = (hospital(120, seed) for seed in (1, 2, 3))


def test_other_real_people_pass(cli, tmp_path):
    parts = {"real": REAL, "synthetic": OTHER, "holdout": HOLDOUT}
    flags = [f"--{name}={write_site(tmp_path / name, tables)}" for name, tables in parts.items()]
    order = ["--order", "{stays: admitted}"]
    assert cli("evaluate", "--tables", *flags, *order, "-o", tmp_path / "out")[0] == 0
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert (metrics["verdict.fidelity"], metrics["verdict.disclosure"]) == ("pass", "pass")
    assert "Columns: doses" in (tmp_path / "out" / "report.html").read_text()


def test_copied_people_fail_and_an_orphan_too():
    copied = REAL | {"patients": REAL["patients"][1:]}
    metrics = fedgen.evaluate(REAL, copied, holdout=HOLDOUT).metrics
    assert metrics["verdict.disclosure"] == "fail" and metrics["near_copies"] > 0.9
    assert metrics["verdict.fidelity"] == "fail"
    assert "have no parent" in metrics["verdict.fidelity.reason"]


def test_lost_succession_is_named_though_each_column_is_right():
    real = visits(300, 1)
    mixed = real.assign(weight=real.weight.sample(frac=1, random_state=0).to_numpy())
    metrics = fedgen.evaluate(real, mixed, person="patient_id").metrics
    assert metrics["column_error"] < 1 < metrics["succession_error"]
    assert "'weight [before]' and 'weight'" in metrics["verdict.fidelity.reason"]
    assert metrics["verdict.disclosure"] is None


def test_both_sides_must_have_the_same_tables():
    with pytest.raises(fedgen.FedgenError, match="same tables"):
        fedgen.evaluate(REAL, REAL["stays"])
