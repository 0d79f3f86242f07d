import asyncio
from contextlib import aclosing, closing

import pytest

from tests.support.programs import free_port
from wheelgate.config.loading import load
from wheelgate.core.errors import ConfigError
from wheelgate.store.store import open_store
from wheelgate.store.tables import state

pytestmark = pytest.mark.services


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("u:a b@h/d", {"user": "u", "password": "a b", "host": "h", "dbname": "d"}),
        ("u:a%20b%40@h:6/d", {"password": "a b@", "host": "h", "port": "6"}),
        ("u:a@b@h/d", {"password": "a@b", "host": "h"}),
        ("u:a/b?'#+@h/d", {"password": "a/b?'#+", "host": "h"}),
        ("a:1,b,[::1]:3/d", {"host": "a,b,::1", "port": "1,,3"}),
        ("a,b/d", {"host": "a,b", "target_session_attrs": "read-write"}),
        ("u@/d?host=a:1&host=b:2", {"host": "a,b", "port": "1,2"}),
        ("/d?host=/run/pg&port=7", {"host": "/run/pg", "port": "7"}),
        ("%2Frun%2Fpg/d?connect_timeout=9", {"host": "/run/pg", "connect_timeout": "9"}),
    ],
)
def test_urls(rest, expected):
    from psycopg.conninfo import conninfo_to_dict

    from wheelgate.store.db.postgres import connection_string

    assert conninfo_to_dict(connection_string(f"postgresql://{rest}")).items() >= expected.items()


def opened(folder, url):
    (folder / "w.toml").write_text(f'database = "{url}"')
    return closing(open_store(load(folder / "w.toml")))


def create(postgres, encoding):
    import psycopg

    name, address = encoding.lower(), f"127.0.0.1:{postgres.port}"
    with psycopg.connect(f"postgresql://postgres@{address}", autocommit=True) as connection:
        connection.execute(
            f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
        )
    return f"{address}/{name}"


@pytest.mark.parametrize("rest", ["u:s3cret@127.0.0.1:port/d", "u:s3cret@127.0.0.1/d?typo=1"])
def test_a_bad_url_is_not_repeated(tmp_path, rest):
    with pytest.raises(ConfigError, match="not a URL") as caught:
        opened(tmp_path, f"postgresql://{rest}")
    assert "s3cret" not in str(caught.value)


async def test_a_space_several_hosts_and_sql_ascii(postgres, tmp_path):
    url = f"postgresql://postgres:two words@127.0.0.1:{free_port()},{create(postgres, 'SQL_ASCII')}"
    with opened(tmp_path, url) as store:
        await store.db.write(state.put, "k", "\u4e16\u00e4")
        assert await store.db.read(state.get, "k", str) == "\u4e16\u00e4"
        async with aclosing(store.db._engine.notifications()) as heard:
            await asyncio.wait_for(anext(heard), 30)


def test_an_encoding_that_lacks_characters_is_refused(postgres, tmp_path):
    with pytest.raises(ConfigError, match="LATIN1"):
        opened(tmp_path, f"postgresql://postgres@{create(postgres, 'LATIN1')}")
