"""wheelgate token"""

import click

from wheelgate.auth.principals import OPERATOR
from wheelgate.auth.tokens import create_token, list_tokens, revoke_token
from wheelgate.core.units import Duration
from wheelgate.gateway.cli.base import Group
from wheelgate.gateway.cli.output import json_option, print_json, print_table
from wheelgate.gateway.cli.store_runner import with_store


@click.group(cls=Group, epilog="Example: wheelgate token list")
def token() -> None:
    """Create, list and revoke access tokens."""


@token.command(
    epilog="Example: wheelgate token create ci --grant 'write:local:acme-*' --expires 90d"
)
@click.argument("name")
@click.argument("more_grants", nargs=-1, metavar="")
@click.option(
    "--grant",
    "grants",
    multiple=True,
    required=True,
    metavar="ACTION:INDEX:PROJECT...",
    help="ACTION is read, write or admin; the others may be globs.",
)
@click.option(
    "--expires", type=Duration.parse, metavar="DURATION", help="How long it lasts, such as 90d."
)
def create(
    name: str, more_grants: tuple[str, ...], grants: tuple[str, ...], expires: float | None
) -> None:
    """Create a token and print it. It cannot be shown again."""
    asked = grants + more_grants
    secret, made = with_store(
        lambda settings, store: create_token(
            store.db, settings.graph, OPERATOR, name, asked, expires
        )
    )
    click.echo(f"Created {name} with {made.grants}", err=True)
    click.echo(secret)


@token.command("list", epilog="Example: wheelgate token list --json")
@json_option
def list_(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    tokens = with_store(lambda _, store: list_tokens(store.db, OPERATOR))
    if as_json:
        print_json(tokens)
    else:
        rows = (
            (t.name, " ".join(t.grants), t.created[:10], (t.expires or "never")[:10])
            for t in tokens
        )
        print_table(("Name", "Grants", "Created", "Expires"), rows)


@token.command(epilog="Example: wheelgate token revoke ci")
@click.argument("name")
def revoke(name: str) -> None:
    """Revoke a token. A running server refuses it at once."""
    with_store(lambda _, store: revoke_token(store.db, OPERATOR, name))
    click.echo(f"Revoked {name}")
