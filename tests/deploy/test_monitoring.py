"""The dashboard and the alert rules, against a real Prometheus that scrapes a real gateway."""

import asyncio
import json
import re
from pathlib import Path

import aiohttp
import pytest
import yaml
from aiohttp import web

from tests.cluster.test_upgrades import migrate_past
from tests.support.dists import wheel
from tests.support.programs import Service, eventually, free_port, run

pytestmark = pytest.mark.services
FOLDER = Path(__file__).parents[2] / "deploy/monitoring"
RULES = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"][0]["rules"]
LIB, ACME = wheel("lib"), wheel("acme")


def prometheus(folder, gate):
    """With the rules as they are, but for their waits."""
    rules = [{key: value for key, value in rule.items() if key != "for"} for rule in RULES]
    (folder / "rules.yaml").write_text(json.dumps({"groups": [{"name": "w", "rules": rules}]}))
    job = {"job_name": "wheelgate", "metrics_path": "/-/metrics"}
    job["static_configs"] = [{"targets": [f"127.0.0.1:{gate.port}"]}]
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [job],
    }
    (folder / "prometheus.yaml").write_text(json.dumps(config))
    port = free_port()
    options = "--config.file=prometheus.yaml", f"--web.listen-address=127.0.0.1:{port}"
    return Service(port, "prometheus", *options, "--storage.tsdb.path=tsdb", cwd=folder)


async def test_every_query_has_data_and_faults_fire_their_alerts(serve, upstream, tmp_path):
    source = await serve(local="anonymous_read = true")
    follower = f'[index.copy]\nfollow = "{source.base}/local/"'
    gate = await serve(process=True, more=follower)
    upstream.add(LIB)
    await gate.publish(ACME)

    async def query(expression):
        url = f"http://127.0.0.1:{server.port}/api/v1/query"
        async with session.get(url, params={"query": expression}) as response:
            if response.status == 503:  # It is still starting.
                return []
            assert response.status == 200, await response.text()
            found = (await response.json())["data"]["result"]
        return [each for each in found if each["value"][1] != "NaN"]

    async def firing():
        return {each["metric"]["alertname"] for each in await query('ALERTS{alertstate="firing"}')}

    async def until_firing(name, fault=None):
        async def fires():
            if fault:
                await fault()
            return name in await firing()

        await eventually(fires, 30)

    async def traffic():
        dist = wheel(f"p{len(upstream.requests)}")
        upstream.add(dist)
        await gate.simple(dist.name)
        await gate.get(dist.path("main"))
        await asyncio.sleep(0.1)

    async def has_data(expression):
        await traffic()
        return await query(expression)

    async with aiohttp.ClientSession() as session:
        with prometheus(tmp_path, gate) as server:
            panels = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
            for target in [target for panel in panels for target in panel["targets"]]:
                text = target["expr"].replace("$job", "wheelgate").replace("$__rate_interval", "1m")
                await eventually(lambda: has_data(text), 30)  # noqa: B023
            assert await firing() == set()

            for file in gate.data.rglob(f"*{ACME.sha256[-32:]}*"):
                file.unlink()
            await until_firing("WheelgateHostedFileDamaged", lambda: gate.get(ACME.path("local")))

            async def fail(request):
                return web.Response(status=503)

            upstream.always = fail
            await until_firing("WheelgateUpstreamDown", lambda: gate.simple("lib"))
            await until_firing("WheelgateErrors", lambda: gate.simple("lib"))
            for rule in RULES:
                measured = re.sub(r" (>|==) [\d. *]+$", "", rule["expr"])
                assert await query(measured), rule["alert"]

            migrate_past(gate)
            await until_firing("WheelgateNotReady")
            await gate.kill()
            await until_firing("WheelgateDown")


async def test_promtool_accepts_the_rules_and_the_slow_ones_fire_after_their_waits(tmp_path):
    await run("promtool", "check", "rules", FOLDER / "alerts.yaml", cwd=tmp_path)
    bucket = 'wheelgate_request_duration_seconds_bucket{{kind="listing",le="{}"}}'.format
    series = {
        'wheelgate_settings_revision{instance="a"}': "4x240",
        'wheelgate_settings_revision{instance="b"}': "3x240",
        'wheelgate_synced_timestamp_seconds{index="copy"}': "0x240",
        bucket("2.5"): "0x240",
        bucket("5.0"): "0+9x240",
        bucket("+Inf"): "0+9x240",
    }
    counted = {"1m": 0, "5m": 1, "30m": 2, "4h": 3}
    checks = [
        {
            "expr": 'count(ALERTS{alertstate="firing"}) or vector(0)',
            "eval_time": at,
            "exp_samples": [{"labels": "{}", "value": count}],
        }
        for at, count in counted.items()
    ]
    given = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": given, "promql_expr_test": checks}
    suite = {"rule_files": [str(FOLDER / "alerts.yaml")], "tests": [test]}
    (tmp_path / "test.yaml").write_text(json.dumps(suite))
    await run("promtool", "test", "rules", "test.yaml", cwd=tmp_path)
