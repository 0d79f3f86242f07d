import re

import msgspec

from tests.support.dists import wheel
from tests.support.gateway import standard
from wheelgate.core.login_codes import code_of


def paths_of(pattern):
    return [pattern.replace("[.]", ".")]


async def test_the_description_has_exactly_the_routes(gate):
    reply = await gate.get("/-/api/openapi.json", token=None)
    document = reply.json()
    described = {(method, path) for path, each in document["paths"].items() for method in each}
    routes = [each for each in gate.running.site.router.routes if "/-/api/" in each.pattern]
    assert described == {(r.method.lower(), path) for r in routes for path in paths_of(r.pattern)}
    referred = set(re.findall(r'"#/components/schemas/([^"]+)"', reply.text))
    assert referred == set(document["components"]["schemas"])


async def test_each_operation_answers_as_described(serve, upstream, issuer):
    lines = issuer.settings()
    own = f"{lines.get('top', '')}\n{lines['more']}"
    gate = await serve(own, env={"WHEELGATE_UPSTREAM": str(upstream.url)})
    more = "[index.released]\nhosted = true"
    document = standard(upstream.url, pypi='policy.min_age = "1d"', more=more)
    (await gate.request("POST", "/-/api/settings/apply", json={"document": document})).json()
    await gate.get("/-/api/settings")
    person = await gate.person("ci", "engineering")
    await gate.publish(wheel("acme"), wheel("gone"))
    await gate.act("delete", "gone")
    upstream.add(cached := wheel("cached"))
    await gate.get(cached.path("main"))
    bodies = {
        "purge": {"project": "cached"},
        "dismiss_exposures": {"all": True},
        "promote": {"to": "released", "version": "1.0"},
        "create_token": {"name": "ci", "grants": ["read:main:*"]},
        "login": {"secret": "s", "name": "laptop"},
        "block": {"rule": "lib", "reason": "Bad"},
        "command": {"arguments": ["token", "list"]},
        "apply": {"document": document},
        "rollback": {"revision": 1},
        "put_index": {"settings": {"hosted": True}},
        "unblock": {"rule": "lib"},
        "waive": {"index": "main", "rule": "lib", "reason": "Fix", "for": "1d"},
        "unwaive": {"index": "main", "rule": "lib"},
    }
    await gate.running.app.logins.approve(person, code_of("s"))
    described = (await gate.get("/-/api/openapi.json")).json()["paths"]
    for route in filter(lambda route: route.operation, gate.running.site.router.routes):
        each, (pattern,) = route.operation, paths_of(route.pattern)
        project = "gone" if each.name == "release_name" else "acme"
        index = "absent" if each.name == "delete_index" else "local"
        path = pattern.format(index=index, project=project, name="ci")
        path += "?project=cached" * (each.name == "who")
        body = bodies.get(each.name, {}) if each.body else None
        if {} not in described[pattern][route.method.lower()]["security"]:
            assert (await gate.request(route.method, path, json=body, token=None)).status == 401
        reply = await gate.request(route.method, path, json=body)
        assert reply.status == each.status, (each.name, reply.reason)
        again = msgspec.json.encode(msgspec.convert(reply.json(), each.response))
        assert msgspec.json.decode(again) == reply.json()


async def test_explain(serve, upstream):
    gate = await serve(pypi='[index.pypi.policy]\ndeny = ["lib<2"]')
    upstream.add(wheel("lib", "1.0"), wheel("lib", "2.0"))
    path = "/-/api/indexes/main/projects/lib/explain"
    rules = {file["version"]: file["left_out"] for file in (await gate.get(path)).json()["files"]}
    assert rules == {"1.0": 'deny "lib<2" (policy of pypi)', "2.0": None}
    assert (await gate.get(path, token=None)).status == 401
