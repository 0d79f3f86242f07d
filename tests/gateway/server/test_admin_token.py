"""The first admin token, from `admin_token_file`."""

import asyncio
import os

import pytest

from tests.support.programs import eventually
from wheelgate.core.errors import ConfigError
from wheelgate.gateway.server.admin_token import adopt_admin_token, read_admin_token


@pytest.mark.parametrize(
    "secret", ["", "hunter2", "ab" * 32, "Passw0rd-" * 5, f"{'0123456789abcdef' * 2}.a.b", "x y"]
)
async def test_a_weak_secret_stops_the_start_and_is_not_repeated(secret, serve, tmp_path):
    (file := tmp_path / "token").write_text(secret)
    with pytest.raises(ConfigError, match="openssl rand") as raised:
        await serve(top=f'admin_token_file = "{file}"')
    assert not secret or secret not in str(raised.value)


def test_a_file_from_windows_gives_the_same_secret(tmp_path):
    secret = os.urandom(32).hex()
    (file := tmp_path / "token").write_bytes(f"\ufeff{secret}\r\n\r\n".encode())
    assert read_admin_token(file) == secret


async def test_each_secret_is_taken_once(nodes, tmp_path):
    gates, file = await nodes(), tmp_path / "token"
    secrets = [os.urandom(32).hex() for _ in range(3)]

    async def valid_after(secret):
        file.write_text(secret)
        stores = [gate.running.app.store.db for gate in gates]
        await asyncio.gather(*(adopt_admin_token(db, file) for db in stores * 2))
        await stores[1].catch_up()
        return [each for each in secrets if await gates[1].is_ok("/-/api/tokens", token=each)]

    first, second, third = secrets
    assert await valid_after(first) == [first]
    assert await valid_after(second) == [second]
    assert await valid_after(first) == [second]
    await gates[0].request("DELETE", "/-/api/tokens/first-admin")
    assert await valid_after(second) == []
    assert await valid_after(third) == [third]
    with pytest.raises(ConfigError, match="another token"):
        await valid_after(gates[0].admin)


@pytest.mark.services
async def test_nodes_that_start_together_make_one_token_and_show_it_nowhere(
    serve, postgres, tmp_path
):
    (file := tmp_path / "token").write_text(secret := os.urandom(32).hex())
    top = f'database = "{postgres.new_database()}"\nblobs = "{tmp_path / "blobs"}"\n'
    top += f'admin_token_file = "{file}"\nlog_level = "debug"\naccess_log = true'
    gates = await asyncio.gather(*(serve(top=top, process=True) for _ in range(3)))
    for gate in gates:
        assert (await gate.get("/-/api/tokens", token=secret)).text.count("first-admin") == 1
        assert secret not in gate.log and not (gate.data / "admin-token").exists()
    await gates[0].request("DELETE", "/-/api/tokens/first-admin")
    await gates[0].restart()
    assert (await gates[0].get("/-/api/tokens", token=secret)).status == 401
    assert "revoked or replaced" in gates[0].log
    file.write_text(secret := os.urandom(32).hex())

    async def is_taken():
        await asyncio.sleep(0.5)  # Within the limit on failed attempts.
        return await gates[1].is_ok("/-/api/tokens", token=secret)

    await eventually(is_taken)
