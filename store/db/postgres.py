"""The PostgreSQL engine, for several nodes."""

import re
import socket
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from urllib.parse import parse_qsl, unquote, urlsplit

import psycopg
from psycopg.conninfo import make_conninfo
from sqlalchemy import Connection, create_engine, func, select, text
from sqlalchemy.exc import OperationalError

from wheelgate.core.errors import ConfigError, Locked, StorageError
from wheelgate.store.db.engines import BUSY_SECONDS, READERS
from wheelgate.store.db.locks import this_process

CHANNEL = "wheelgate"
_LOCKS = 0x7767
_TAKE_WRITE_LOCK = text(
    # A node that freezes with the lock is cut off, so that it cannot hold up the rest for good.
    "SELECT set_config('idle_in_transaction_session_timeout', '120s', true), "
    "set_config('application_name', :name, true), set_config('lock_timeout', :timeout, true), "
    f"pg_advisory_xact_lock({_LOCKS}, 0), set_config('lock_timeout', '{BUSY_SECONDS}s', true)"
)
_HOLDER = text(
    "SELECT pid, application_name FROM pg_locks LEFT JOIN pg_stat_activity USING (pid) "
    "WHERE locktype = 'advisory' AND granted AND classid = :locks AND objid = 0 "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
).bindparams(locks=_LOCKS)
_NOTIFY = text(f"NOTIFY {CHANNEL}")
_CONNECTION_DEFAULTS = {
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
    "application_name": "wheelgate",
}


# libpq's own parser refuses a space or a slash in a password, and repeats it in its error.
_URL = re.compile(
    r"\w+://(?:(?P<user>[^:/?]*)(?::(?P<password>[^@]*(?:@[^@/?]*)*))?@)?"
    r"(?P<hosts>[^/?@]*)(?:/(?P<dbname>[^?@]*))?(?:\?(?P<query>.*))?"
)


def connection_string(url: str) -> str:
    """libpq's form of a URL. Raises ValueError, which repeats nothing of the URL."""
    if not (parts := _URL.fullmatch(url)):
        raise ValueError
    query = parse_qsl(parts["query"] or "")
    given = {key: unquote(parts[key]) for key in ("user", "password", "dbname") if parts[key]}
    listed = ",".join(value for key, value in query if key == "host") or parts["hosts"]
    hosts = [_host_and_port(each) for each in listed.split(",")]
    ports = ",".join(port for _, port in hosts)
    given["host"] = ",".join(host for host, _ in hosts)
    given["port"] = ports if ports.strip(",") else _host_and_port(parts["hosts"])[1]
    if len(hosts) > 1:
        given["target_session_attrs"] = "read-write"  # A standby would refuse every write.
    given |= {key: value for key, value in query if key != "host"}
    # With the database's own encoding, SQL_ASCII would give bytes for text.
    options = _CONNECTION_DEFAULTS | given | {"client_encoding": "UTF8"}
    try:
        return make_conninfo("", **{key: value for key, value in options.items() if value})
    except (psycopg.Error, TypeError):
        raise ValueError from None


def _host_and_port(address: str) -> tuple[str, str]:
    if address.startswith("[") or address.count(":") == 1:
        port = urlsplit(f"//{address.rpartition('/')[2]}").port
        host = address.rpartition(":")[0] if port else address.rstrip(":")
        return unquote(host.strip("[]")), str(port or "")
    return unquote(address), ""


class Postgres:
    """The engine for several nodes. An advisory lock admits one writer at a time."""

    def __init__(self, url: str) -> None:
        self._conninfo = connection_string(url)
        self._name = f"{this_process()} on {socket.gethostname()}"
        self._engine = create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            pool_size=READERS + 1,
            pool_pre_ping=True,
            pool_use_lifo=True,
            isolation_level="READ COMMITTED",
        )
        self._snapshots = self._engine.execution_options(isolation_level="REPEATABLE READ")

    def _connect(self) -> psycopg.Connection:
        connection = psycopg.connect(self._conninfo)
        connection.execute(f"SET lock_timeout = '{BUSY_SECONDS}s'")
        encoding = connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            is_new = connection.execute("SELECT to_regclass('alembic_version') IS NULL").fetchone()
            if is_new == (True,):
                connection.close()
                raise ConfigError(
                    f"The database's encoding is {encoding}, which cannot hold every package's "
                    "text: create it with ENCODING 'UTF8'"
                )
        connection.commit()
        return connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        with self._snapshots.begin() as connection:
            yield connection

    @contextmanager
    def write_transaction(self, durable: bool, timeout: float) -> Iterator[Connection]:
        """Always durable: other nodes outlive a crash, and must not see change ids come again."""
        # Sequences would not do: a later id can commit first, and a reader then skips the earlier.
        with self._engine.begin() as connection:
            try:
                milliseconds = str(int(timeout * 1000) + 1)  # 0 would be no limit.
                connection.execute(_TAKE_WRITE_LOCK, {"name": self._name, "timeout": milliseconds})
            except OperationalError as error:
                if isinstance(error.orig, psycopg.errors.LockNotAvailable):
                    raise Locked(self._holder()) from None
                raise
            yield connection
            if connection.info.get("invalidated"):
                connection.execute(_NOTIFY)

    def _holder(self) -> str:
        with self.snapshot() as connection:
            for pid, name in connection.execute(_HOLDER):
                return f"{name or 'another program'} [PostgreSQL backend {pid}]"
        return "another process"

    @contextmanager
    def exclusive(self, name: str) -> Iterator[bool]:
        with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            try:
                lock = func.pg_try_advisory_lock(_LOCKS + 1, zlib.crc32(name.encode()) >> 1)
                yield bool(connection.scalar(select(lock)))
            finally:
                connection.invalidate()  # The lock goes with the session.

    async def notifications(self) -> AsyncIterator[None]:
        try:
            async with await psycopg.AsyncConnection.connect(
                self._conninfo, autocommit=True
            ) as connection:
                await connection.execute("LISTEN wheelgate")
                yield  # For whatever happened while nobody listened.
                async for _ in connection.notifies():
                    yield
        except psycopg.Error as error:
            raise StorageError("The database's notifications stopped") from error

    def release_idle(self) -> None:
        """Its connections are slow to make, and their memory is mostly the server's."""

    def close(self) -> None:
        self._engine.dispose()
