import pytest

from tests.support.dists import wheel

LIB = wheel(
    "Lib",
    "1.0+cpu",
    ["dep>=1"],
    fields="Summary: A lib\nProject-URL: Source, https://upstream.example/lib",
)


@pytest.mark.parametrize("index", ["local", "pypi", "main"])
async def test_the_json_api(gate, upstream, index):
    dists = LIB, wheel("Lib", "2.0rc1")
    await gate.publish(*dists) if index == "local" else upstream.add(*dists, serial=2)
    reply = await gate.get(f"/{index}/pypi/lib/json")
    document = reply.json()
    info = document["info"]
    assert (info["name"], info["version"], info["summary"]) == ("Lib", "1.0+cpu", "A lib")
    assert (info["requires_dist"], info["project_urls"]) == (
        ["dep>=1"],
        {"Source": "https://upstream.example/lib"},
    )
    assert list(document["releases"]) == ["1.0+cpu", "2.0rc1"]
    (file,) = document["urls"]
    assert (file["url"], file["digests"]) == (gate.base + LIB.path(index), {"sha256": LIB.sha256})
    assert reply.headers.get("X-PyPI-Last-Serial") == (None if index == "main" else "2")
    one = (await gate.get(f"/{index}/pypi/lib/2.0.0rc1/json/")).json()
    assert (one["info"]["version"], "releases" in one) == ("2.0rc1", False)
    assert (await gate.get(f"/{index}/pypi/lib/3/json")).status == 404


@pytest.mark.parametrize("rest", ["json", "json/", "1.0+cpu/json"])
async def test_it_redirects_to_the_normal_name(gate, upstream, rest):
    upstream.add(LIB)
    assert (await gate.get(f"/pypi/LIB/{rest}", allow_redirects=True)).json()["info"][
        "name"
    ] == "Lib"


async def test_it_keeps_the_outage_rules(gate, upstream):
    upstream.add(LIB)
    await gate.versions("lib")
    upstream.always = 503
    assert (await gate.get("/pypi/other/json")).status == 502
    assert (await gate.get("/pypi/lib/json")).json()["info"]["requires_dist"] is None


async def test_a_host_name_mounts_an_index_at_the_root(serve):
    gate = await serve(more='[index.team]\nhosted = true\nhostnames = ["Team.example"]')
    await gate.publish(wheel("mine"), index="team")
    await gate.publish(wheel("other"))
    mounted = {"Host": "team.example:8381"}
    for _ in range(2):
        assert (await gate.get("/simple/mine/")).status == 404
        assert (await gate.get("/simple/mine/", headers=mounted)).status == 200
    url = (await gate.get("/pypi/mine/json", headers=mounted)).json()["urls"][0]["url"]
    assert url == "http://team.example:8381" + wheel("mine").path("team")
    assert await gate.rpc("list_packages_with_serial", headers=mounted) == {"mine": 1}


async def test_info_has_warehouses_links_and_placeholders(serve):
    gate = await serve(top='files_url = "https://files.example"')
    await gate.publish(LIB, wheel("Lib", "2.0"))
    info = (await gate.get("/local/pypi/lib/1.0+cpu/json")).json()["info"]
    page = f"{gate.base}/-/indexes/local/projects/lib"
    assert (info["package_url"], info["project_url"]) == (page, page)
    assert info["release_url"] == f"{page}?version=1.0%2Bcpu"
    assert "A lib" in (await gate.get(info["release_url"].removeprefix(gate.base))).text
    assert (info["docs_url"], info["bugtrack_url"]) == (None, None)
    assert info["downloads"] == {"last_day": -1, "last_month": -1, "last_week": -1}
    other = await gate.get("/local/pypi/lib/1.0+cpu/json", headers={"Host": "b.example"})
    assert other.json()["info"]["project_url"].startswith("http://b.example/")
