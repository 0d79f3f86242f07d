"""The command line loads only what a command needs, and still lists and completes them all."""

import sys

import click
import pytest
from click.shell_completion import ShellComplete
from click.testing import CliRunner

from tests.support.programs import run
from wheelgate.core.errors import ConfigError
from wheelgate.gateway.cli import cli
from wheelgate.gateway.cli.bundle import bundle

HEAVY = {"aiohttp", "sqlalchemy", "msgspec", "uv"}
SERVER = {"aiohttp", "wheelgate.gateway.app", "uv"}
LIST_MODULES = """
import sys
from wheelgate.gateway.cli import cli
cli(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
"""


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", HEAVY),
        ("serve --help", HEAVY),
        ("completion zsh", HEAVY),
        ("key create transfer", SERVER),
        ("bundle verify --help", SERVER),
        ("token --help", SERVER),
        ("bundle export --help", {"uv"}),
    ],
)
async def test_a_command_imports_only_what_it_needs(tmp_path, arguments, unwanted):
    ran = await run(sys.executable, "-c", LIST_MODULES, *arguments.split(), cwd=tmp_path)
    loaded = set(ran.out.splitlines()[-1].split())
    assert "click" in loaded
    assert loaded & unwanted == set()


@pytest.mark.parametrize("group", [cli, bundle], ids=["wheelgate", "bundle"])
def test_each_listed_summary_is_the_commands_own(group):
    for name, listed in group.commands.items():
        _, command, _ = group.resolve_command(click.Context(group), [name])
        assert (command.name, command.get_short_help_str(200)) == (name, listed.help)


@pytest.mark.parametrize(
    ("words", "start", "offered"),
    [
        ([], "pr", ["prefetch", "promote", "prune"]),
        (["bundle"], "", ["export", "import", "show", "sign", "status", "verify"]),
        (["bundle", "verify"], "--t", ["--trust"]),
    ],
)
def test_completion_reaches_lazy_commands(words, start, offered):
    items = ShellComplete(cli, {}, "wheelgate", "").get_completions(words, start)
    assert [item.value for item in items] == offered


@pytest.mark.parametrize(
    ("arguments", "creates"),
    [
        ("token list", False),
        ("token list --data-dir d", True),
        ("check --data-dir d", False),
        ("backup create b --data-dir d", False),
        ("bundle export b --key k --data-dir d", False),
        ("import local .", True),
        ("backup restore b", True),
        ("bundle import b --trust k", True),
        ("prefetch absent.txt --check", True),
    ],
)
def test_only_some_commands_create_a_store(tmp_path, monkeypatch, arguments, creates):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(cli, arguments.split())
    assert ("Making a new store" in result.stderr) == creates
    if not creates:
        assert isinstance(result.exception, ConfigError)
        assert "There is no store" in str(result.exception)
