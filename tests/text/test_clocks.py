import datetime as dt

from hypothesis import given, settings
from hypothesis import strategies as st

from fedgen.text import clocks


@settings(max_examples=50, derandomize=True)
@given(st.integers(-(10**8), 10**8), st.sampled_from(["H:MM:SS", "HH:MM:SS"]))
def test_a_written_duration_reads_as_itself(milliseconds, form):
    length = dt.timedelta(milliseconds=milliseconds)
    assert clocks.read_duration(clocks.written(length, form, 3)) == length
