"""Checks that the manual matches the product."""

import re
from pathlib import Path
from typing import get_args

import click
import pytest

from wheelgate.config.identity import Ldap, Role, Sso
from wheelgate.config.indexes import IndexSettings, Policy
from wheelgate.config.loading import load
from wheelgate.config.settings import DERIVED, RateLimits, Settings
from wheelgate.core.counters import METRICS
from wheelgate.gateway.cli import cli

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
FIELD_CASES = 43


def commands(group=cli, path="wheelgate"):
    for name in group.commands:
        _, command, _ = group.resolve_command(click.Context(group), [name])
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def test_the_reference_has_every_setting_and_no_other():
    sections = (ROOT / "docs/configuration.md").read_text().split("\n## ")[1:]
    structs = [Settings], [RateLimits], get_args(IndexSettings), [Policy], [Role], [Sso], [Ldap]
    for section, each in zip(sections, structs, strict=True):
        fields = {name for struct in each for name in struct.__struct_fields__} - {*DERIVED}
        cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
        assert sorted(re.findall(r"`(\w+)`", " ".join(cells))) == sorted(fields)


def test_every_command_has_an_example_and_a_row():
    reference = (ROOT / "docs/commands.md").read_text()
    for path, command in commands():
        assert path.partition(" ")[2] in command.epilog
        assert f"`{path.partition(' ')[2]}" in reference


def test_every_metric_is_listed():
    text = (ROOT / "docs/operations.md").read_text()
    assert [name for name in METRICS if f"`{name}_total`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_settings_load(page, tmp_path):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
    for block in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        (tmp_path / "w.toml").write_text(block)
        assert load(tmp_path / "w.toml").index


def test_every_field_case_has_a_test():
    marks = " ".join(
        re.findall(r"field_case\((.*?)\)", "".join(map(Path.read_text, ROOT.glob("tests/**/*.py"))))
    )
    assert set(map(int, re.findall(r"\d+", marks))) == set(range(1, FIELD_CASES + 1))
