from fedgen.text.rounding import common_step, roundest_between


def test_the_roundest_number_in_a_range():
    assert roundest_between(1234.5, 1618.2, 0.1) == 1500
    assert roundest_between(0.0123, 0.0131, 0.0) == 0.013
    assert roundest_between(-87, -71, 1.0) == -80


def test_the_step_that_two_grids_share():
    assert common_step([0.25, 0.1]) == 0.05 and common_step([0.1, 0.0]) == 0
