import zipfile

import pytest

from fedgen import FedgenError
from fedgen.config.settings import DataSettings
from fedgen.data.source import source_of
from fedgen.tables.opening import uci

ROW = "39, ?, 77516, 11th, 7, Divorced, Sales, Wife, White, Female, 0, 0, 40, Peru, >50K"


def settings(name, **values):
    return DataSettings(name=name, modality="tables", **values)


@pytest.fixture
def archives(tmp_path, monkeypatch):
    monkeypatch.setattr(uci, "ARCHIVES", (tmp_path / "uci").as_uri())
    return tmp_path / "uci"


def test_adult_is_downloaded_once_and_its_test_labels_match(tmp_path, archives):
    (archives / "2").mkdir(parents=True)
    with zipfile.ZipFile(archives / "2/adult.zip", "w") as archive:
        archive.writestr("adult.data", f"{ROW}\n{ROW.replace('?', 'Private')}\n\n")
        archive.writestr("adult.test", f"|1x3 Cross validator\n{ROW}.\n")
    data = settings("adult", root=tmp_path / "root")
    assert source_of(data).load_train().frame["workclass"].tolist() == [None, "Private"]
    (archives / "2/adult.zip").unlink()
    assert source_of(data).load_test().frame["income"].tolist() == [">50K"]


def test_a_failed_download_says_where_to_put_the_files(tmp_path, archives):
    with pytest.raises(FedgenError, match=r"Put abalone\.data in .*root.abalone"):
        source_of(settings("abalone", root=tmp_path / "root")).load_train()


def test_sites_are_files_and_sub_folders_but_never_the_test_file(tmp_path):
    (tmp_path / "south").mkdir()
    for name in ("north.csv", "south/1.csv", "south/2.csv", "test.csv"):
        (tmp_path / name).write_text("Sex,age\nf,30\n")
    data = settings("table", path=tmp_path, test_path=tmp_path / "test.csv", target="sex")
    assert [path.name for path in source_of(data).site_paths()] == ["north.csv", "south"]
    rows = source_of(data).load_train()
    assert (len(rows), rows.target) == (3, "Sex")
