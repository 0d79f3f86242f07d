"""Upstreams as companies have them."""

import base64
import socket
from urllib.parse import quote

import pytest
from aiohttp.abc import AbstractResolver

from tests.support.dists import sdist, wheel
from tests.support.programs import Authority
from tests.support.upstream import reply
from wheelgate.config.indexes import CachedSettings
from wheelgate.core.errors import UpstreamError
from wheelgate.upstream.http.address_guard import is_public
from wheelgate.upstream.http.client import Client

LIB = wheel("lib")
USER, PASSWORD = "a@b.c", "p:@/%+ \u00e4"
BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
IN_URL = f"//{quote(USER, safe='')}:{quote(PASSWORD, safe='')}@"


def sent(upstream, header="Authorization"):
    return {request.headers.get(header) for request in upstream.requests}


@pytest.mark.field_case(30, 32)
@pytest.mark.parametrize("given", ["url", "settings", "variable"])
async def test_credentials_reach_pages_and_files_and_no_other_origin(
    serve, upstream, new_upstream, monkeypatch, caplog, given
):
    monkeypatch.setenv("SECRET", PASSWORD)
    url = upstream.url.replace("//", IN_URL) if given == "url" else upstream.url
    lines = {"settings": f'password = "{PASSWORD}"', "variable": 'password_env = "SECRET"'}.get(
        given
    )
    gate = await serve(
        f'[index.main]\nupstream = "{url}"\n' + (f'username = "{USER}"\n{lines}' if lines else "")
    )
    storage, signature = await new_upstream(), "?sig=a%2Fb%3Ac%2B&x=%7E"
    upstream.add(LIB), storage.add(LIB)
    signed = storage.base + storage.path(LIB) + signature
    upstream.script(upstream.path(LIB), reply(status=302, headers={"Location": signed}))
    assert (await gate.get(LIB.path("main"))).body == LIB.data
    assert (sent(upstream), sent(storage)) == ({BASIC}, {None})
    assert storage.requests[0].raw_path.endswith(signature)
    upstream.always = 401
    failed = await gate.simple("other")
    assert "credentials" in failed.reason
    await gate.stop()
    stored = b"".join(file.read_bytes() for file in gate.data.glob("*.db*")).decode("latin-1")
    assert not any(secret in failed.text + caplog.text + stored for secret in ("p:@/", "p%3A%40"))


async def test_a_token_file_is_read_again_when_it_changes(serve, upstream, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfone\r\n")
    gate = await serve(pypi='token_file = "../token"')
    await gate.simple("a")
    (tmp_path / "token").write_text("second")
    await gate.simple("b")
    assert [r.headers["Authorization"] for r in upstream.requests] == [
        "Bearer one",
        "Bearer second",
    ]


@pytest.mark.field_case(31)
@pytest.mark.parametrize(
    ("netrc", "lines", "expected"),
    [
        ("machine 127.0.0.1\r\nlogin u\r\npassword p\r\n", "", "Basic dTpw"),
        ("machine 127.0.0.1 login u password p", 'token = "t"', "Bearer t"),
        ("default login u password p", "", None),
    ],
)
async def test_netrc(serve, upstream, tmp_path, monkeypatch, netrc, lines, expected):
    (tmp_path / "netrc").write_text(netrc)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    gate = await serve(pypi=lines)
    await gate.simple("lib")
    assert sent(upstream) == {expected}
    assert (await gate.simple("lib", "pypi", token=None)).status == (401 if expected else 404)


@pytest.mark.field_case(32, 37)
async def test_every_call_takes_the_proxy_unless_no_proxy_says_otherwise(
    serve, upstream, new_upstream, monkeypatch
):
    monkeypatch.setattr("aiohttp.ThreadedResolver", StubResolver)
    proxy = await new_upstream()
    proxy.add(LIB, url="http://upstream.example" + proxy.path(LIB))
    proxy.blobs["/osv.json"] = (
        b'{"id": "MAL-1", "affected": [{"package": {"ecosystem": "PyPI", "name": "x"}}]}'
    )
    upstream.add(wheel("near"))
    monkeypatch.setenv("HTTP_PROXY", proxy.base.replace("//", IN_URL))
    monkeypatch.setenv("NO_PROXY", "example.org, 127.0.0.1")
    gate = await serve(
        more='[index.far]\nupstream = "http://upstream.example/simple/"\n'
        '[index.far.policy]\nadvisories = "http://upstream.example/osv.json"'
    )
    assert (await gate.get(LIB.path("far") + ".metadata")).body == LIB.metadata
    assert (await gate.get(LIB.path("far"))).body == LIB.data
    assert await gate.versions("near") == ["1.0"]
    assert (len(proxy.requests), sent(proxy, "Proxy-Authorization")) == (4, {BASIC})
    assert sent(upstream, "Proxy-Authorization") == {None}


@pytest.mark.field_case(38)
async def test_a_private_ca_and_a_client_certificate(serve, new_upstream, tmp_path):
    authority = Authority(tmp_path)
    secure = await new_upstream(authority.server(require_certificate=True))
    secure.add(LIB)
    index = f'[index.main]\nupstream = "{secure.url}"\n'
    assert "ca_file" in (await (await serve(index)).simple("lib")).reason
    trusting = f'ca_file = "{authority.ca_file}"\n{index}'
    assert (await (await serve(trusting)).simple("lib")).status == 502
    gate = await serve(f'{trusting}client_cert = "{authority.cert_file}"')
    await gate.command("refresh", "main", "lib")
    assert (await gate.get(LIB.path("main"))).body == LIB.data


async def test_403_can_mean_not_found(serve, upstream):
    upstream.always = 403
    gates = await serve(), await serve(pypi="forbidden_means_missing = true")
    assert [(await gate.simple("lib")).status for gate in gates] == [502, 404]


@pytest.mark.parametrize(("path", "status"), [("/simple/lib/", 404), ("/login", 502)])
async def test_a_private_upstream_does_not_own_what_it_redirects_elsewhere(
    serve, upstream, new_upstream, path, status
):
    elsewhere = await new_upstream()
    elsewhere.add(LIB)
    elsewhere.blobs["/login"] = b"<form>Sign in</form>"
    upstream.always = reply(status=302, headers={"Location": elsewhere.base + path})
    assert (await (await serve(pypi='token = "t"')).simple("lib")).status == status
    assert elsewhere.asked("lib") == []


async def test_redirects_are_limited_and_only_to_http(gate, upstream):
    upstream.always = reply(status=302, headers={"Location": "/again"})
    assert "redirected more than 10 times" in (await gate.simple("lib")).reason
    upstream.always = reply(status=302, headers={"Location": "file:///etc/hostname"})
    assert "not http or https" in (await gate.simple("lib")).reason


@pytest.mark.field_case(34)
async def test_pypi_s_own_path_works_on_a_cold_cache(gate, upstream):
    for dist in (LIB, sdist("tool-2fa", "1.0"), sdist("cffi", "1.0.2-2")):
        upstream.add(dist)
        assert (await gate.get(upstream.path(dist))).body == dist.data
    assert (await gate.get(upstream.path(wheel("lib", salt="other")))).status == 404


class StubResolver(AbstractResolver):
    """The upstream seems public. Every other name is loopback."""

    async def resolve(self, host, port=0, family=socket.AF_INET):
        address = "192.0.2.1" if host == "upstream.example" else "127.0.0.1"
        return [
            {
                "hostname": host,
                "host": address,
                "port": port,
                "family": socket.AF_INET,
                "proto": 0,
                "flags": 0,
            }
        ]

    async def close(self):
        pass


@pytest.mark.parametrize(
    "host", ["inside.example", "127.0.0.1", "2130706433", "[::ffff:127.0.0.1]"]
)
async def test_a_public_upstream_cannot_point_at_a_private_address(upstream, monkeypatch, host):
    for module in ("client", "address_guard"):
        monkeypatch.setattr(
            f"wheelgate.upstream.http.{module}.is_public",
            lambda a: a == "192.0.2.1" or is_public(a),
        )
    settings = CachedSettings(
        upstream=("http://upstream.example/",), trusted_hosts=("ours.example",)
    )
    client = Client("pypi", settings, resolver=StubResolver())
    with pytest.raises(UpstreamError, match="private address"):
        await client.read(f"http://{host}:{upstream.port}/simple/", {}, 1000)
    assert upstream.requests == []
    assert await client.read(f"http://ours.example:{upstream.port}/simple/", {}, 1000)
    await client.close()


@pytest.mark.parametrize(
    "address",
    ["10.0.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "fe80::1%lo", "fd00::1", "64:ff9b::a00:1"],
)
def test_what_counts_as_private(address):
    assert not is_public(address)
