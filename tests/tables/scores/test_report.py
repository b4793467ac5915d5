import pandas as pd

from fedgen.tables.read import read_table
from fedgen.tables.scores.comparison import compare
from fedgen.tables.scores.report import column_section, site_sections


def pictures(values, synthetic, **options):
    tables = compare(read_table(pd.DataFrame({"x": values})), pd.DataFrame({"x": synthetic}))
    return column_section(tables, 5, **options).images


def test_a_rare_category_leaves_no_trace_in_a_picture():
    common = ["flu"] * 30
    rare = [pictures([*common, *[name] * 4], [*common, name]) for name in ("kuru", "yaws")]
    assert rare[0] == rare[1]
    named = [pictures([*common, *[name] * 5], [*common, name]) for name in ("kuru", "yaws")]
    assert named[0] != named[1]


def test_nor_does_one_that_the_sites_did_not_agree_on():
    first, second = (
        pictures(["flu"] * 30 + [name] * 9, ["flu"], agreed_only=True) for name in ("kuru", "yaws")
    )
    assert first == second


def test_nor_does_an_outlier():
    common = [1.5, 2.5, 4.0] * 20
    assert pictures([*common, 1e3], common) == pictures([*common, 7e6], common)


def test_each_site_sees_which_generator_did_better():
    shared = {"shape_error": 0.2, "detection_auc": 0.55, "utility": 90, "membership_leak": 1}
    alone = {"shape_error": 0.1, "detection_auc": 0.3, "utility": 80}
    (section,) = site_sections({"north": (40, {"shared": shared, "alone": alone})})
    assert section.rows == [["north", 40, "0.2 / 0.1*", "0.55* / 0.3", "90* / 80", "LEAK"]]
