"""What every command shares: --config and --data-dir, and a way to run on the product."""

from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from wheelgate.config.loading import Source
    from wheelgate.config.settings import Settings
    from wheelgate.gateway.app import App
    from wheelgate.store.store import Store

T = TypeVar("T")

BEGIN_A_STORE = ("prefetch", "import", "bundle import", "backup restore")
NEED_A_STORE = ("backup create", "bundle export", "check")
"""These would report success for an empty store. The rest make one only where settings name it."""


def _note(context: click.Context, option: click.Parameter, value: object) -> None:
    if value is not None:
        context.meta[f"wheelgate.{option.name}"] = value


class Command(click.Command):
    """Takes the shared options, so that they work before or after any command's name."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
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
                    callback=_note,
                )
            )

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.epilog:  # Not wrapped, so that an example can be copied.
            formatter.write(f"\n{self.epilog}\n")


class Group(Command, click.Group):
    command_class = Command
    group_class = type


def settings_source(**flags: object) -> "Source":
    from wheelgate.config.loading import Source

    noted = click.get_current_context().meta
    data_dir = noted.get("wheelgate.data_dir")
    return Source(noted.get("wheelgate.config"), {"data_dir": data_dir, **flags})


def load_settings() -> "Settings":
    return settings_source().load()


def _settings_for_store(source: "Source") -> "Settings":
    from wheelgate.core.errors import ConfigError
    from wheelgate.services.store_guards import is_new_store

    settings = source.load()
    if is_new_store(settings):
        command = click.get_current_context().command_path.partition(" ")[2]
        if command in NEED_A_STORE or not (command in BEGIN_A_STORE or source.names_a_store):
            raise ConfigError(
                f"There is no store in {settings.data_dir}; name the server's with --config or "
                "--data-dir, or run wheelgate serve to begin one"
            )
        click.echo(f"Making a new store in {settings.data_dir}", err=True)
    return settings


def _run(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    from wheelgate.gateway.server.runtime import freeze_heap

    freeze_heap()
    return asyncio.run(work)


def with_store(work: Callable[["Settings", "Store"], Awaitable[T]]) -> T:
    """For a command that calls no upstream, and so needs none of their secrets."""
    from contextlib import closing

    from wheelgate.store.store import open_store

    async def run(settings: "Settings") -> T:
        with closing(open_store(settings)) as store:
            return await work(settings, store)

    return _run(run(_settings_for_store(settings_source())))


def with_app(work: Callable[["App"], Awaitable[T]], **flags: object) -> T:

    from wheelgate.gateway.app import open_app
    from wheelgate.services.store_guards import require_own_indexes

    source = settings_source(**flags)

    async def run(settings: "Settings") -> T:
        async with open_app(settings) as app:
            await require_own_indexes(app.store.db, source)
            return await work(app)

    return _run(run(_settings_for_store(source)))


def duration(text: str) -> float:
    from wheelgate.core.units import Duration

    return Duration.parse(text)
