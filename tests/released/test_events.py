"""The released journal and audit trail become events."""

from tests.released.make import HERE
from tests.released.opening import old_gateway, query, running


async def test_every_old_row_is_carried_over(tmp_path, database):
    gate = old_gateway(HERE / "0001", tmp_path, database)
    columns = "at, actor, action, index_name, project"
    old = query(
        gate, database, f"SELECT {columns} FROM audit UNION ALL SELECT {columns} FROM journal"
    )
    async with running(gate):
        new = (await gate.get("/-/api/events")).json()["events"][: len(old)]
    kept = [(each["actor"], each["action"], each["index"], each["project"]) for each in new]
    assert sorted(kept, key=str) == sorted((row[1:] for row in old), key=str)
    assert [each["at"] for each in new] == sorted(each["at"] for each in new)
    assert {"upload", "yank", "token_create"} <= {each["kind"] for each in new}
    assert ("uploader" if database else "making-1") in {each["subject"] for each in new}
