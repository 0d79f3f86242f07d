"""netrc files, secrets and proxy variables as machines have them."""

import pytest
from yarl import URL

from tests.support.upstream import reply
from tests.upstream.test_networks import LIB, StubResolver, sent
from wheelgate.config.indexes import CachedSettings
from wheelgate.core.errors import ConfigError
from wheelgate.upstream.http.client import Client
from wheelgate.upstream.http.credentials import Credentials, basic
from wheelgate.upstream.http.proxies import Proxies

OURS = "https://upstream.example/simple/"
ENTRY = b'machine Upstream.example login u password "#p \\"q"\n'


@pytest.fixture
def netrc(tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    return tmp_path / "netrc"


@pytest.mark.parametrize(
    "other",
    [
        b"\xef\xbb\xbf",
        b"machine git.example\r\n  protocol https\r\n  port 22 login a password default\r\n",
        b"# caf\xe9: don't\nmacdef init\nmachine upstream.example login x\n\n",
        b"machine git.example force yes\n",
    ],
)
def test_other_entries_in_netrc_cost_nothing(netrc, other):
    netrc.write_bytes(other + ENTRY + other.removeprefix(b"\xef\xbb\xbf") + b"default login d")
    credentials = Credentials("pypi", CachedSettings(upstream=(OURS,)))
    assert credentials.header_for(URL(OURS)) == basic("u", '#p "q')


def test_a_netrc_in_utf_16_is_not_taken_for_an_empty_one(netrc):
    netrc.write_text(ENTRY.decode(), "utf-16")
    with pytest.raises(ConfigError, match="not UTF-8"):
        Credentials("pypi", CachedSettings(upstream=(OURS,)))


async def test_a_redirect_s_target_gets_its_own_netrc_entry(serve, upstream, new_upstream, netrc):
    netrc.write_text("machine localhost login u password p")
    gate, storage = await serve(pypi='token = "t"'), await new_upstream()
    upstream.add(LIB), storage.add(LIB)
    target = f"http://localhost:{storage.port}{storage.path(LIB)}"
    upstream.script(upstream.path(LIB), reply(status=302, headers={"Location": target}))
    assert (await gate.get(LIB.path("main"))).body == LIB.data
    assert (sent(upstream), sent(storage)) == ({"Bearer t"}, {basic("u", "p")})


async def test_a_public_upstream_cannot_borrow_a_netrc_entry(upstream, netrc, monkeypatch):
    netrc.write_text("machine other.example login u password p")
    for module in ("client", "address_guard"):
        monkeypatch.setattr(f"wheelgate.upstream.http.{module}.is_public", lambda _: True)
    settings = CachedSettings(upstream=("http://upstream.example/",))
    client = Client("pypi", settings, resolver=StubResolver())
    await client.read(f"http://other.example:{upstream.port}/simple/", {}, 1000)
    await client.close()
    assert sent(upstream) == {None}


def test_credentials_follow_an_upgrade_to_https_and_no_downgrade(netrc):
    netrc.write_bytes(ENTRY)
    plain = OURS.replace("https", "http")
    assert Credentials("a", CachedSettings(upstream=(plain,))).header_for(URL(OURS))
    secure = Credentials("a", CachedSettings(upstream=(OURS,)))
    assert not (secure.header_for(URL(plain)) or secure.header_for_other_host(URL(plain)))


@pytest.mark.parametrize(
    ("key", "header"), [("token_file", "Bearer s t"), ("password_file", basic("__token__", "s t"))]
)
def test_space_around_a_secret_in_a_file_is_not_sent(tmp_path, key, header):
    (tmp_path / "secret").write_bytes(b"s t \t\r\n \r\n")
    settings = CachedSettings(upstream=(OURS,), **{key: tmp_path / "secret"})
    assert Credentials("pypi", settings).header_for(URL(OURS)) == header


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("a.example, 127.0.0.0/8", "127.0.0.1:81", True),
        ("10.1.2.3/8", "10.9.9.9", True),
        ("10.0.0.0/8", "192.0.2.1", False),
        ("fd00::/8", "[fd00::1]", True),
        ("[::1]", "[::1]:81", True),
        ("*.A.example b.example", "x.a.example", True),
        (".a.example", "a.example", True),
        ("a.example", "nota.example", False),
        ("a.example:81", "a.example:81", True),
        ("a.example:81", "a.example", False),
        ("a.example,*", "b.example", True),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, host, is_direct):
    monkeypatch.setenv("HTTP_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (Proxies().for_url(URL(f"http://{host}/")) is None) == is_direct
