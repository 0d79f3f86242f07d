"""The commands for air gaps and safe keeping."""

import click

COMMANDS: list[click.Command] = []
