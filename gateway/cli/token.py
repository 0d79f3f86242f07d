"""wheelgate token"""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import click

from wheelgate.auth.roles import Roles
from wheelgate.auth.tokens import Tokens, parse_lifetime
from wheelgate.gateway.cli.base import Group
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json, print_table
from wheelgate.gateway.cli.store_runner import with_store

T = TypeVar("T")


@click.group(cls=Group, epilog="Example: wheelgate token list")
def token() -> None:
    """Create, list, rotate and revoke access tokens."""


def _with_tokens(work: Callable[[Tokens], Awaitable[T]]) -> T:
    return with_store(
        lambda settings, store: work(Tokens(store.db, settings.graph, Roles(settings)))
    )


@token.command(
    epilog="Example: wheelgate token create ci --grant 'upload:local:acme-*' --expires 90d"
)
@click.argument("name")
@click.argument("more_grants", nargs=-1, metavar="")
@click.option(
    "--grant",
    "grants",
    multiple=True,
    metavar="ACTION:INDEX:PROJECT...",
    help="ACTION is read, upload, promote, manage, write or admin; the others may be globs.",
)
@click.option("--role", "roles", multiple=True, metavar="NAME", help="A role. Repeatable.")
@click.option(
    "--expires", type=parse_lifetime, metavar="DURATION", help="How long it lasts, such as 90d."
)
def create(
    name: str,
    more_grants: tuple[str, ...],
    grants: tuple[str, ...],
    roles: tuple[str, ...],
    expires: float | None,
) -> None:
    """Create a shared token and print it. It cannot be shown again."""
    asked = grants + more_grants
    secret, made = _with_tokens(lambda tokens: tokens.create(caller(), name, asked, expires, roles))
    echo(f"Created {name} with {_rights(made.grants.split(), roles)}", err=True)
    echo(secret)


@token.command("list", epilog="Example: wheelgate token list --user alice")
@click.option("--user", metavar="NAME", help="Only this person's.")
@json_option
def list_(user: str | None, as_json: bool) -> None:
    """List the tokens, without their secrets."""
    listed = _with_tokens(lambda tokens: tokens.visible(caller(), user))
    if as_json:
        print_json(listed)
        return
    rows = (
        (
            *(each.name, _rights(each.grants, each.roles), each.created[:10]),
            *(
                "expired" if each.expired else (each.expires or "never")[:10],
                (each.last_used or "never")[:10],
            ),
            *(each.owner, each.id),
        )
        for each in listed
    )
    print_table(("Name", "Grants", "Created", "Expires", "Last used", "Owner", "Id"), rows)


@token.command(epilog="Example: wheelgate token rotate ci")
@click.argument("name")
def rotate(name: str) -> None:
    """Replace a shared token's secret, and print the new one."""
    echo(_with_tokens(lambda tokens: tokens.rotate(caller(), name)).secret)


@token.command(epilog="Example: wheelgate token revoke ci")
@click.argument("name")
def revoke(name: str) -> None:
    """Revoke a shared token, or any by its id, and those made with it. It stops at once."""

    async def work(tokens: Tokens) -> None:
        last = {
            each.id for each in await tokens.visible(caller(), of_everyone=False) if each.last_admin
        }
        for each in await tokens.revoke(caller(), name):
            echo(f"Revoked {each.name}")
            if each.id in last:
                echo("That was the last shared admin token", err=True)

    _with_tokens(work)


def _rights(grants: Sequence[str], roles: Sequence[str]) -> str:
    return " ".join([*grants, *(f"role:{role}" for role in roles)]) or "all of its owner's"
