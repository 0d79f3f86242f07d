"""wheelgate config check, prune and completion"""

import click

from wheelgate.config.indexes import HostedSettings
from wheelgate.gateway.cli.base import Command, Group, load_settings, with_store
from wheelgate.gateway.cli.output import json_option, print_json, print_table


@click.group(cls=Group, epilog="Example: wheelgate config check")
def config() -> None:
    """Work with the settings."""


@config.command(epilog="Example: wheelgate config check --config /etc/wheelgate/wheelgate.toml")
@json_option
def check(as_json: bool) -> None:
    """Check the settings and the files that they name. The data is not touched."""
    import asyncio
    import tempfile
    from pathlib import Path

    from msgspec.structs import replace

    from wheelgate.gateway.server import process

    settings = load_settings()
    with tempfile.TemporaryDirectory() as temp_dir:
        apart = replace(settings, data_dir=Path(temp_dir), database=None, blobs=None, redis=None)
        asyncio.run(process.check(apart))
    rows = [
        (name, index.kind, list(settings.graph.layers(name)))
        for name, index in settings.index.items()
    ]
    if as_json:
        print_json([{"name": name, "kind": kind, "layers": layers} for name, kind, layers in rows])
    else:
        print_table(("Index", "Kind", "Layers"), ((*row[:2], ", ".join(row[2])) for row in rows))
        click.echo("\nThe settings are good")


@click.command(cls=Command, epilog="Example: wheelgate prune nightly --dry-run")
@click.argument("index")
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
@json_option
def prune(index: str, dry_run: bool, as_json: bool) -> None:
    """Delete the pre-releases that keep_prereleases lets go. A server does this hourly."""
    from wheelgate.auth.principals import OPERATOR
    from wheelgate.core.errors import Invalid
    from wheelgate.hosted import retention

    own = load_settings().index.get(index)
    if not isinstance(own, HostedSettings):
        raise Invalid(f"{index} is not a hosted index")
    rows = with_store(
        lambda _, store: (
            store.db.read(retention.surplus, index, own)
            if dry_run
            else store.db.write(retention.prune, OPERATOR.name, index, own)
        )
    )
    if as_json:
        print_json({"dry_run": dry_run, "files": [row.filename for row in rows]})
    else:
        done = "Would delete" if dry_run else "Deleted"
        click.echo("\n".join(f"{done} {row.filename}" for row in rows) or "Nothing to delete")


@click.command(cls=Command, epilog='Example: eval "$(wheelgate completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands in a shell."""
    from click.shell_completion import shell_complete

    shell_complete(
        context.find_root().command, {}, "wheelgate", "_WHEELGATE_COMPLETE", f"{shell}_source"
    )


COMMANDS: list[click.Command] = [config, prune, completion]
