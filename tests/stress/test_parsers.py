import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.stress import http_front
from tests.stress.mutations import with_odd_values
from tests.stress.parsers import LIB, LOCKS, PARSERS, RECORD, as_json, survives
from wheelgate.formats.lock_files import parse_lock
from wheelgate.formats.osv import parse_advisories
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


@pytest.mark.parametrize("parser", PARSERS, ids=lambda parser: parser.__name__)
def test_the_first_seed_is_read(parser):
    """Or the fuzzer would see only the refusal."""
    parser(PARSERS[parser][0])


@pytest.mark.services  # For its time.
@pytest.mark.parametrize("parser", PARSERS, ids=lambda parser: parser.__name__)
def test_an_odd_value_anywhere_is_read_or_refused(parser):
    assert all(survives(parser, odd) for seed in PARSERS[parser] for odd in with_odd_values(seed))


async def test_the_fast_path_reads_requests_as_aiohttp_does(tmp_path):
    chance = random.Random(0)
    async with http_front.front(tmp_path) as check:
        for seed in http_front.SEEDS * 8:
            donor, at = chance.choice(http_front.SEEDS), chance.randrange(len(seed))
            await check(seed)
            compared = await check(seed[:at] + donor[chance.randrange(len(donor)) :])
    assert compared > 50


async def test_nothing_is_answered_after_the_last_response(tmp_path):
    """However few turns of the loop come between the two requests."""
    last = http_front.get("/open/simple/lib/", "Connection: close")
    async with http_front.front(tmp_path) as check:
        for turns in range(1, 12):
            await check(b"", [(last[:9], 2), (last[9:], turns), (http_front.OPEN, 2)])


def test_a_lock_s_url_is_read_only_for_its_filename():
    name, _, text = LOCKS[2].replace("upstream.example", "[upstream.example").partition("\n")
    (pin,) = parse_lock(name, text).select(Target.parse("3.12", "linux"), Selection()).pins
    assert list(pin.files) == [LIB.filename]


@pytest.mark.parametrize("word", [b"PyPI", b"a", b"ECOSYSTEM", b"2"])
def test_spaces_around_a_word_do_not_void_an_advisory(word):
    (advisory,) = parse_advisories(as_json(RECORD).replace(b'"%b"' % word, b'" %b "' % word))
    assert (advisory.project, advisory.affected({"1.5", "2"})) == ("a", {"1.5"})
