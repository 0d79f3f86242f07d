"""A node that cannot hear of revocations and blocks stops believing every kind of credential."""

import asyncio

import pytest

from tests.support.dists import wheel
from tests.support.programs import eventually
from wheelgate.auth.authenticator import TRUSTED_FOR
from wheelgate.core.errors import StorageError
from wheelgate.store.db.changes import RULES, invalidate

ACME, LIB = wheel("acme"), wheel("lib")


@pytest.fixture(autouse=True)
def no_polling(monkeypatch):
    monkeypatch.setattr("wheelgate.gateway.server.instance.start_jobs", lambda *_: [])


@pytest.mark.parametrize("is_silent", [False, True])
async def test_no_credential_outlasts_the_database(serve, issuer, upstream, monkeypatch, is_silent):
    monkeypatch.setattr("wheelgate.store.db.database.CONFIRM_TIMEOUT", 0.05)
    gate = await serve(**issuer.settings())
    upstream.add(LIB)
    await gate.publish(ACME)
    db, tokens, is_back = gate.running.app.store.db, (gate.admin, issuer.sign()), asyncio.Event()

    async def statuses(project, index):
        return [(await gate.simple(project, index, token=each)).status for each in tokens * 2]

    async def cut_off():
        if not is_silent:
            raise StorageError("The database is unavailable")
        await is_back.wait()

    assert await statuses("acme", "local") == await statuses("lib", "pypi") == [200] * 4
    with monkeypatch.context() as patch:
        patch.setattr(db, "catch_up", cut_off)
        db.confirmed_at -= TRUSTED_FOR
        assert await statuses("acme", "local") == [503] * 4
        assert await statuses("lib", "pypi") == [200] * 4
    is_back.set()
    await eventually(lambda: gate.is_ok("/local/simple/acme/", token=tokens[1]))


async def test_a_request_that_began_behind_is_refused_if_it_missed_a_change(gate):
    db = gate.running.app.store.db
    db.confirmed_at -= TRUSTED_FOR
    await db.require_current(TRUSTED_FOR)
    db.confirmed_at -= TRUSTED_FOR
    await asyncio.to_thread(db._commit, lambda connection: invalidate(connection, RULES), True, {})
    with pytest.raises(StorageError):
        await db.require_current(TRUSTED_FOR)
    await db.require_current(TRUSTED_FOR)
