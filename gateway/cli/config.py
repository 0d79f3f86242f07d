"""wheelgate config"""

import asyncio
import tempfile
from pathlib import Path

import click
from msgspec.structs import replace

from wheelgate.gateway.cli.base import Group
from wheelgate.gateway.cli.output import json_option, print_json, print_table
from wheelgate.gateway.cli.settings import load_settings
from wheelgate.gateway.server import process


@click.group(cls=Group, epilog="Example: wheelgate config check")
def config() -> None:
    """Work with the settings."""


@config.command(epilog="Example: wheelgate config check --config /etc/wheelgate/wheelgate.toml")
@json_option
def check(as_json: bool) -> None:
    """Check the settings and the files that they name. The data is not touched."""
    settings = load_settings()
    with tempfile.TemporaryDirectory() as temp_dir:
        isolated = replace(settings, data_dir=Path(temp_dir), database=None, blobs=None, redis=None)
        asyncio.run(process.check(isolated))
    rows = [
        (name, index.kind, list(settings.graph.layers(name)))
        for name, index in settings.index.items()
    ]
    if as_json:
        print_json([{"name": name, "kind": kind, "layers": layers} for name, kind, layers in rows])
    else:
        print_table(("Index", "Kind", "Layers"), ((*row[:2], ", ".join(row[2])) for row in rows))
        click.echo("\nThe settings are good")
