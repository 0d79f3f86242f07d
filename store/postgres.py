"""PostgreSQL, for several nodes."""

import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import psycopg
from sqlalchemy import Connection, create_engine, func, make_url, select, text

from protocol.errors import StorageError
from store.engines import READERS

CHANNEL = "wheelgate"
_LOCKS = 0x7767
_TAKE_TURN = text(
    # A node that freezes in its turn is cut off, so that it cannot hold up the rest for good.
    "SELECT set_config('idle_in_transaction_session_timeout', '120s', true), "
    f"pg_advisory_xact_lock({_LOCKS}, 0)"
)
_NOTIFY = text(f"NOTIFY {CHANNEL}")
_NOTICE_SILENCE = {
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
    "application_name": "wheelgate",
}


class Postgres:
    def __init__(self, url: str) -> None:
        given = make_url(url)
        self._url = given.set(drivername="postgresql", query={**_NOTICE_SILENCE, **given.query})
        self._engine = create_engine(
            self._url.set(drivername="postgresql+psycopg"),
            pool_size=READERS + 1,
            pool_pre_ping=True,
            pool_use_lifo=True,
            isolation_level="READ COMMITTED",
        )
        self._snapshots = self._engine.execution_options(isolation_level="REPEATABLE READ")

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        with self._snapshots.begin() as connection:
            yield connection

    @contextmanager
    def turn_to_write(self, durable: bool) -> Iterator[Connection]:
        """Always durable: other nodes outlive a crash, and must not see change ids come again."""
        # Sequences would not do: a later id can commit first, and a reader then skips the earlier.
        with self._engine.begin() as connection:
            connection.execute(_TAKE_TURN)
            yield connection
            if connection.info.get("announced"):
                connection.execute(_NOTIFY)

    @contextmanager
    def exclusive(self, name: str) -> Iterator[bool]:
        with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            try:
                lock = func.pg_try_advisory_lock(_LOCKS + 1, zlib.crc32(name.encode()) >> 1)
                yield bool(connection.scalar(select(lock)))
            finally:
                connection.invalidate()  # The lock goes with the session.

    async def notifications(self) -> AsyncIterator[None]:
        url = self._url.set(query={})
        options = {key: str(value) for key, value in self._url.query.items()}
        conninfo = psycopg.conninfo.make_conninfo(
            url.render_as_string(hide_password=False), **options
        )
        try:
            async with await psycopg.AsyncConnection.connect(
                conninfo, autocommit=True
            ) as connection:
                await connection.execute("LISTEN wheelgate")
                yield  # For whatever happened while nobody listened.
                async for _ in connection.notifies():
                    yield
        except psycopg.Error as error:
            raise StorageError("The database's notifications stopped") from error

    def close(self) -> None:
        self._engine.dispose()
