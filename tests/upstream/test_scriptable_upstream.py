"""The scriptable upstream that the other tests rely on."""

import aiohttp
import pytest

from tests.support.upstream import Upstream


@pytest.mark.parametrize("with_fixture", [True, False])
async def test_it_stops_and_starts_again_on_its_port(aiohttp_server, with_fixture):
    upstream = await (Upstream(aiohttp_server) if with_fixture else Upstream()).start()
    url = upstream.url
    await upstream.stop()
    async with aiohttp.ClientSession() as session:
        with pytest.raises(aiohttp.ClientConnectorError):
            await session.get(url)
        await upstream.start()
        async with session.get(url) as response:
            assert response.status == 200
    await upstream.stop()
