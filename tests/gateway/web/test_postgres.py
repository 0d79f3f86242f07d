"""The pages' queries on PostgreSQL, with a session that crosses nodes."""

import pytest

from tests.gateway.web.visitor import Visitor, project, signed_in
from tests.support.dists import wheel


@pytest.mark.services
async def test_one_session_on_two_nodes(serve, upstream, postgres, tmp_path):
    top = f'database = "{postgres.new_database()}"\nblobs = "{tmp_path / "blobs"}"'
    first, second = await serve(top=top), await serve(top=top)
    dist = wheel("acme-app", fields="Summary: 100% Invoices")
    await first.publish(dist, wheel("other"))
    await second.get(dist.path("main"))
    visitor = Visitor(second)
    token = await first.token("write:main:acme-*")
    await second.running.app.store.db.catch_up()
    visitor.cookie = (await signed_in(first, token)).cookie

    for query in ("", "APP", "invoices+acme", "%25"):
        assert (await visitor.get(f"/-/search?q={query}")).texts(".results a") == ["acme-app"]
    assert "1 project uploaded" in (await visitor.get("/")).text
    assert (await visitor.get("/-/operations")).texts(".rows a") == ["acme-app"]
    page = await visitor.submit(await visitor.get(project("acme-app")), "/delete")
    assert page.verbs == ["undelete"]
    assert (await visitor.get(f"/-/activity?before={2**40}")).texts("td a") == ["acme-app"] * 2
    for path in ("/-/activity?log=audit", "/-/operations"):
        assert await second.is_ok(path)
