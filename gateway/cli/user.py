"""wheelgate user"""

from collections.abc import Awaitable, Callable

import click

from wheelgate.auth.people import People, PersonView
from wheelgate.auth.roles import Roles
from wheelgate.gateway.cli.base import Group
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import json_option, print_json, print_table
from wheelgate.gateway.cli.store_runner import with_store


@click.group(cls=Group, epilog="Example: wheelgate user list")
def user() -> None:
    """List, disable and enable the people who have signed in."""


def _show(work: Callable[[People], Awaitable[list[PersonView]]], as_json: bool) -> None:
    found = with_store(lambda settings, store: work(People(store.db, Roles(settings))))
    if as_json:
        print_json(found)
    else:
        rows = (
            (p.name, p.state, " ".join(p.roles), p.signed_in[:10], p.provider, p.id) for p in found
        )
        print_table(("Name", "State", "Roles", "Signed in", "Through", "Id"), rows)


@user.command("list", epilog="Example: wheelgate user list --json")
@json_option
def list_(as_json: bool) -> None:
    """List people, with the roles that their groups give them."""
    _show(lambda people: people.visible(caller()), as_json)


@user.command(epilog="Example: wheelgate user disable alice")
@click.argument("name")
@json_option
def disable(name: str, as_json: bool) -> None:
    """End a person's sessions, revoke their tokens, and refuse their sign-in."""
    _show(lambda people: people.set_disabled(caller(), name, True), as_json)


@user.command(epilog="Example: wheelgate user enable alice")
@click.argument("name")
@json_option
def enable(name: str, as_json: bool) -> None:
    """Let a disabled person sign in again."""
    _show(lambda people: people.set_disabled(caller(), name, False), as_json)
