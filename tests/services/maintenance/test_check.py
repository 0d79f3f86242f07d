from tests.airgap.commands import blob_of, damage, report, wheelgate
from tests.support.dists import wheel
from tests.support.programs import eventually
from wheelgate.store.db import schema
from wheelgate.store.tables import state


async def test_what_can_be_fetched_again_is_repaired(gate, upstream):
    bad, lost, own, stray = wheel("bad"), wheel("lost"), wheel("own"), wheel("stray")
    upstream.add(bad, lost)
    (gate.folder / "r.txt").write_text("bad\nlost")
    await wheelgate(gate, "prefetch", "r.txt")
    await gate.publish(own)
    assert (await report(gate, "check"))["faults"] == []

    store = gate.running.app.store
    damage(blob_of(gate, bad))
    damage(blob_of(gate, own))
    blob_of(gate, lost).unlink()
    store.blobs.put({stray.sha256: stray.save(gate.folder)})
    found = await report(gate, "check", code=1)
    assert found["unused"] == 1
    assert found["faults"] == [
        f"{bad.filename} in pypi is damaged",
        f"{lost.filename} in pypi is missing",
        f"{own.filename} in local is damaged",
    ]

    (fault,) = (await report(gate, "check", "--repair", code=1))["faults"]
    assert "upload or import the same file" in fault
    await gate.publish(own)
    assert (await report(gate, "check"))["unused"] == 0
    assert [blob_of(gate, dist).read_bytes() for dist in (bad, lost)] == [bad.data, lost.data]


async def test_damage_in_the_database_is_repaired(gate, upstream):
    public, own = wheel("public"), wheel("own")
    upstream.add(public)
    await gate.files("public")
    await gate.publish(own)

    def spoil(connection):
        connection.execute(schema.page_bodies.update().values(body=b"noise"))
        connection.execute(schema.hosted_metadata.update().values(body=b"noise"))
        state.put(connection, "cache-bytes", 10**9)

    await gate.running.app.store.db.write(spoil)
    assert len((await report(gate, "check", code=1))["faults"]) == 3
    assert len((await report(gate, "check", "--repair"))["repaired"]) == 3
    await wheelgate(gate, "check")
    assert (await gate.get(own.path("main") + ".metadata")).body == own.metadata
    assert list(await gate.files("public")) == [public.filename]


async def test_a_follower_is_repaired_from_its_origin(serve):
    dist, origin = wheel("copied"), await serve(local="anonymous_read = true")
    await origin.publish(dist)
    gate = await serve(f'[index.copy]\nfollow = "{origin.base}/local/"')
    await eventually(lambda: gate.is_ok("/copy/simple/copied/"))
    damage(blob_of(gate, dist))
    await wheelgate(gate, "check", "--repair")
    assert blob_of(gate, dist).read_bytes() == dist.data
