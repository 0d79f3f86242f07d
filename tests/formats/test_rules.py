import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.utils import canonicalize_name

from wheelgate.core.names import VALID_NAME, normalise, version_of
from wheelgate.core.serials import compose
from wheelgate.core.times import normalise_time
from wheelgate.formats.changelog import PAGE_ROWS, ChangelogPage, Row


@given(st.from_regex(VALID_NAME, fullmatch=True))
def test_names_normalise_as_packaging_has_it(name):
    assert normalise(name) == canonicalize_name(name)


@pytest.mark.parametrize(
    ("filename", "project", "version"),
    [
        ("Foo.Bar-1.0RC1-py3-none-any.whl", "foo-bar", "1.0rc1"),
        ("cffi-1.0.2-2.tar.gz", "cffi", "1.0.2.post2"),
        ("numpy-1.3.0.win32-py2.5.exe", "numpy", "1.3.0"),
        ("pytz-2004d.tar.bz2", "pytz", "2004d"),
        ("other-1.0.zip", "lib", ""),
    ],
)
def test_versions_in_filenames(filename, project, version):
    assert version_of(filename, project) == version


@pytest.mark.parametrize(
    ("given_time", "tidy"),
    [
        ("2020-01-02T03:04:05Z", "2020-01-02T03:04:05Z"),
        ("2020-01-02T04:04:05+01:00", "2020-01-02T03:04:05.000000Z"),
        ("2020-01-02 03:04:05.123456789Z", "2020-01-02T03:04:05.123456Z"),
        ("2020-13-02T03:04:05Z", None),
    ],
)
def test_times(given_time, tidy):
    assert normalise_time(given_time) == tidy


def test_serials_compose_only_when_all_are_known_in_one_domain():
    assert [compose("d", [5, 3]), compose("d", [5, None]), compose(None, [5])] == [3, None, None]


def page(cursor, head, serials):
    return ChangelogPage(cursor, head, [Row("p", None, 0, "x", serial) for serial in serials])


@pytest.mark.parametrize("serials", [[5], [7, 6], [6, 6], [10**6], range(6, PAGE_ROWS + 7)])
def test_a_changelog_page_refuses_to_break_its_rules(serials):
    with pytest.raises(ValueError, match="changelog"):
        page(5, 10**5, serials)


def test_where_a_changelog_page_resumes():
    assert [p.next_cursor for p in (page(5, 9, [6]), page(5, 9, []), page(12, 9, []))] == [6, 9, 12]
