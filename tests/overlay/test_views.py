"""What a view keeps of a page, held against pip's own choice."""

import random
from functools import cache
from unittest import mock

import pytest
from pip._internal.index.package_finder import CandidateEvaluator, LinkEvaluator, LinkType
from pip._internal.models.candidate import InstallationCandidate
from pip._internal.models.link import Link
from pip._internal.models.target_python import TargetPython
from pip._vendor.packaging import _manylinux
from pip._vendor.packaging.specifiers import SpecifierSet
from pip._vendor.packaging.version import InvalidVersion

from wheelgate.core.errors import Invalid
from wheelgate.core.model import File, Page
from wheelgate.core.times import epoch
from wheelgate.formats.simple_render import versions_of
from wheelgate.overlay.views import View

SDIST, PURE = "a-1.0.tar.gz", "a-1.0-py3-none-any.whl"


def file(filename, **fields):
    return File(filename, "pypi", "", {}, **fields)


def kept(view, *files):
    return [each.filename for each in View.parse(view).narrow(Page("a", list(files))).files]


def glibc(minor, machine="x86_64"):
    """The tags that pip finds for itself on such a machine."""
    with mock.patch.object(_manylinux, "_get_glibc_version", lambda: (2, minor)):
        return [*_manylinux.platform_tags([machine]), f"linux_{machine}"]


def musl(minor):
    return [*(f"musllinux_1_{n}_x86_64" for n in range(minor, -1, -1)), "linux_x86_64"]


MACHINES = {
    "linux": [glibc(17), glibc(28), glibc(39)],
    "linux-aarch64": [glibc(17, "aarch64"), glibc(34, "aarch64")],
    "manylinux_2_28_x86_64": [glibc(28)],
    "musl": [musl(1), musl(2)],
    "macos": [["macosx_11_0_arm64"], ["macosx_15_0_arm64"]],
    "macos-x86_64": [["macosx_10_9_x86_64"], ["macosx_14_0_x86_64"]],
    "macos-14.2": [["macosx_14_2_arm64"]],
    "windows": [["win_amd64"]],
}
PLATFORMS = {
    "linux": "manylinux1_x86_64 manylinux_2_17_x86_64.manylinux2014_x86_64 manylinux_2_28_x86_64 "
    "manylinux_2_34_x86_64 manylinux_2_3_x86_64 linux_x86_64 manylinux2014_aarch64 "
    "manylinux1_aarch64 manylinux_2_28_aarch64 musllinux_1_1_x86_64 musllinux_1_2_x86_64 any",
    "macos": "macosx_10_9_x86_64 macosx_10_13_universal2 macosx_10_9_arm64 macosx_11_0_arm64 "
    "macosx_11_1_arm64 macosx_14_0_arm64 macosx_15_0_arm64 macosx_10_6_intel macosx_10_6_fat3 "
    "macosx_12_0_x86_64 any",
    "windows": "win_amd64 win32 win_arm64 manylinux1_x86_64 any",
}
PYTHONS = "cp312-cp312 cp312-cp312 cp311-cp311 cp38-abi3 cp313-abi3 py3-none py2.py3-none py2-none"
PYTHONS += " cp312-none cp312-cp312t pp310-pypy310_pp73"
REQUIRES = [None] * 6 + [">=3.8", ">=3.13", "<3.12", ">=3.12.4", "==3.12.4", "!=3.12.4", ">3.12"]
REQUIRES += [">3.12.1,<3.12.5", "~=3.12.2", "!=3.12.*", "<=3.12", ">=3.6.*", "nonsense"]
VERSIONS = ["0.9", "1.0", "1.0.0", "1.0+cpu", "1.0.post1", "1.1rc1", "2.0.dev1", "old"]
WANTED = ["", "<1", ">=1.1a0", ">1.0.post1", "===1.0", "==1.*", *(f"=={v}" for v in VERSIONS[:-1])]


@cache
def python_on(platform, number, patch):
    return TargetPython(MACHINES[platform][number], (3, 12, patch), ["cp312"], "cp")


def random_files(rng, platform):
    system = next((name for name in PLATFORMS if name in platform), "linux")
    names = set()
    for version in rng.sample(VERSIONS, 3):
        for suffix in rng.sample([".tar.gz", ".tar.gz", ".zip", ".txz", "-py3.12.egg"], 2):
            names.add(f"a-{version}{suffix}")
        for _ in range(rng.randrange(5)):
            name, build = rng.choice("aaaaaAb"), rng.choice(["", "", "", "-1", "-2b", "-x"])
            tag = f"{rng.choice(PYTHONS.split())}-{rng.choice(PLATFORMS[system].split())}"
            names.add(f"{name}-{version}{build}-{tag}.whl")
    return [
        file(name, requires_python=rng.choice(REQUIRES), yanked=rng.random() < 0.2)
        for name in rng.sample(sorted(names), len(names))
    ]


def pips_choices(files, python):
    """For each requirement: pip's best file, then its best of each version, to backtrack to."""
    links = LinkEvaluator("a", "a", frozenset({"binary", "source"}), python, allow_yanked=True)
    candidates = []
    for each in files:
        link = Link(
            f"https://upstream.example/{each.filename}",
            requires_python=each.requires_python,
            yanked_reason="" if each.yanked else None,
        )
        kind, version = links.evaluate_link(link)
        if kind == LinkType.candidate:
            try:
                candidates.append(InstallationCandidate("a", version, link))
            except InvalidVersion:
                continue
    evaluator, choices = CandidateEvaluator.create("a", python), {}
    for wanted in WANTED:
        evaluator._specifier = SpecifierSet(wanted)
        result = evaluator.compute_best_candidate(candidates)
        by_version = {c.version: c.link.filename for c in result.applicable_candidates}
        choices[wanted] = result.best_candidate and result.best_candidate.link.filename, by_version
    return choices


@pytest.mark.parametrize("platform", MACHINES)
def test_pip_chooses_what_it_would_from_the_full_page(platform):
    rng, displaced = random.Random(platform), 0
    for _ in range(150):
        files, patch = random_files(rng, platform), rng.choice([0, 1, 2, 4, 5, 11])
        view = View.parse(f"for/{rng.choice(['3.12', f'3.12.{patch}'])}-{platform}")
        narrowed = view.narrow(Page("a", files)).files
        python = python_on(platform, rng.randrange(len(MACHINES[platform])), patch)
        assert pips_choices(narrowed, python) == pips_choices(files, python), (view, files)
        plain = [f for f in files if f.filename.endswith(".tar.gz") and not f.requires_python]
        displaced += any(each not in narrowed for each in plain)
    assert displaced


@pytest.mark.parametrize(
    ("target", "tag", "is_listed", "has_sdist"),
    [
        ("3.12-linux", "py3-none-any", True, False),
        ("3.12-linux", "cp312-cp312-manylinux2014_x86_64", True, False),
        ("3.12-linux", "cp312-cp312-manylinux_2_28_x86_64", True, True),
        ("3.12-linux-2.28", "cp312-cp312-manylinux_2_28_x86_64", True, False),
        ("3.12-linux-2.27", "cp312-cp312-manylinux_2_28_x86_64", False, True),
        ("3.12-linux", "cp311-cp311-manylinux2014_x86_64", False, True),
        ("3.12-linux", "cp312-cp312-win_amd64", False, True),
        ("3.12-windows", "cp38-abi3-win_amd64", True, False),
        ("3.12-macos", "cp312-cp312-macosx_11_0_arm64", True, False),
        ("3.12-macos", "cp312-cp312-macosx_14_0_arm64", True, True),
        ("3.12-musl", "cp312-cp312-musllinux_1_1_x86_64", True, False),
    ],
)
def test_an_sdist_stays_unless_a_wheel_fits_every_machine(target, tag, is_listed, has_sdist):
    wheel = f"a-1.0-{tag}.whl"
    listed = kept(f"for/{target}", file(wheel), file(SDIST), file("a-1.0-py3.12.egg"))
    assert listed == [wheel] * is_listed + [SDIST] * has_sdist


def test_yanks_and_requires_python_count_for_each_file():
    view, late = "for/3.12-linux", file(PURE, requires_python=">=3.12.4")
    assert kept(view, file(PURE, yanked=True), file(SDIST)) == [PURE, SDIST]
    assert kept(view, file(PURE, yanked=True), file(SDIST, yanked="why")) == [PURE]
    assert kept(view, late, file(SDIST)) == [PURE, SDIST]
    assert kept(view, late, file(SDIST, requires_python=">3.12.5")) == [PURE]
    assert kept("for/3.12.3-linux", late, file(SDIST)) == [SDIST]
    assert kept("for/3.11-linux", late, file(SDIST, requires_python=">=3.12")) == []


@pytest.mark.parametrize(
    ("at", "is_listed"),
    [
        ("2026-10-01", True),
        ("20261001", True),
        ("2026-09-30", False),
        ("2026-10-01T23:00:00Z", True),
        ("2026-10-01T22:59:59.999999", False),
        ("2026-10-02T00:30+02:00", False),
        ("0001-01-01T00:00+23:00", False),
        ("9999-12-31", True),
    ],
)
def test_a_date_ends_at_midnight_and_a_time_is_included(at, is_listed):
    time = "2026-10-01T23:00:00Z"
    files = file(SDIST, upload_time=time), file(PURE, first_seen=int(epoch(time)))
    assert kept(f"at/{at}", *files) == [SDIST, PURE] * is_listed


def test_a_later_wheel_does_not_displace_an_sdist():
    old = file(SDIST, upload_time="2020-01-01T00:00:00Z")
    new = file(PURE, upload_time="2021-01-01T00:00:00Z")
    assert kept("at/2020-06-01/for/3.12-linux", old, new) == [SDIST]


def test_versions_follow_the_files_and_the_rest_of_the_page_stays():
    files = [file(SDIST), file("a-2.0-py2-none-any.whl")]
    page = Page("a", files, ["1.0", "2.0", "3.0"], "archived", "why", 7)
    narrowed = View.parse("for/3.12-linux").narrow(page)
    assert versions_of(narrowed) == ["1.0"]
    assert (narrowed.serial, narrowed.status, narrowed.status_reason) == (7, "archived", "why")


def test_any_text_is_a_view_or_is_refused_with_an_example():
    rng = random.Random(0)
    pieces = "at/ for/ / 3.12 3.0 - linux macos musl -99.99 -0.0 2026-10-01 T 24:00 Z \0 é \ud800"
    for _ in range(3000):
        text = rng.choice(["at/", "for/3.12-"]) + "".join(rng.sample(pieces.split(), 2))
        try:
            outcome = kept(text, file(PURE))
        except Invalid as error:
            outcome = str(error)
        assert outcome == [PURE] or "for/3.12-linux, at/2026-10-01" in outcome
