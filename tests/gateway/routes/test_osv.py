import json

import pytest

from tests.gateway.web.visitor import signed_in
from tests.support.dists import wheel
from tests.support.programs import BIN, run, tool
from tests.support.upstream import reply

OLD, NEW = wheel("lib", "1.0"), wheel("lib", "2.0")
FLAW = {
    "id": "GHSA-aaaa",
    "modified": "2024-05-06T07:08:09Z",
    "aliases": ["CVE-1"],
    "summary": "Leaks <b>secrets</b>",
    "database_specific": {"severity": "LOW"},
    "affected": [
        {
            "package": {"ecosystem": "PyPI", "name": "Lib"},
            "ranges": [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "2.0"}]}],
        }
    ],
}
ALIAS = {"id": "PYSEC-1", "aliases": ["CVE-1"], "affected": FLAW["affected"]}


@pytest.fixture
def advised(serve, upstream, tmp_path):
    upstream.add(OLD, NEW)
    source = tmp_path / "osv.json"

    async def start(index="main", policy="", records=(FLAW, ALIAS), **lines):
        source.write_text(json.dumps(records))
        more = f'[index.{index}.policy]\nadvisories = "{source}"\n{policy}'
        return await serve(more=more, **lines)

    return start


def query(version="1.0", name="lib"):
    return {"package": {"name": name, "ecosystem": "PyPI"}, "version": version}


async def ask(gate, body, route="query", index="main", **options):
    return await gate.request("POST", f"/{index}/osv/v1/{route}", json=body, **options)


async def listed(gate, version="1.0"):
    return (await gate.get(f"/main/pypi/lib/{version}/json")).json()["vulnerabilities"]


@pytest.mark.parametrize("index", ["main", "pypi"])
async def test_an_advisory_that_blocks_nothing_shows_everywhere(advised, index):
    gate = await advised(index)
    (entry,) = await listed(gate)
    assert (entry["id"], entry["aliases"], entry["fixed_in"]) == (
        *("GHSA-aaaa", ["CVE-1", "PYSEC-1"], ["2.0"]),
    )
    assert await listed(gate, "2.0") == []
    why = (await gate.get("/-/api/indexes/main/projects/lib/explain")).json()
    assert [(v["severity"], v["versions"]) for v in why["vulnerabilities"]] == [("low", ["1.0"])]
    visitor = await signed_in(gate)
    page = await visitor.get("/-/indexes/main/projects/lib?version=1.0")
    assert "GHSA-aaaa low Leaks <b>secrets</b> Fixed in 2.0" in page.texts("#advisories li")[0]
    assert not (await visitor.get("/-/indexes/main/projects/lib")).texts("#advisories li")


async def test_the_command_lists_them(advised):
    assert "GHSA-aaaa" in (await (await advised()).command("explain", "main", "lib")).out


async def test_a_new_advisory_reaches_a_cached_answer(advised, tmp_path):
    gate = await advised()
    assert await listed(gate, "2.0") == []
    affected = [{"package": {"ecosystem": "PyPI", "name": "lib"}, "versions": ["2.0"]}]
    (tmp_path / "osv.json").write_text(json.dumps({"id": "NEW-1", "affected": affected}))
    await gate.running.app.indexes.advisories["main"].refresh()
    assert [entry["id"] for entry in await listed(gate, "2.0")] == ["NEW-1"]
    assert (await gate.get("/main/osv/v1/vulns/GHSA-aaaa")).status == 404


async def test_queries_ask_no_upstream_and_cover_denied_projects(advised, upstream):
    gate = await advised(policy='deny = ["lib"]')
    queries = [query(), query("2.0"), query(name="other"), {"package": {"purl": "pkg:pypi/LIB@1"}}]
    results = (await ask(gate, {"queries": queries}, "querybatch")).json()["results"]
    assert [len(result.get("vulns", ())) for result in results] == [2, 0, 0, 2]
    record = (await gate.get("/main/osv/v1/vulns/GHSA-aaaa")).json()
    assert record["affected"][0]["ranges"] == FLAW["affected"][0]["ranges"]
    assert (await ask(gate, query())).json()["vulns"][0] == record
    assert upstream.requests == []


async def test_a_hosted_namesake_is_not_affected(advised):
    gate = await advised()
    await gate.publish(wheel("lib", "1.0", salt="ours"))
    assert (await listed(gate), (await ask(gate, query())).json()) == ([], {})


async def test_a_merged_name_is_judged_by_each_releases_layer(advised):
    gate = await advised(main='merge = ["lib"]')
    await gate.publish(wheel("lib", "1.5"))
    assert (len(await listed(gate)), await listed(gate, "1.5")) == (1, [])


async def test_a_hosted_source_does_not_clear_public_projects(advised):
    gate = await advised("local")
    assert (await listed(gate), (await ask(gate, query())).status) == (None, 503)
    await gate.publish(wheel("lib", "1.0", salt="ours"))
    assert len(await listed(gate)) == 1


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (404, None),
        (403, None),
        (reply(text="<html>"), None),
        (reply(text='{"vulnerabilities": [{"id": "X"}]}'), [{"id": "X"}]),
    ],
)
async def test_with_no_source_nothing_claims_none(gate, upstream, step, expected):
    upstream.add(OLD)
    upstream.script("/pypi/lib/1.0/json", step)
    assert await listed(gate) == expected
    assert (await gate.get("/main/pypi/lib/json")).json()["vulnerabilities"] is None
    assert (await ask(gate, query())).status == 503
    assert (await ask(gate, {"queries": []}, "querybatch")).status == 503
    assert (await gate.get("/main/osv/v1/vulns/X")).status == 503


async def test_access_is_that_of_pages(advised):
    gate = await advised()
    narrow = await gate.token("read:*:other")
    assert (await ask(gate, query(), token=None)).status == 401
    assert (await gate.get("/main/osv/v1/vulns/GHSA-aaaa", token=None)).status == 401
    assert (await ask(gate, query(), token=narrow)).status == 403
    assert (await ask(gate, query(name="other"), token=narrow)).json() == {}
    assert (await gate.get("/main/osv/v1/vulns/GHSA-aaaa", token=narrow)).status == 404


async def test_bad_queries_are_refused(advised):
    gate = await advised()
    npm = {"package": {"name": "lib", "ecosystem": "npm"}, "version": "1"}
    for body in ([], {"commit": "a"}, npm, query(""), query(name="a b"), query("1" * 501)):
        assert (await ask(gate, body)).status == 400, body
    assert (await ask(gate, {"queries": [query()] * 1001}, "querybatch")).status == 400
    assert (await ask(gate, {"padding": "x" * 2**20})).status == 413


async def test_uv_audit(advised, tmp_path):
    gate = await advised("pypi")
    (folder := tmp_path / "app").mkdir()
    project = '[project]\nname = "app"\nversion = "1"\ndependencies = ["lib==1.0"]\n'
    (folder / "pyproject.toml").write_text(project)
    options = "--default-index", gate.index_url("pypi", None), "--service-url"
    ran = await run(
        BIN / "uv", "audit", *options, f"{gate.base}/pypi/osv/", cwd=folder, check=False
    )
    assert (ran.code, "Leaks <b>secrets</b>" in ran.out) == (1, True), ran


@pytest.mark.services
async def test_pip_audit(advised, tmp_path):
    gate = await advised()
    (tmp_path / "pins.txt").write_text("lib==1.0\nother==1.0\n")
    url = gate.index_url().replace("simple/", "osv/v1/query")
    options = "-r", "pins.txt", "--no-deps", "--disable-pip", "-f", "json", "-s", "osv", "--osv-url"
    ran = await run(tool("pip-audit", "pip-audit"), *options, url, cwd=tmp_path, check=False)
    found = {each["name"]: each["vulns"] for each in json.loads(ran.out)["dependencies"]}
    assert (ran.code, found["other"]) == (1, [])
    assert {fix for flaw in found["lib"] for fix in flaw["fix_versions"]} == {"2.0"}
