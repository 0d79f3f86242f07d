"""The settings that the running command's --config and --data-dir select."""

import click

from wheelgate.config.loading import Source
from wheelgate.config.settings import Settings
from wheelgate.gateway.cli.caller import remote_caller


def settings_source(**flags: object) -> Source:
    if remote_caller.get():
        raise RuntimeError("A remote command must not read the server's settings files")
    options = click.get_current_context().meta
    data_dir = options.get("wheelgate.data_dir")
    return Source(options.get("wheelgate.config"), {"data_dir": data_dir, **flags})


def load_settings() -> Settings:
    return settings_source().load()
