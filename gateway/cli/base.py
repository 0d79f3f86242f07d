"""What every command shares: --config and --data-dir, and a way to run on the product."""

from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from config.settings import Settings
    from gateway.wiring import Gateway
    from store.store import Store

T = TypeVar("T")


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


def settings_source(**flags: object) -> tuple[Path | None, dict[str, object]]:
    noted = click.get_current_context().meta
    return noted.get("wheelgate.config"), {"data_dir": noted.get("wheelgate.data_dir"), **flags}


def load_settings(**flags: object) -> "Settings":
    from config.loading import load

    return load(*settings_source(**flags))


def _run(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    from gateway.tuning import settle

    settle()
    return asyncio.run(work)


def with_store(work: Callable[["Settings", "Store"], Awaitable[T]]) -> T:
    """For a command that calls no upstream, and so needs none of their secrets."""
    from contextlib import closing

    from store.store import open_store

    async def run(settings: "Settings") -> T:
        with closing(open_store(settings)) as store:
            return await work(settings, store)

    return _run(run(load_settings()))


def with_gateway(work: Callable[["Gateway"], Awaitable[T]], **flags: object) -> T:

    from gateway.tuning import import_aiohttp

    import_aiohttp()
    from gateway.wiring import open_gateway

    async def run(settings: "Settings") -> T:
        async with open_gateway(settings) as gateway:
            return await work(gateway)

    return _run(run(load_settings(**flags)))


def duration(text: str) -> float:
    from config.units import Duration

    return Duration.parse(text)
