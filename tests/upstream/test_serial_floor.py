import pytest

from tests.support.dists import wheel


@pytest.mark.field_case(1)
async def test_a_page_with_no_serial_never_replaces_one_that_had_a_serial(serve, upstream):
    gate, new = await serve(pypi='ttl = "0s"'), wheel("lib", "2.0")
    upstream.add(wheel("lib"), new, serial=10)
    await gate.simple("lib")
    upstream.remove(new)
    upstream.serials["lib"] = None
    assert "stale" in (await gate.act("refresh", "lib", "pypi")).reason
    assert await gate.versions("lib") == ["1.0", "2.0"]
