from clinics import OUTLIER, RARE_DIAGNOSIS, clinic


def test_it_shows_what_leaves_and_nothing_else(cli, tmp_path):
    frame = clinic(200, 1).assign(country="N\x1b[2JL")
    frame.to_csv(tmp_path / "north.csv", index=False)
    code, printed = cli("schema", tmp_path / "north.csv")
    assert code == 0
    assert f'"flu" ({(frame["diagnosis"] == "flu").sum()})' in printed
    assert '"name": id' in printed and '"admitted": date' in printed and "bounds: 2023-0" in printed
    for secret in ("Qfamily", "PQ1X", RARE_DIAGNOSIS, str(OUTLIER)[:7], "\x1b"):
        assert secret not in printed
    assert RARE_DIAGNOSIS in cli("schema", tmp_path / "north.csv", "data.min_count=1")[1]


def test_a_folder_of_sites_that_differ_shows_each_and_fails(cli, tmp_path):
    clinic(40, 1).to_csv(tmp_path / "north.csv", index=False)
    clinic(40, 2).drop(columns="age").to_csv(tmp_path / "south.csv", index=False)
    code, printed = cli("schema", tmp_path)
    assert code == 1 and "south.csv: 40 rows" in printed
    assert "'age' is at north.csv but not at south.csv" in printed


def test_three_sites_show_what_their_totals_tell(cli, tmp_path):
    for seed in range(3):
        clinic(30, seed)[["name", "diagnosis", "age"]].to_csv(tmp_path / f"{seed}.csv", index=False)
    code, printed = cli("schema", tmp_path)
    assert code == 0 and printed.count('"flu" (') == 1 and RARE_DIAGNOSIS not in printed
    assert cli("schema", tmp_path, "aggregation=plain")[1].count('"flu" (') == 3


def test_the_rules_shown_are_those_of_a_run(cli, tmp_path):
    """A run that holds out a tenth of these rows has too few for the search."""
    path = tmp_path / "sites"
    path.mkdir()
    frame = clinic(104, 1)[["height"]]
    frame.assign(copy=frame["height"]).to_csv(path / "north.csv", index=False)
    assert "is computed as" in cli("schema", path, "data.holdout=0")[1]
    assert "is computed as" not in cli("schema", path)[1]
    private = cli("schema", path, "data.holdout=0", "privacy=dp", "privacy.epsilon=3")
    assert private[0] == 0 and "is computed as" not in private[1]
