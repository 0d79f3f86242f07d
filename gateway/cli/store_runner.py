"""Running a command's work on the store."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import closing
from typing import Any, TypeVar, cast

import click

from wheelgate.config.loading import Source
from wheelgate.config.settings import Settings
from wheelgate.core.errors import ConfigError
from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.caller import remote_caller
from wheelgate.gateway.cli.settings import settings_source
from wheelgate.gateway.server.runtime import freeze_heap
from wheelgate.services.settings.in_force import settings_in_force
from wheelgate.services.store_guards import is_new_store
from wheelgate.store.store import Store, open_store

T = TypeVar("T")


def run_with_settings(source: Source, work: Callable[[Settings], Coroutine[Any, Any, T]]) -> T:
    """Run the work, unless there is no store and this command may not create one."""
    settings = source.load()
    if is_new_store(settings):
        use = cast(Command, click.get_current_context().command).store
        if use is StoreUse.REQUIRES or not (use is StoreUse.CREATES or source.names_a_store):
            raise ConfigError(
                f"There is no store in {settings.data_dir}; name the server's with --config or "
                "--data-dir, or run wheelgate serve to begin one"
            )
        click.echo(f"Making a new store in {settings.data_dir}", err=True)
    freeze_heap()
    return asyncio.run(work(settings))


def with_store(work: Callable[[Settings, Store], Awaitable[T]]) -> T:
    """Run work that calls no upstream, and so needs none of their secrets."""
    if remote := remote_caller.get():
        return remote.run(lambda app: work(app.settings, app.store))

    async def run(settings: Settings) -> T:
        with closing(open_store(settings)) as store:
            return await work(await settings_in_force(settings, store.db), store)

    return run_with_settings(settings_source(), run)
