"""The list of projects follows the same decisions as their pages."""

from tests.support.dists import wheel


async def listed(gate, index="main"):
    return [each["name"] for each in (await gate.simple("", index)).json()["projects"]]


async def test_a_refused_private_name_is_not_listed_for_its_public_namesake(serve, upstream):
    upstream.add(wheel("acme"), wheel("lib"))
    gate = await serve(more='[index.local.policy]\ndeny = ["acme", "lib"]')
    await gate.publish(wheel("acme"))
    assert [(await gate.simple(name)).status for name in ("acme", "lib")] == [403, 200]
    assert await listed(gate) == ["lib"]


async def test_a_waived_name_is_listed_in_that_index_while_the_waiver_lasts(serve, upstream):
    upstream.add(wheel("lib"))
    gate = await serve(more='[index.pypi.policy]\ndeny = ["lib"]')
    assert await listed(gate) == []
    waiver = {"index": "main", "rule": "lib"}
    await gate.request("POST", "/-/api/waive", json=waiver | {"for": "1d", "reason": "Needed"})
    assert [await listed(gate), await listed(gate, "pypi")] == [["lib"], []]
    await gate.request("POST", "/-/api/unwaive", json=waiver)
    assert await listed(gate) == []
