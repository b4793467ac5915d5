import pytest
from PIL import Image

from fedgen.runtimes.deploy.create import create_bundles
from fedgen.runtimes.deploy.site_data import check_data


def test_the_kind_of_data_follows_from_the_path(tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/2024.csv").write_text("age,ward\n31,a\n52,b\n")
    (tmp_path / "scans/healthy").mkdir(parents=True)
    Image.new("L", (8, 8)).save(tmp_path / "scans/healthy/0.png")
    found = [
        check_data(tmp_path / name, tmp_path) for name in ("tables/2024.csv", "tables", "scans")
    ]
    assert found == ["table", "table", "image_folder"]


def test_a_column_that_a_runs_settings_can_settle_does_not_keep_a_site_out(
    tmp_path, capsys, caplog
):
    rows = "".join(f"{n % 9 + 1:02}/{n % 7 + 1:02}/2020,{n}.5\n" for n in range(60))
    (tmp_path / "rows.csv").write_text("admitted,weight\n" + rows)
    assert check_data(tmp_path / "rows.csv", tmp_path) == "table"
    assert "data.columns" in capsys.readouterr().err + caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.csv", None, "no file or folder"),
        ("empty.csv", "", "empty.csv"),
        ("rows.xlsx", "not a workbook", "Cannot read"),
        ("scans/healthy/0.png", "not an image", "0.png"),
    ],
)
def test_a_site_with_bad_data_does_not_join(cli, tmp_path, name, content, message):
    _, site = create_bundles(tmp_path, "127.0.0.1", 1, ["north"])
    if content is not None:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    code, printed = cli("deploy", "site", site, "--data", tmp_path / name.split("/")[0])
    assert code == 1 and message in printed


@pytest.mark.parametrize("limit", ["0", "nan", "inf"])
def test_a_limit_on_epsilon_must_be_one(cli, tmp_path, limit):
    code, printed = cli("deploy", "site", tmp_path, "--data", tmp_path, "--max-epsilon", limit)
    assert code == 1 and "--max-epsilon" in printed
