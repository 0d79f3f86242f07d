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


WHEELS = {
    "3.13-linux": "cp39-abi3-manylinux2014_x86_64",
    "3.13t-linux": "cp313-cp313t-manylinux2014_x86_64",
    "pypy3.11-linux": "pp311-pypy311_pp73-manylinux2014_x86_64",
    "3.12-linux-i686": "cp312-cp312-manylinux1_i686",
    "3.12-armv7-unknown-linux-gnueabihf": "cp312-cp312-manylinux2014_armv7l",
    "3.12-musl-armv7l": "cp312-cp312-musllinux_1_1_armv7l",
    "3.12-linux_ppc64le": "cp312-cp312-manylinux2014_ppc64le",
    "3.12-linux-s390x": "cp312-cp312-manylinux_2_17_s390x",
    "3.12-linux-2.39-riscv64": "cp312-cp312-manylinux_2_31_riscv64",
    "3.12-windows-arm64": "cp312-cp312-win_arm64",
    "3.12-windows-x86": "cp312-cp312-win32",
}


@pytest.mark.parametrize("name", WHEELS)
def test_each_target_takes_its_own_wheel_and_no_other(name):
    target = Target.parse(name)
    for fits in (target.fits, target.always_fits):
        assert [tag for tag in WHEELS.values() if fits(f"a-1-{tag}.whl")] == [WHEELS[name]]
        assert fits("a-1-py3-none-any.whl")
    assert Target.parse(*str(target).split()) == target


@pytest.mark.parametrize("python", ["3.12t", "pypy3.13t"])
def test_free_threading_needs_a_python_that_has_it(python):
    with pytest.raises(Invalid, match="does not exist"):
        Target.parse(python, "linux")
