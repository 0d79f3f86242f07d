import pytest

from tests.airgap.commands import wheelgate
from tests.airgap.test_inputs import DIGEST, LINUX, read
from tests.airgap.test_prefetch import fetch, names, only
from tests.support.dists import wheel
from wheelgate.core.errors import WheelgateError


def requirements_of(folder, text, name="r.txt", **options):
    return read(folder, name, text, LINUX, **options)[0].unlocked[0]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("lib==1.0\r\n", "utf-16"),
        ("# -*- coding: latin-1 -*-\nlib==1.0  # café", "latin-1"),
        ("lib==${LIB_VERSION}", "utf-8"),
        ("-i https://${UNSET_TOKEN}@upstream.example/simple --pre\nlib==1.0", "utf-8"),
        ("li\\\nb==1.\\\n0", "utf-8"),
        ("lib==1.0 -C a=b --config-settings=c=d", "utf-8"),
        (f"lib==1.0 \\ \n\t--hash sha256:{DIGEST}", "utf-8"),
    ],
)
def test_what_pip_reads_is_read(tmp_path, monkeypatch, text, encoding):
    monkeypatch.setenv("LIB_VERSION", "1.0")
    assert requirements_of(tmp_path, text, encoding=encoding).requirements == ["lib==1.0"]


def test_a_windows_path_is_followed(tmp_path):
    (tmp_path / "my reqs").mkdir()
    (tmp_path / "my reqs/base.txt").write_text("lib")
    assert requirements_of(tmp_path, "-r my reqs\\base.txt").requirements == ["lib"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lib==${UNSET_VERSION}", "line 1: the variable UNSET_VERSION is not set"),
        ("--pre lib", "belong to no option"),
        ("lib --pre", "--pre is not an option of a requirement"),
        ("--bogus", "line 1: no such option: --bogus"),
        ("# coding: bogus\nlib", "encoding"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(WheelgateError, match=message):
        requirements_of(tmp_path, text)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("git+https://upstream.example/o/CLIP.git@main#egg=clip", "clip"),
        ("-e git+ssh://git@upstream.example/o/CLIP.git@fix/it", "CLIP"),
        ("-e git+https://upstream.example/o/r.git#subdirectory=s&egg=clip[x]", "clip"),
        ("https://me:secret@upstream.example/a-1.zip?token=secret", "a-1.zip"),
    ],
)
def test_a_url_is_named_for_its_project(tmp_path, line, name):
    (gap,) = requirements_of(tmp_path, line).unreachable
    assert gap.startswith(f"{name} comes from")


@pytest.mark.parametrize(
    "line",
    [
        *("lib==${TOKEN}", "${TOKEN}", "lib --${TOKEN}", "lib==1 --hash=${TOKEN}"),
        *("-r ${TOKEN}.txt", "-e ./${TOKEN}", "https://upstream.example/${TOKEN}", "${URL}"),
    ],
)
async def test_a_variable_s_value_is_never_printed(gate, monkeypatch, line):
    monkeypatch.setenv("TOKEN", "Hunter2_x")
    monkeypatch.setenv("URL", "https://upstream.example/hunter2")
    (gate.folder / "r.txt").write_text(line)
    ran = await wheelgate(gate, "prefetch", "r.txt", code=1)
    assert "TOKEN" in ran.err or "URL}" in ran.err
    assert "hunter2" not in (ran.out + ran.err).lower()


POETRY = """
[tool.poetry.dependencies]
python = "^3.9"
caret = "^1.2"
either = "^1 || ^3"
extra = { version = "~1.0", optional = true }
split = [{ version = "1.0", python = "<3.10" }, { version = "2.0", python = ">=3.10" }]
[tool.poetry.dev-dependencies]
old = "*"
[tool.poetry.group.test.dependencies]
grouped = "!=2.0"
[tool.pdm.dev-dependencies]
lint = ["linter"]
[tool.hatch.envs.docs]
dependencies = ["writer"]
[build-system]
requires = []
"""


async def test_poetry_s_and_pdm_s_tables_are_fetched(gate, upstream):
    wanted = [wheel("caret", "1.5"), wheel("either", "3.1"), wheel("split", "2.0")]
    wanted += map(wheel, ("extra", "old", "grouped", "linter"))
    upstream.add(*wanted, wheel("split"), *(wheel(n, "2.0") for n in ("caret", "extra", "grouped")))
    result = await fetch(gate, POETRY, name="pyproject.toml")
    assert only(result, "files") == names(*wanted)
    assert "tool.hatch.envs.docs.dependencies is not read" in only(result, "notes")[1]
    assert len(only(result, "notes")) == 2


@pytest.mark.parametrize(
    ("text", "gap"),
    [
        ('project.dependencies = ["a"]\ntool.poetry.dependencies.a.git = "x"', "a has a source"),
        ('project.name = "p"\ntool.pdm.dev-dependencies.d = ["-e file:///x#egg=a"]', "a comes"),
        ('tool.poetry.dependencies = { python = "^3.12", a = "*" }', "it is for Python"),
    ],
)
def test_what_a_tool_s_table_cannot_give_is_a_gap(tmp_path, text, gap):
    requirement_set = requirements_of(tmp_path, text, "pyproject.toml")
    assert [each[: len(gap)] for each in requirement_set.unreachable] == [gap]
    assert not requirement_set.requirements
