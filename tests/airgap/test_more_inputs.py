"""The inputs of PDM, Pipenv, pixi, conda, setuptools and scripts, and choosing among extras."""

import json

import pytest

from tests.airgap.test_inputs import DIGEST, LINUX, SAMPLES, VARIANTS, WINDOWS, read
from wheelgate.airgap.prefetch.inputs import read_inputs, read_requirements
from wheelgate.core.errors import WheelgateError
from wheelgate.formats.selection import Selection

FILES = "https://upstream.example/packages"
PIPFILE = {
    "_meta": {"pipfile-spec": 6, "requires": {}},
    "default": {"my-lib": {"version": "==1.0", "hashes": [f"sha256:{DIGEST}"]}},
    "develop": {"tint": {"version": "==2.0", "markers": "os_name == 'nt'"}},
}
LOCKS = {
    "pdm.lock": f"""[metadata]
groups = ["default", "dev"]
lock_version = "4.5.0"
targets = [{{ requires_python = ">=3.11" }}]
[[package]]
name = "my-lib"
version = "1.0"
groups = ["default"]
files = [{{ file = "lib-1.0.tar.gz", hash = "sha256:{DIGEST}" }}]
[[package]]
name = "tint"
version = "2.0"
groups = ["dev"]
marker = "os_name == 'nt'"
""",
    "Pipfile.lock": json.dumps(PIPFILE, indent=1),
    "pixi.lock": f"""version: 7
platforms:
- name: linux-64
- name: p1
  subdir: win-64
environments:
  default:
    packages:
      linux-64:
      - conda: {FILES}/python-3.11.9-h0_cpython.conda
      - pypi: {FILES}/lib-1.0.tar.gz
      p1:
      - pypi: {FILES}/lib-1.0.tar.gz
  dev:
    packages:
      p1:
      - pypi: {FILES}/tint-2.0-py3-none-any.whl
packages:
- conda: {FILES}/python-3.11.9-h0_cpython.conda
- pypi: {FILES}/lib-1.0.tar.gz
  name: my-lib
  version: 1.0
  sha256: {DIGEST}
- kind: pypi
  url: {FILES}/tint-2.0-py3-none-any.whl
  name: tint
  version: '2.0'
""",
}
LISTS = {
    "environment.yml": "dependencies:\n- conda-forge::numpy=2\n- pip:\n  - my-lib>=1\n  - tint\n",
    "setup.cfg": "[options]\ninstall_requires =\n  my-lib>=1  # why\n"
    "[options.extras_require]\ncolor = tint\n",
    "job.py": '# /// script\n# dependencies = [\n#   "my-lib>=1", "tint"]\n# ///\nimport tint\n',
}


def wanted(needs):
    return sorted({*map(str, needs.pins), *needs.unlocked[0].requirements})


@pytest.mark.parametrize("name", LOCKS)
def test_a_lock_gives_each_target_its_own_pins(tmp_path, name):
    linux, windows = read(tmp_path, name, LOCKS[name])
    assert (wanted(linux), wanted(windows)) == (["my-lib==1.0"], ["my-lib==1.0", "tint==2.0"])
    (pin,) = linux.pins
    assert (pin.hashes or pin.files["lib-1.0.tar.gz"]) == {("sha256", DIGEST)}
    assert list(map(str, linux.releases)) == wanted(windows)


@pytest.mark.parametrize("name", LISTS)
def test_a_list_gives_its_requirements(tmp_path, name):
    assert wanted(read(tmp_path, name, LISTS[name])[0]) == ["my-lib>=1", "tint"]


@pytest.mark.parametrize("variant", ["crlf", "bom", "case"])
@pytest.mark.parametrize("name", LOCKS | LISTS)
def test_how_a_file_was_saved_changes_nothing(tmp_path, name, variant):
    text = (LOCKS | LISTS)[name]
    assert read(tmp_path, name, text) == read(tmp_path, name, VARIANTS[variant](text))


@pytest.mark.parametrize(("name", "left"), [("pixi.lock", "python"), ("environment.yml", "numpy")])
def test_conda_packages_are_said_to_be_left_out(tmp_path, name, left):
    notes = read(tmp_path, name, (LOCKS | LISTS)[name])[0].unlocked[0].notes
    assert notes == [f"its conda packages are left out: {left}"]


@pytest.mark.parametrize(
    ("name", "text", "gap"),
    [
        ("pixi.lock", LOCKS["pixi.lock"].replace("3.11", "3.10"), "for Python 3.10"),
        ("pdm.lock", LOCKS["pdm.lock"].replace('11" ', '11", platform = "windows_amd64"'), "wind"),
        ("environment.yml", "dependencies: [python=3.10]", "for Python ==3.10.*"),
        ("setup.cfg", "[flake8]", "not all listed"),
        ("Pipfile.lock", json.dumps(PIPFILE | {"default": {"a": {"git": "x"}}}), "a git source"),
    ],
)
def test_what_cannot_be_delivered_is_a_gap(tmp_path, name, text, gap):
    assert gap in read(tmp_path, name, text, LINUX)[0].unlocked[0].unreachable[0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("Gemfile.lock", "GEM\n  remote:", "prefetch reads uv.lock, poetry.lock, pdm.lock"),
        ("Cargo.lock", "version = 4", "prefetch reads"),
        ("Cargo.toml", "[package]", "prefetch reads"),
        ("Pipfile", "[packages]", "prefetch reads"),
        ("compose.yml", "services: {}", "prefetch reads"),
        ("job.py", "import os", "no `# /// script` block"),
        ("job.py", "# /// script\n# a = 1\nimport os\n# ///", "to end it"),
        ("job.py", "\n# /// script\n# a = b\n# ///", "line 3"),
        ("Pipfile.lock", '{"a": {"b": ' + "[" * 100_000, "not a valid Pipfile.lock"),
        ("pdm.lock", "a = " + "[" * 100_000, "not a valid pdm.lock"),
        ("pixi.lock", "[" * 100 + "]" * 100, "nested too deeply"),
        ("pixi.lock", "version: 8", "version 8"),
        ("environment.yml", "#" * 2**20 + "\n", "larger than"),
        ("setup.cfg", "#" * 2**20 + "\n", "larger than"),
        (
            "setup.cfg",
            "[options]\ninstall_requires =\n a;" + "(" * 5000,
            "not a requirement|deeply",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_is_named(tmp_path, name, text, message):
    with pytest.raises(WheelgateError, match=message):
        read(tmp_path, name, text)


def selected(path, text, **choices):
    path.write_text(text)
    (only,) = read_inputs(path, [WINDOWS], Selection(**choices))
    return wanted(only.needs[0])


@pytest.mark.parametrize("name", LOCKS)
def test_a_lock_s_groups_can_be_chosen(tmp_path, name):
    assert selected(tmp_path / name, LOCKS[name], groups=()) == ["my-lib==1.0"]
    assert "tint==2.0" in selected(tmp_path / name, LOCKS[name], groups=["DEV"], extras=())


@pytest.mark.parametrize(
    ("name", "choices", "left"),
    [
        ("uv.lock", {"groups": ()}, []),
        ("poetry.lock", {"extras": ()}, ["my-lib==1.0"]),
        ("pylock.toml", {"groups": ()}, ["tint==2.0"]),
    ],
)
def test_what_is_not_chosen_is_left_out(tmp_path, name, choices, left):
    assert selected(tmp_path / name, SAMPLES[name], **choices) == left


def test_a_chosen_group_brings_what_it_includes(tmp_path):
    text = """
        project = { name = "app", optional-dependencies = { x = ["a"], y = ["b"] } }
        [dependency-groups]
        dev = [{ include-group = "test" }]
        test = ["c", "app[x]", { include-group = "dev" }]
        docs = ["d"]
    """
    assert selected(tmp_path / "pyproject.toml", text, extras=(), groups=["dev"]) == ["a", "c"]


@pytest.mark.parametrize(
    ("files", "found"),
    [
        (
            {"pdm.lock": LOCKS["pdm.lock"], "pyproject.toml": 'project.dependencies = ["other"]'},
            ["editables", "my-lib==1.0"],
        ),
        (
            {"setup.cfg": LISTS["setup.cfg"], "pyproject.toml": "", "notes.py": "x = 1"},
            ["editables", "my-lib>=1", "tint"],
        ),
        (
            {
                "pyproject.toml": 'project.dynamic = ["dependencies"]\n'
                'tool.setuptools.dynamic.dependencies.file = "deps.in"',
                "deps.in": "a; os_name == 'nt'",
                "dev-requirements.txt": "b",
                "job.py": LISTS["job.py"],
            },
            ['a; os_name == "nt"', "b", "editables", "my-lib>=1", "tint"],
        ),
    ],
)
def test_a_directory_gives_its_inputs_and_its_back_end(tmp_path, files, found):
    backend = 'build-system = { requires = [], build-backend = "pdm.backend" }\n'
    for name, text in files.items():
        (tmp_path / name).write_text(backend * (name == "pyproject.toml") + text)
    (needs,) = read_requirements(tmp_path, [LINUX])
    requirements = {text for each in needs.unlocked for text in each.requirements}
    assert sorted({*map(str, needs.pins), *requirements}) == found
    assert not any(each.unreachable for each in needs.unlocked)


def test_a_directory_with_nothing_to_read_is_no_success(tmp_path):
    with pytest.raises(WheelgateError, match="has no input; prefetch reads"):
        read_requirements(tmp_path, [LINUX])
    (tmp_path / "setup.py").touch()
    assert read_requirements(tmp_path, [LINUX])[0].unlocked[0].unreachable
