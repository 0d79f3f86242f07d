"""A command group that imports a command's module only when that command is used."""

from importlib import import_module

import click

from wheelgate.gateway.cli.base import Group


class _Placeholder(click.Command):
    """A command's name and summary, which is all that help and completion list."""

    def __init__(self, name: str, location: str, summary: str) -> None:
        super().__init__(name, help=summary)
        self._location = location

    def load(self) -> click.Command:
        module, _, attribute = self._location.partition(":")
        command: click.Command = getattr(import_module(f"{__package__}.{module}"), attribute)
        return command


class LazyGroup(Group):
    """A group whose commands are listed without being imported."""

    def add_lazy_commands(self, commands: dict[str, tuple[str, str]]) -> None:
        """For each name: `module:attribute` in this package, and its help's first sentence."""
        for name, (location, summary) in commands.items():
            self.add_command(_Placeholder(name, location, summary))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        return name, command.load() if isinstance(command, _Placeholder) else command, rest
