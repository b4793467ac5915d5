from fedgen.report.charts import shortened


def test_long_names_keep_the_ends_that_tell_them_apart():
    assert shortened("a_rather_long_lab_value_17", 16) == "a_rather_…lue_17"
    assert shortened("heart rate", 16) == "heart rate"


def test_capitals_and_wide_letters_take_more_room():
    lengths = [len(shortened(letter * 30, 16)) for letter in "aA病"]
    assert lengths == sorted(set(lengths), reverse=True)
