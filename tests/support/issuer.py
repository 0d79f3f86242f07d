"""A scriptable OpenID Connect issuer on loopback, for people and for jobs."""

import base64
import hashlib
import secrets
import time
from functools import cache

import jwt
from aiohttp import BasicAuth, web
from cryptography.hazmat.primitives.asymmetric import rsa
from yarl import URL

AUDIENCE = "packages.corp.example"
GITHUB = {
    "sub": "repo:acme/app:ref:refs/tags/v1",
    "repository": "acme/app",
    "ref": "refs/tags/v1",
    "workflow": "release",
    "run_id": "77",
}
GITLAB = {"sub": "project_path:acme/tool", "project_path": "acme/tool", "pipeline_id": "12"}


@cache
def private_key(name):
    return rsa.generate_private_key(65537, 2048)


class Issuer:
    """`people` maps a subject to its groups. `tamper` changes the ID tokens of sign-ins."""

    def __init__(self):
        self.people = {}
        self.keys = ["first"]
        self.tamper = {}
        self.is_down = False
        self.groups_in_userinfo = False
        self.requests = []
        self._codes = {}
        self._refresh_tokens = {}

    async def start(self, aiohttp_server):
        @web.middleware
        async def record(request, handler):
            self.requests.append(request.path)
            return web.Response(status=503) if self.is_down else await handler(request)

        app = web.Application(middlewares=[record])
        app.router.add_get("/.well-known/openid-configuration", self._discovery)
        app.router.add_get("/keys", self._keys)
        app.router.add_post("/token", self._token)
        app.router.add_get("/userinfo", self._userinfo)
        app.router.add_get("/github", self._github)
        self.url = str((await aiohttp_server(app)).make_url("")).rstrip("/")
        return self

    def settings(self):
        """The top-level keys and the tables, as `serve` takes them."""
        tables = f"""
            [sso]
            issuer = "{self.url}"
            client_id = "wheelgate"
            client_secret = "hush"
            [role.developer]
            groups = ["engineering"]
            grants = ["read:main:*", "upload:main:acme*"]
            max_token_age = "90d"
            [role.admin]
            groups = ["admins"]
            grants = ["admin"]
            [role.release]
            issuer = "{self.url}"
            claims = {{ repository = "acme/app", ref = "refs/tags/*" }}
            grants = ["read:main:*", "upload:main:acme*"]
            [role.gitlab]
            issuer = "{self.url}"
            claims = {{ project_path = "acme/tool" }}
            grants = ["upload:local:tool"]
        """
        return {"top": f'audience = "{AUDIENCE}"\n', "more": tables}

    def sign(self, claims=GITHUB, *, key=None, kid=None, algorithm="RS256", **changes):
        now, key = int(time.time()), key or self.keys[-1]
        whole = {"iss": self.url, "aud": AUDIENCE, "iat": now, "exp": now + 300} | claims | changes
        secret = {"none": None, "HS256": "x" * 32}.get(algorithm, private_key(key))
        given = {name: value for name, value in whole.items() if value is not None}
        return jwt.encode(given, secret, algorithm, {"kid": kid or key})

    def authorize(self, location, subject):
        """What its page does once `subject` has signed in: the URL that it redirects to."""
        asked, code = URL(location).query, secrets.token_hex(8)
        self._codes[code] = subject, asked
        return URL(asked["redirect_uri"]).with_query(code=code, state=asked["state"])

    async def _discovery(self, request):
        paths = {"jwks_uri": "keys", "authorization_endpoint": "authorize"}
        paths |= {"token_endpoint": "token", "userinfo_endpoint": "userinfo"}
        urls = {name: f"{self.url}/{path}" for name, path in paths.items()}
        return web.json_response({"issuer": self.url, **urls})

    async def _keys(self, request):
        write = jwt.algorithms.RSAAlgorithm.to_jwk
        keys = [write(private_key(k).public_key(), as_dict=True) | {"kid": k} for k in self.keys]
        return web.json_response({"keys": keys})

    async def _token(self, request):
        form, client = await request.post(), BasicAuth.decode(request.headers["Authorization"])
        if client[:2] != ("wheelgate", "hush"):
            return web.json_response({"error": "invalid_client"}, status=401)
        if form["grant_type"] == "refresh_token":
            subject, asked = self._refresh_tokens.pop(form["refresh_token"], None), {}
        else:
            subject, asked = self._codes.pop(form["code"], (None, {}))
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            if base64.urlsafe_b64encode(digest).decode()[:43] != asked.get("code_challenge"):
                subject = None
        if subject not in self.people:
            return web.json_response({"error": "invalid_grant"}, status=400)
        self._refresh_tokens[refresh_token := secrets.token_hex(8)] = subject
        claims = {"sub": subject, "aud": "wheelgate", "preferred_username": subject}
        claims |= {"nonce": asked.get("nonce")}
        claims |= {} if self.groups_in_userinfo else {"groups": self.people[subject]}
        granted = {"access_token": subject, "refresh_token": refresh_token}
        return web.json_response(granted | {"id_token": self.sign(claims, **self.tamper)})

    async def _userinfo(self, request):
        subject = request.headers["Authorization"].removeprefix("Bearer ")
        return web.json_response({"sub": subject, "groups": self.people[subject]})

    async def _github(self, request):
        return web.json_response({"value": self.sign(aud=request.query["audience"])})
