import pytest

from tests.support.dists import wheel


@pytest.mark.parametrize("trouble", ["down", "behind", "lacks it"])
async def test_the_next_mirror_stands_in_until_the_first_recovers(
    serve, upstream, new_upstream, monkeypatch, trouble
):
    monkeypatch.setattr("wheelgate.upstream.pages.client.DOWN_FOR", 0)
    second = await new_upstream()
    gate = await serve(f'[index.main]\nupstream = ["{upstream.url}", "{second.url}"]\nttl = "0s"')
    upstream.add(wheel("lib"), serial=10)
    assert (await gate.versions("lib"), second.requests) == (["1.0"], [])

    second.add(wheel("lib"), wheel("lib", "2.0"), serial=11)
    upstream.always = {"down": 503, "lacks it": 404}.get(trouble)
    upstream.serials["lib"] = 9
    assert await gate.versions("lib") == ["1.0", "2.0"]

    upstream.always = None
    upstream.add(wheel("lib", "2.0"), wheel("lib", "3.0"), serial=12)
    second.requests.clear()
    assert (await gate.versions("lib"), second.requests) == (["1.0", "2.0", "3.0"], [])
