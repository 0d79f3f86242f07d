"""The commands that change releases: yank, delete, hide, their undos, promote and others."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import click

from wheelgate.auth.principals import Principal
from wheelgate.core.names import ROOT, normalise
from wheelgate.gateway.cli.app_runner import with_app
from wheelgate.gateway.cli.base import Command
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json
from wheelgate.hosted.lifecycle import Selection
from wheelgate.services.release_changes import Act
from wheelgate.services.releases import Releases

T = TypeVar("T")


def _with_releases(work: Callable[[Releases, Principal], Awaitable[T]]) -> T:
    return with_app(lambda app: work(app.releases, caller()))


def _report(done: str, changed: list[str], as_json: bool) -> None:
    if as_json:
        print_json({"changed": changed})
    else:
        echo("\n".join(f"{done} {name}" for name in changed) or "Nothing had to change")


def _change_command(verb: Act, done: str, text: str, example: str) -> click.Command:
    @click.command(verb, cls=Command, help=text, epilog=f"Example: wheelgate {verb} {example}")
    @click.argument("index")
    @click.argument("project")
    @click.argument("version", required=False)
    @click.option("--file", metavar="NAME", help="Only this file.")
    @click.option(
        "--reason", default="", help="Why: shown by installers for a yank, and otherwise audited."
    )
    @json_option
    def command(
        index: str,
        project: str,
        version: str | None,
        file: str | None,
        reason: str,
        as_json: bool,
        permanent: bool = False,
    ) -> None:
        selection = Selection(normalise(project), version, file)
        action: Act = "purge" if permanent else verb
        changed = _with_releases(
            lambda releases, me: releases.change(me, action, index, selection, reason)
        )
        _report(done, changed, as_json)

    if verb == "delete":
        click.option("--permanent", is_flag=True, help="Remove the bytes now, permanently.")(
            command
        )
    return command


@click.command(cls=Command, epilog="Example: wheelgate promote staging local acme 1.2.0")
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
@click.argument("project")
@click.argument("version")
@json_option
def promote(source: str, target: str, project: str, version: str, as_json: bool) -> None:
    """Copy a release from one hosted index to another."""
    selection = Selection(normalise(project), version)
    _report(
        "Promoted", _with_releases(lambda r, me: r.promote(me, source, target, selection)), as_json
    )


@click.command("release-name", cls=Command, epilog="Example: wheelgate release-name local acme")
@click.argument("index")
@click.argument("project")
def release_name(index: str, project: str) -> None:
    """Give up a name that has no files left, so that later layers answer for it."""
    _with_releases(lambda releases, me: releases.release_name(me, index, normalise(project)))
    echo(f"{index} no longer owns {normalise(project)}")


@click.command(cls=Command, epilog="Example: wheelgate refresh pypi requests")
@click.argument("index")
@click.argument("project")
@click.option(
    "--reset-serial", is_flag=True, help="Accept a lower serial: the upstream was replaced."
)
def refresh(index: str, project: str, reset_serial: bool) -> None:
    """Ask the upstream for a project's page now. PROJECT is / for the root list."""
    name = ROOT if project == "/" else normalise(project)
    layers = _with_releases(lambda releases, me: releases.refresh(me, index, name, reset_serial))
    echo(f"Refreshed in {', '.join(layers)}" if layers else "No upstream is asked for that name")


yank = _change_command(
    "yank",
    "Yanked",
    "Keep installers from choosing files unless pinned.",
    'local acme 1.2.0 --reason "Broken"',
)
unyank = _change_command("unyank", "Unyanked", "Undo a yank.", "local acme 1.2.0")
delete = _change_command(
    "delete",
    "Deleted",
    "Delete hosted files. They can be restored for 30 days.",
    "local acme 1.2.0",
)
hide = _change_command(
    "hide", "Hid", "Leave files out as seen through one index.", "main urllib3 2.0.0"
)
undelete = _change_command("undelete", "Restored", "Undo a delete.", "local acme 1.2.0")
unhide = _change_command("unhide", "Unhid", "Undo a hide.", "main urllib3 2.0.0")
restore = _change_command(
    "restore", "Restored", "Undo a delete or a hide, whichever there was.", "local acme 1.2.0"
)
