"""Reading and expiring download records."""

import time
from datetime import UTC, datetime

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.auth.principals import Principal
from wheelgate.core.errors import Conflict, Invalid
from wheelgate.core.grants import Action
from wheelgate.core.names import normalise, parse_version, same_version
from wheelgate.core.times import iso
from wheelgate.core.units import Duration
from wheelgate.store.db.database import Database
from wheelgate.store.tables import download_records, exposures


class Downloader(Struct, gc=False):
    """One client's downloads of one release."""

    name: str
    via: str | None
    address: str
    version: str
    layer: str
    first: str
    last: str
    downloads: int


class Downloaders(Struct):
    """Who downloaded a project, the latest first."""

    project: str
    since: str
    who: list[Downloader]


class DownloadHistory:
    """The download records of the last `kept_for` seconds. Reading them needs `admin:*:*`."""

    def __init__(self, db: Database, kept_for: float) -> None:
        self._db = db
        self._kept_for = kept_for

    @property
    def oldest(self) -> float:
        return max(0, time.time() - self._kept_for)

    def start(self, principal: Principal, since: str | None) -> float:
        """Where a reader's period starts. Raises unless there are records that they may read."""
        principal.require(Action.ADMIN, None)
        if not self._kept_for:
            raise Conflict('No downloads are recorded, as download_history is "0s"')
        return max(self.oldest, _moment(since.strip())) if since else self.oldest

    async def who(
        self, principal: Principal, project: str, version: str | None, since: str | None
    ) -> Downloaders:
        start, name = self.start(principal, since), normalise(project.strip())

        def read(connection: Connection) -> list[Downloader]:
            wanted = None
            if version:
                known = download_records.versions(connection, name)
                wanted = [each for each in known if same_version(each, version)]
                if not (wanted or parse_version(version)):
                    raise Invalid(f"{version!r} is not one version, such as 1.2.0")
            rows = download_records.of_releases(connection, name, wanted, start)
            return [
                Downloader(who, via or None, address, release, layer, iso(first), iso(last), int(n))
                for release, layer, who, via, address, first, last, n in rows
            ]

        return Downloaders(name, iso(start), await self._db.read(read))

    async def expire(self) -> None:
        while await self._db.write(download_records.forget_some, self.oldest):
            pass
        await self._db.write(exposures.forget_unused)


def _moment(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
        at = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        try:
            at = time.time() - Duration.parse(text)
        except ValueError:
            raise Invalid(f"since: {text!r} is not a duration such as 30d, or a date") from None
    if at > time.time():
        raise Invalid(f"since: {text} is in the future")
    return at
