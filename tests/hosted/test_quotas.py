"""A hosted index's quota."""

import asyncio

from tests.support.dists import wheel


async def test_concurrent_uploads_fill_a_quota_exactly(nodes):
    wheels = [wheel(f"lib{number}") for number in range(8)]
    quota = sum(sorted(len(each.data) for each in wheels)[-3:])
    gates = await nodes(local=f"quota = {quota}", more="[index.staging]\nhosted = true")
    replies = await asyncio.gather(*(gates[n % 2].upload(each) for n, each in enumerate(wheels)))
    assert sorted(reply.status for reply in replies) == [200] * 3 + [413] * 5
    by_status = {reply.status: each for reply, each in zip(replies, wheels, strict=True)}
    gate, stored, refused = gates[0], by_status[200], by_status[413]
    assert "past its quota" in (await gate.upload(refused, "main")).reason
    assert (await gate.upload(stored)).status == 200
    await gate.publish(refused, index="staging")
    promote = "promote", refused.name, "staging"
    await gate.act("delete", stored.name)
    assert (await gate.act(*promote, to="local", version="1.0")).status == 413
    await gate.act("delete", stored.name, permanent=True)
    assert (await gate.act(*promote, to="local", version="1.0")).status == 200


async def test_an_import_stops_at_the_quota(serve):
    gate = await serve(local='quota = "10B"')
    (gate.folder / "dist").mkdir()
    (gate.folder / "dist" / wheel("acme").filename).write_bytes(wheel("acme").data)
    ran = await gate.command("import", "local", "dist", check=False)
    assert (ran.code, "past its quota" in ran.out + ran.err) == (1, True)
    assert (await gate.simple("acme", "local")).status == 404
