"""Recording, listing and dismissing exposures."""

import time
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.auth.principals import Principal
from wheelgate.core.actors import Actor
from wheelgate.core.errors import NotFound
from wheelgate.core.grants import Action
from wheelgate.core.names import printable
from wheelgate.core.times import iso
from wheelgate.store.db.database import Database
from wheelgate.store.tables import download_records, events, exposures
from wheelgate.store.tables.download_records import DownloadedFile
from wheelgate.store.tables.exposures import Exposure

MAX_NAMED = 100
"""How many clients an event names."""


class Cause(NamedTuple):
    """An advisory, a quarantine or a block."""

    keys: tuple[str, ...]
    """An exposure that was recorded under any of these has this cause."""
    text: str


Hit = tuple[Cause, DownloadedFile]


class ExposureView(Struct):
    """A downloaded release that something has hit."""

    id: int
    project: str
    version: str
    layer: str
    cause: str
    who_count: int
    at: str


class Exposures:
    """The service of exposures. Listing and dismissing need `admin:*:*`."""

    def __init__(self, db: Database) -> None:
        self._db = db

    async def undismissed(self, principal: Principal) -> list[ExposureView]:
        principal.require(Action.ADMIN, None)
        return list(map(_view, await self._db.read(exposures.undismissed)))

    async def dismiss(self, principal: Principal, exposure_id: int | None) -> list[ExposureView]:
        """With no id, all of them."""
        principal.require(Action.ADMIN, None)

        def write(connection: Connection) -> list[Exposure]:
            is_possible = exposure_id is None or 0 < exposure_id < 2**31
            found = exposures.undismissed(connection, exposure_id) if is_possible else []
            if exposure_id is not None and not found:
                raise NotFound(f"There is no exposure {exposure_id} to dismiss")
            for each in found:
                exposures.dismiss(connection, each.id)
                _announce(connection, each, principal.actor, None)
            return found

        return list(map(_view, await self._db.write(write)))

    async def record(self, hits: list[Hit], since: float) -> None:
        """Those of one project's hits that are new. The write decides, so nodes cannot race."""
        if not hits:
            return
        project = hits[0][1].project
        grouped: dict[tuple[str, str, Cause], list[DownloadedFile]] = {}
        for cause, file in hits:
            grouped.setdefault((file.version, file.layer, cause), []).append(file)

        def new(connection: Connection) -> list[tuple[str, str, Cause]]:
            recorded, found = exposures.recorded(connection, project), []
            for version, layer, cause in grouped:
                keys = {(version, layer, key) for key in cause.keys}
                if recorded.isdisjoint(keys):
                    found.append((version, layer, cause))
                recorded |= keys
            return found

        def write(connection: Connection) -> None:
            for version, layer, cause in new(connection):
                files = grouped[version, layer, cause]
                who, count = download_records.clients(connection, files, since, MAX_NAMED)
                if count:
                    about = project, version, layer, cause.keys[0], printable(cause.text)
                    exposure = Exposure(exposures.next_id(connection), *about, count, time.time())
                    exposures.add(connection, exposure)
                    _announce(connection, exposure, Actor("wheelgate"), who)

        if await self._db.read(new):
            await self._db.write(write)


def _announce(
    connection: Connection,
    exposure: Exposure,
    actor: Actor,
    who: list[dict[str, str | None]] | None,
) -> None:
    events.record(
        connection,
        "exposure" if who else "exposure_dismiss",
        actor,
        index=exposure.layer,
        project=exposure.project,
        version=exposure.version,
        exposure=exposure.id,
        cause=exposure.cause,
        who=who or [],
        who_count=exposure.who_count,
    )


def _view(exposure: Exposure) -> ExposureView:
    return ExposureView(*exposure[:4], exposure.cause, exposure.who_count, iso(exposure.at))
