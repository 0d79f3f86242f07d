"""Deleting old pre-release builds from a hosted index."""

import time
from itertools import groupby

from packaging.version import Version
from sqlalchemy import Connection

from wheelgate.config.indexes import HostedSettings
from wheelgate.core.actors import Actor
from wheelgate.core.names import parse_version
from wheelgate.core.times import epoch
from wheelgate.hosted.lifecycle import change_hosted
from wheelgate.store.tables import hosted
from wheelgate.store.tables.hosted import HostedFile


def expired_prereleases(
    connection: Connection, index: str, settings: HostedSettings
) -> list[HostedFile]:
    """Files of pre-releases that are neither among a project's newest nor still young."""
    if settings.keep_prereleases is None and not settings.keep_prereleases_for:
        return []
    cutoff, found = time.time() - settings.keep_prereleases_for, []
    for _, rows in groupby(hosted.listed(connection, index), lambda row: row.project):
        builds: dict[Version, list[HostedFile]] = {}
        for row in rows:
            if (version := parse_version(row.version)) and version.is_prerelease:
                builds.setdefault(version, []).append(row)
        for version in sorted(builds, reverse=True)[settings.keep_prereleases or 0 :]:
            if all(row.upload_time and epoch(row.upload_time) < cutoff for row in builds[version]):
                found += builds[version]
    return found


def prune(
    connection: Connection, actor: Actor, index: str, settings: HostedSettings
) -> list[HostedFile]:
    """Delete old pre-releases. They can be restored, like any deleted file."""
    expired = expired_prereleases(connection, index, settings)
    return change_hosted(connection, actor, expired, "delete", "An old pre-release")
