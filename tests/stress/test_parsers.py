import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.stress.parsers import LIB, LOCKS, PARSERS, survives
from wheelgate.formats.lock_files import parse_lock
from wheelgate.formats.selection import Selection
from wheelgate.formats.targets import Target

edits = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), st.binary(max_size=4)), max_size=3)


@pytest.mark.parametrize("parser", PARSERS, ids=lambda parser: parser.__name__)
@given(st.data(), edits)
def test_damaged_input_is_read_or_refused_and_never_crashes(parser, choice, edits):
    data = choice.draw(st.sampled_from(PARSERS[parser]))
    for place, length, replacement in edits:
        start = int(place * len(data))
        data = data[:start] + replacement + data[start + length :]
    assert survives(parser, data)


def test_a_lock_s_url_is_read_only_for_its_filename():
    name, _, text = LOCKS[2].replace("upstream.example", "[upstream.example").partition("\n")
    (pin,) = parse_lock(name, text).select(Target.parse("3.12", "linux"), Selection()).pins
    assert list(pin.files) == [LIB.filename]
