"""The gateway under an upstream's own host names: as a proxy, and by DNS."""

import asyncio
import json
import socket
import ssl
import tomllib

import aiohttp
import pytest
from aiohttp.abc import AbstractResolver
from msgspec.structs import replace

from tests.support.dists import wheel
from tests.support.programs import BIN, WHEELGATE, Authority, install, run
from tests.support.upstream import JSON
from wheelgate.core.errors import ConfigError, Conflict, Invalid
from wheelgate.formats import certificates
from wheelgate.services.certificate_authority import issue

INDEX, FILES = "upstream.example", "files.other.example"


@pytest.fixture
def ca(tmp_path):
    return issue(tmp_path / "ca", [INDEX, FILES])


def table(ca, more=""):
    hosts = f'index_host = "{INDEX}"\nfiles_host = "{FILES}"'
    return f'[public_names]\n{hosts}\ncert = "{ca.cert}"\n{more}'


def proxy_of(gate, token=...):
    return gate.index_url(token=token).removesuffix("/main/simple/")


def through(gate, ca, url, method="GET", token=..., **options):
    trust = ssl.create_default_context(cafile=ca.ca)
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    return gate.session.request(method, url, proxy=proxy_of(gate, token), ssl=trust, **options)


@pytest.mark.parametrize("tls", [False, True], ids=["plain proxy", "proxy over TLS"])
async def test_a_lock_keeps_its_public_urls(serve, upstream, tmp_path, tls):
    upstream.add(needed := wheel("needed", "1.0"), wheel("needed", "2.0"))
    names = ("--index-host", INDEX, "--files-host", FILES)
    made = json.loads(
        (await run(WHEELGATE, "ca", "create", "ca", *names, "--json", cwd=tmp_path)).out
    )
    more = "\n".join(f'{key} = "{value}"' for key, value in made["settings"].items())
    own = Authority(tmp_path)
    gate = await serve(
        top=f'tls_cert = "{own.cert_file}"' * tls,
        main='policy.deny = ["needed>=2"]',
        more=f"[public_names]\n{more}",
    )
    if tls:
        gate.scheme, gate.ssl = "https", own.client()
        with (tmp_path / "ca/ca.pem").open("a") as trusted:
            trusted.write(own.ca_file.read_text())
    await gate.publish(wheel("private", "1.0"))
    env = made["variables"] | {"HTTPS_PROXY": proxy_of(gate)}
    index = f"https://{INDEX}/simple"
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "app"\nversion = "1"\ndependencies = ["needed", "private"]'
    )

    await run(BIN / "uv", "sync", cwd=tmp_path, env=env | {"UV_DEFAULT_INDEX": index})

    locked = {p["name"]: p for p in tomllib.loads((tmp_path / "uv.lock").read_text())["package"]}
    assert locked["needed"]["source"] == {"registry": index}
    assert [w["url"] for w in locked["needed"]["wheels"]] == [
        f"https://{FILES}{upstream.path(needed)}"
    ]
    assert locked["private"]["wheels"][0]["url"].startswith(
        f"https://{FILES}/packages/main/private/"
    )
    assert await install("pip", index, "needed", cwd=tmp_path, env=env) == {"needed": "1.0"}


async def test_every_form_of_page_links_to_the_files_host(serve, upstream, ca):
    upstream.add(dist := wheel("demo", "1.0"))
    gate = await serve(more=table(ca))
    url = f"https://{FILES}{upstream.path(dist)}"
    for path, accept in (
        ("simple/demo/", JSON),
        ("simple/demo/", "text/html"),
        ("pypi/demo/json", "*/*"),
    ):
        for _ in range(2):  # The second is answered by the fast path.
            async with through(
                gate, ca, f"https://{INDEX}/{path}", headers={"Accept": accept}
            ) as page:
                assert url in await page.text()
    assert FILES not in (await gate.simple("demo")).text
    for suffix, content in (("", dist.data), (".metadata", dist.metadata)):
        async with through(gate, ca, url + suffix) as file:
            assert await file.read() == content


async def test_the_proxys_token_is_checked_like_any_other(serve, upstream, ca):
    upstream.add(wheel("demo", "1.0"))
    gate = await serve(more=table(ca))
    reader, other = await gate.token("read:main:*", name="reader"), await gate.token("read:local:x")

    async def status(token):
        async with through(gate, ca, f"https://{INDEX}/simple/demo/", token=token) as response:
            return response.status

    tokens = (reader, reader, None, "wg_wrong", other)
    assert [await status(token) for token in tokens] == [200, 200, 401, 401, 403]
    assert (await gate.request("DELETE", "/-/api/tokens/reader")).status == 200
    assert await status(reader) == 401


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/legacy/"),
        ("POST", "/pypi"),
        ("GET", "/"),
        ("GET", "/-/sign-in"),
        ("GET", "/-/search"),
    ],
)
async def test_only_packages_are_served_under_the_names(serve, ca, method, path):
    gate = await serve(more=table(ca))
    async with through(gate, ca, f"https://{INDEX}{path}", method) as response:
        assert (response.status, "only serves packages" in response.reason) == (403, True)


async def connect(gate, *pieces):
    reader, writer = await asyncio.open_connection("127.0.0.1", gate.port)
    for piece in pieces:
        writer.write(piece.encode())
        await asyncio.sleep(0.01)
    line = await reader.readline()
    writer.close()
    return line.decode()


async def test_it_tunnels_nowhere(serve, upstream, ca):
    gate = await serve(more=table(ca))
    for target in (
        f"127.0.0.1:{upstream.port}",
        f"{INDEX}:22",
        f"upload.{INDEX}:443",
        INDEX,
        "\x00",
    ):
        line = await connect(gate, f"CONNECT {target} HTTP/1.1\r\n\r\n")
        assert f"403 This gateway is a proxy only for {INDEX} and {FILES}" in line
    assert "403" in await connect(gate, f"CONNECT {INDEX}:443 HTTP/1.1\r\nA: {'a' * 9000}")
    assert "200" in await connect(gate, f"CONNECT {INDEX.upper()}:443 HTTP/1.0\r\n", "\r\n")
    assert upstream.requests == []

    await gate.running.reload(replace(gate.settings, public_names=None))
    assert "404" in await connect(gate, f"CONNECT {INDEX}:443 HTTP/1.1\r\nHost: a\r\n\r\n")


class Loopback(AbstractResolver):
    async def resolve(self, host, port=0, family=socket.AF_INET):
        address = {"hostname": host, "host": "127.0.0.1", "port": port}
        return [address | {"family": socket.AF_INET, "proto": 0, "flags": 0}]

    async def close(self):
        pass


async def test_split_dns_gets_the_certificate_by_name(serve, upstream, ca, tmp_path):
    upstream.add(wheel("demo", "1.0"))
    own = Authority(tmp_path)
    gate = await serve(top=f'tls_cert = "{own.cert_file}"', more=table(ca, 'index = "pypi"'))
    connector = aiohttp.TCPConnector(
        resolver=Loopback(), ssl=ssl.create_default_context(cafile=ca.ca)
    )
    async with aiohttp.ClientSession(connector=connector) as session:
        page = await session.get(f"https://{INDEX}:{gate.port}/simple/demo/")
        assert f"https://{FILES}/packages/" in await page.text()
    gate.scheme, gate.ssl = "https", own.client()
    assert await gate.is_ok("/-/health")


@pytest.mark.parametrize("host", ["bank.example", f"upload.{INDEX}", INDEX])
async def test_the_ca_can_vouch_for_no_other_name(tmp_path, host):
    ca = certificates.authority(ca_key := certificates.new_key(), [INDEX, FILES])
    cert = certificates.for_server(key := certificates.new_key(), [host], ca, ca_key)
    (file := tmp_path / "cert").write_bytes(
        certificates.certificate_pem(cert) + certificates.key_pem(key)
    )
    (serving := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(file)
    trust = ssl.create_default_context(cadata=certificates.certificate_pem(ca).decode())
    async with await asyncio.start_server(
        lambda _, w: w.close(), "127.0.0.1", ssl=serving
    ) as server:
        address = server.sockets[0].getsockname()
        opening = asyncio.open_connection(*address, ssl=trust, server_hostname=host)
        if host == INDEX:
            (await opening)[1].close()
        else:
            with pytest.raises(ssl.SSLCertVerificationError, match="subtree violation"):
                await opening


def test_renewing_keeps_the_ca(ca):
    trusted, first = ca.ca.read_bytes(), ca.cert.read_bytes()
    assert issue(ca.ca.parent, [INDEX, FILES]).is_renewal
    assert (ca.ca.read_bytes() == trusted, ca.cert.read_bytes() == first) == (True, False)
    assert [file.stat().st_mode & 0o077 for file in (ca.ca_key, ca.cert)] == [0, 0]
    with pytest.raises(Conflict, match="for other names"):
        issue(ca.ca.parent, [INDEX])
    with pytest.raises(Invalid, match="not a host name"):
        issue(ca.ca.parent, [f"https://{INDEX}/"])
    ca.ca_key.unlink()
    with pytest.raises(ConfigError, match=r"ca\.key"):
        issue(ca.ca.parent, [INDEX, FILES])
    assert ca.ca.read_bytes() == trusted


async def test_settings_that_cannot_work_are_refused(serve, ca, tmp_path):
    other = issue(tmp_path / "other", [INDEX])
    for problem, lines in (
        (f"is not for {FILES}", {"more": table(other)}),
        ("which is not an exposed index", {"more": table(ca, 'index = "none"')}),
        ("more than one index", {"more": table(ca), "pypi": f'hostnames = ["{INDEX}"]'}),
        ("not a host name", {"more": table(ca).replace(FILES, f"{FILES}:443")}),
    ):
        with pytest.raises(ConfigError, match=problem):
            await serve(**lines)
