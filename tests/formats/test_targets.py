import json

import pytest
from packaging import tags
from packaging.specifiers import SpecifierSet

from wheelgate.core.errors import Invalid
from wheelgate.formats.installers import machine_of
from wheelgate.formats.targets import Target


def test_one_string_names_a_target():
    assert Target.parse("3.12-linux-2.28-aarch64") == Target.parse("3.12", "manylinux_2_28_aarch64")
    with pytest.raises(Invalid, match=r"such as 3\.12-linux"):
        Target.parse("3.12")


@pytest.mark.parametrize(
    ("system", "cpu", "target"),
    [("Darwin", "arm64", "macos-15.0"), ("Windows", "AMD64", "windows")],
)
def test_an_installer_describes_a_target(system, cpu, target):
    told = json.dumps({"python": "3.12.1", "cpu": cpu, "system": {"name": system}})
    assert machine_of(f"pip/26 {told}") == Target.parse("3.12.1", target)


def test_wheels_are_ranked_in_packaging_s_order():
    platforms = list(tags.mac_platforms((13, 0), "arm64"))
    native = tags.cpython_tags((3, 12), ["cp312"], platforms)
    ordered = [*native, *(f"py3-none-{platform}" for platform in (*platforms, "any"))]
    filenames = [f"a-1-{tag}.whl" for tag in ordered]
    assert sorted(set(filenames), key=Target.parse("3.12-macos-13.0").rank) == filenames


@pytest.mark.parametrize("requires", ["==3.12.4", ">3.12.1,<3.12.5", "!=3.12.04", ">3.12", "<3.12"])
def test_a_target_with_no_patch_number_stands_for_each_patch_release(requires):
    allowed = {n for n in range(100) if SpecifierSet(requires).contains(f"3.12.{n}")}
    target = Target.parse("3.12-linux")
    assert (target.patches(requires), target.runs(requires)) == (allowed, bool(allowed))


@pytest.mark.parametrize("platform", ["linux-windows", "macos-musl", "linux-x86_64-aarch64"])
def test_two_platforms_in_one_are_refused(platform):
    with pytest.raises(Invalid, match="not a known platform"):
        Target.parse("3.12", platform)
