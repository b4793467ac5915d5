import pytest
from hospital import hospital, write_site

import fedgen

pytestmark = pytest.mark.slow
QUICK = ["generator.rounds=1", "data.find_rules=false", "evaluation.generator=false"]


@pytest.fixture(scope="module")
def moved_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("moved") / "model.safetensors"
    fedgen.fit([hospital(40, 1)["patients"]], *QUICK).save(path)
    return path


def test_samples_replace_earlier_ones_but_no_real_data(cli, tmp_path):
    patients = {name: hospital(40, seed)["patients"] for seed, name in enumerate("ab", start=1)}
    sites, run = write_site(tmp_path / "sites", patients), tmp_path / "run"
    fedgen.run("data=table", f"data.path={sites}", f"output_dir={run}", *QUICK)
    before = (sites / "a.csv").read_bytes()
    for model in (run, run / "generator.safetensors"):
        for name in ("a.csv", "new.csv", "../sites/more/new.csv"):
            code, said = cli("sample", model, "-n", 5, "-o", sites / name)
            assert code == 1 and "among the real data" in " ".join(said.split())
    assert (sites / "a.csv").read_bytes() == before and len(list(sites.iterdir())) == 2
    for _ in range(2):
        assert cli("sample", run, "-n", 5, "-o", tmp_path / "out.csv")[0] == 0


def test_samples_replace_no_file_that_python_was_given(cli, tmp_path):
    hospital(40, 1)["patients"].to_csv(site := tmp_path / "north.csv", index=False)
    fedgen.fit([site], f"output_dir={tmp_path / 'run'}", *QUICK)
    code, said = cli("sample", tmp_path / "run", "-n", 5, "-o", site)
    assert code == 1 and "real data" in " ".join(said.split())


@pytest.mark.parametrize("command", ["sample", "fill"])
def test_a_moved_model_loses_no_real_file(cli, tmp_path, moved_model, command):
    real, site = hospital(40, 1)["patients"], tmp_path / "north.csv"
    real.to_csv(site, index=False)
    real.head().to_csv(gaps := tmp_path / "gaps.csv", index=False)
    before, arguments = site.read_bytes(), ["-n", 5] if command == "sample" else [gaps]
    for is_real in (True, False):
        code, said = cli(command, moved_model, *arguments, "-o", site)
        assert code == 0 and ("north.csv.kept-1" in said) == is_real
    assert [path.read_bytes() for path in tmp_path.glob("*.kept-*")] == [before]


def test_related_samples_go_to_any_folder_without_their_files(cli, tmp_path, monkeypatch):
    tables = hospital(40, 1)
    fedgen.fit([tables], *QUICK).save(tmp_path / "model.safetensors")
    monkeypatch.chdir(tmp_path)
    for folder in (".", "rel_v1.2/"):
        assert cli("sample", "model.safetensors", "-n", 5, "-o", folder)[0] == 0
        assert {path.stem for path in (tmp_path / folder).glob("*.csv")} == tables.keys()
    assert cli("sample", "model.safetensors", "-n", 5, "-o", "one.csv")[0] == 1
    assert not list(tmp_path.glob(".partial*"))
