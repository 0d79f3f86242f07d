"""Running a command's work on the whole application: the store, indexes and upstreams."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from wheelgate.config.settings import Settings
from wheelgate.gateway.app import App, open_app
from wheelgate.gateway.cli.caller import remote_caller
from wheelgate.gateway.cli.settings import settings_source
from wheelgate.gateway.cli.store_runner import run_with_settings
from wheelgate.services.store_guards import require_own_indexes

T = TypeVar("T")


def with_app(
    work: Callable[[App], Awaitable[T]], offline: bool | None = None, own_settings: bool = False
) -> T:
    """Run the work. `offline` overrides the setting.

    `own_settings` is for the commands that show and replace the applied settings.
    """
    if remote := remote_caller.get():
        return remote.run(work, bool(offline))
    source = settings_source(offline=offline)

    async def run(settings: Settings) -> T:
        async with open_app(settings, own_settings) as app:
            if not own_settings:
                await require_own_indexes(app.store.db, source)
            return await work(app)

    return run_with_settings(source, run)
