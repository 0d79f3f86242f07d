"""Many people and tokens, and the cost of each kind of credential on a warm page."""

import time
from contextlib import closing
from statistics import median

import jwt
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import rsa
from sqlalchemy import Connection

from benchmarks import generated
from benchmarks.client import JSON_PAGE
from benchmarks.errors import require
from benchmarks.width.lab import Figure, Figures, Lab, scenario
from benchmarks.width.meters import compared
from wheelgate.auth.tokens import new_token
from wheelgate.config.loading import load
from wheelgate.store.store import open_store
from wheelgate.store.tables import people, tokens

_TABLES = """
[index.secret]
hosted = true
[index.private]
layers = ["secret", "pypi"]
[sso]
issuer = "{0}"
client_id = "wheelgate"
[role.developer]
groups = ["*"]
grants = ["read:private:*"]
[role.job]
issuer = "{0}"
claims.sub = "job"
grants = ["read:private:*"]
"""


def _seed(connection: Connection, count: int) -> str:
    """Five tokens each. Returns the last one's secret."""
    now = time.time()
    for name in map(str, range(count)):
        people.save(connection, people.Person(name, name, "sso", name, "", now, now))
        for number in range(5):
            made = new_token(f"token-{number}", name)
            tokens.save(connection, made.token)
    return made.secret


def _issuer(key: rsa.RSAPrivateKey) -> TestServer:
    async def answer(request: web.Request) -> web.Response:
        url = str(request.url.origin())
        keys = [jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)]
        return web.json_response({"issuer": url, "jwks_uri": f"{url}/keys", "keys": keys})

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    return TestServer(app)


@scenario(1000, "people, with five tokens each")
async def identity(lab: Lab, count: int) -> Figures:
    key = rsa.generate_private_key(65537, 2048)
    async with _issuer(key) as issuer:
        url, upstream = str(issuer.make_url("").origin()), await lab.upstream(lab.catalog())
        server = await lab.serve(upstream, 'audience = "bench"', _TABLES.format(url))
        with closing(open_store(load(server.config, environ={}))) as store:
            secret = await store.db.write(_seed, count)
        claims = {"iss": url, "aud": "bench", "sub": "job", "iat": int(time.time())}
        id_token = jwt.encode(claims | {"exp": claims["iat"] + 600}, key, "RS256")
        project = generated.name(0, 200)
        public = await lab.get(server.page(project)), JSON_PAGE
        for label, token in (("a personal token", secret), ("an ID token", id_token)):
            headers = JSON_PAGE | {"Authorization": f"Bearer {token}"}
            page = await lab.get(f"{server.origin}/private/simple/{project}/", headers)
            *_, share = [f async for f in compared({"anonymous": public, label: (page, headers)})]
            yield share._replace(label=f"page rate with {label}, against anonymous")
    api, own = f"{server.origin}/-/api/tokens", {"Authorization": f"Bearer {secret}"}
    for label, method, path in (("make", "POST", ""), ("revoke", "DELETE", "/new-{}")):
        times = []
        for number in range(21):
            body, started = {"name": f"new-{number}"}, time.perf_counter()
            asking = lab.session.request(method, api + path.format(number), json=body, headers=own)
            async with asking as response:
                require(response.ok, f"{label} answered {response.status}")
            times.append(time.perf_counter() - started)
        yield Figure(f"{label} a token, median of 21", median(times) * 1000, "ms")
