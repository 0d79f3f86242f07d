import json
import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.dists import wheel
from tests.support.programs import eventually

LIB = wheel("lib")


async def test_each_budget_is_separate_and_per_token(serve):
    gate = await serve(top='[rate_limit]\nlisting = "3/hour"\nuploads = "1/hour"')
    await gate.publish(LIB)
    assert (await gate.upload(LIB)).status == 429
    assert [(await gate.simple("lib")).status for _ in range(4)] == [200, 200, 200, 429]
    refused = await gate.request("POST", "/pypi", data=b"")
    assert (refused.status, int(refused.headers["Retry-After"]) > 0) == (429, True)
    assert await gate.is_ok(LIB.path("main"))
    assert (await gate.simple("lib", token=await gate.token("read:*:*"))).status == 200


@pytest.mark.parametrize("trusted", [False, True])
async def test_only_failed_authentication_is_limited_by_default(serve, trusted):
    gate = await serve(top='trusted_proxies = ["127.0.0.0/8"]' * trusted)
    assert {(await gate.simple("", "local", token=None)).status for _ in range(70)} == {401}
    for n in range(70):
        forwarded = {"X-Forwarded-For": f"claimed, 192.0.2.{n}"}
        last = await gate.simple("", "local", token="wrong", headers=forwarded)
    assert last.status == (401 if trusted else 429)
    assert (await gate.simple("", "local")).status == 200


@pytest.mark.field_case(36)
@pytest.mark.parametrize(
    ("top", "expected"),
    [
        ("", "{base}/pypi"),
        ('trusted_proxies = ["127.0.0.1"]', "https://outside.example/outer"),
        ('public_url = "https://set.example/x/"', "https://set.example/x"),
    ],
)
async def test_under_a_path_prefix(serve, top, expected):
    gate = await serve(top=f'path_prefix = "/pypi"\n{top}')
    dist = wheel("Foo_Bar")
    await gate.upload(dist, path="/pypi/legacy/")
    page = await gate.get("/pypi/simple/Foo_Bar", allow_redirects=True)
    assert f'"../..{dist.path("main")}#' in page.text
    assert await gate.is_ok("/pypi" + dist.path("main"))
    claims = {
        "X-Forwarded-Host": "outside.example",
        "X-Forwarded-Proto": "https",
        "X-Forwarded-Prefix": "/outer",
    }
    (file,) = (await gate.get("/pypi/pypi/foo-bar/json", headers=claims)).json()["urls"]
    assert file["url"] == expected.format(base=gate.base) + dist.path("main")


async def test_metrics_count_and_name_no_project(serve, upstream):
    gate = await serve(pypi='ttl = "0s"', more='[index.pypi.policy]\ndeny = ["evil"]')
    upstream.add(wheel("secretive"), serial=9)
    await gate.simple("secretive"), await gate.simple("evil")
    upstream.serials["secretive"] = 8
    await gate.simple("secretive")
    text = (await gate.get("/-/metrics", token=None)).text
    samples = {
        (sample.name.removeprefix("wheelgate_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("requests_total", "listing", "200"): 2,
        ("cache_misses_total", "page"): 1,
        ("stale_serials_total", "pypi"): 1,
        ("stale_pages_total", "pypi"): 1,
        ("policy_blocks_total",): 1,
        ("upstream_up", "pypi"): 1,
        ("upstream_latency_seconds_count", "pypi"): 3,
    }
    assert {key: samples[key] for key in expected} == expected
    assert "secretive" not in text
    assert await gate.is_ok("/-/health") and await gate.is_ok("/-/ready")


async def test_a_reload_takes_good_settings_and_keeps_the_old_over_bad_ones(serve, upstream):
    gate = await serve(top='log_format = "json"\naccess_log = true', process=True)
    upstream.add(LIB)
    good = gate.file.read_text()
    for lines, logged, status in [
        ("[index.pypi.policy]\ndeni = []", "Kept the old settings", 200),
        ('[index.x]\nupstream = "http://upstream.example"\ntoken_env = "UNSET"', "UNSET", 200),
        ('[index.pypi.policy]\ndeny = ["lib"]', "Reloaded", 403),
    ]:
        gate.file.write_text(good + lines)
        assert (await gate.command("config", "check", check=False)).code == (status == 200)
        gate.process.send_signal(signal.SIGHUP)
        await eventually(lambda: logged in gate.log)  # noqa: B023
        assert (await gate.simple("lib")).status == status
    entries = [json.loads(line) for line in gate.log.splitlines() if line.startswith("{")]
    assert [entry["status"] for entry in entries if "path" in entry] == [200, 200, 403]
    assert gate.admin not in gate.log
