"""The base classes of every command. `--help` loads this, so it imports only click."""

from enum import Enum, auto
from pathlib import Path
from typing import Any

import click


class StoreUse(Enum):
    """What a command does when there is no store yet."""

    CREATES = auto()
    CREATES_IF_NAMED = auto()
    """Only where the settings or --data-dir name one."""
    REQUIRES = auto()
    """It fails, because it would report success for an empty store."""


def _save_option(context: click.Context, option: click.Parameter, value: object) -> None:
    if value is not None:
        context.meta[f"wheelgate.{option.name}"] = value


class Command(click.Command):
    """A command that takes --config and --data-dir, so they work before or after its name."""

    def __init__(
        self, *args: Any, store: StoreUse = StoreUse.CREATES_IF_NAMED, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.store = store
        for flag, metavar, text in (
            ("--config", "FILE", "The settings. [default: wheelgate.toml]"),
            ("--data-dir", "DIR", "Where the data is kept."),
        ):
            kind = click.Path(path_type=Path)
            self.params.append(
                click.Option(
                    [flag],
                    type=kind,
                    metavar=metavar,
                    help=text,
                    expose_value=False,
                    callback=_save_option,
                )
            )

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.epilog:  # Not wrapped, so that an example can be copied.
            formatter.write(f"\n{self.epilog}\n")


class Group(Command, click.Group):
    """A command with subcommands, which take the shared options too."""

    command_class = Command
    group_class = type
