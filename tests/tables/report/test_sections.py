import numpy as np
import pandas as pd

from fedgen.tables.read import read_table
from fedgen.tables.report.column_report import column_section, sample_section
from fedgen.tables.report.review import Review
from fedgen.tables.report.sections import site_sections


def review(values, synthetic):
    real = read_table(pd.DataFrame({"x": values}))
    samples = read_table(pd.DataFrame({"x": synthetic}), kinds=real.kinds)
    return Review.of_tables(real, samples, 5, None)


def test_a_rare_category_is_named_in_no_chart_and_no_sample_row():
    for rows in (4, 5):
        reviewed = review(["flu"] * 30 + ["kuru"] * rows, ["kuru"] * 12 + ["flu"] * 20)
        for section in (column_section(reviewed, []), sample_section(reviewed, np.ones(32, bool))):
            assert ("kuru" in str(section)) == (rows == 5)


def test_an_outlier_leaves_no_trace_in_a_chart():
    common = [1.5, 2.5, 4.0] * 20
    first, second = (column_section(review([*common, far], common), []) for far in (1e3, 7e6))
    assert first == second


def test_each_site_sees_which_generator_did_better():
    shared = {"shape_error": 0.2, "detection_auc": 0.55, "utility": 90, "membership_leak": 1}
    alone = {"shape_error": 0.1, "detection_auc": 0.3, "utility": 80}
    (section,) = site_sections({"north": (40, {"shared": shared, "alone": alone})})
    assert section.rows == [["north", 40, "0.2 / 0.1*", "0.55* / 0.3", "90* / 80", "LEAK"]]
