"""wheelgate login and logout."""

import asyncio
import configparser
import netrc
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gateway.web.visitor import signed_in, through_sso
from tests.support.dists import wheel
from tests.support.programs import BIN, WHEELGATE, environment, install, run
from wheelgate.core.errors import ConfigError, Invalid
from wheelgate.core.login_codes import code_of, read_code
from wheelgate.gateway.cli.saved_logins import SavedLogin

NETRC = "# mine\r\nmachine git.example\r\n login me\r\n password hush\r\ndefault password y"
PYPIRC = "# mine\r\n[distutils]\r\nindex-servers =\r\n  pypi\r\n  main\r\n\r\n[main]\r\na = b\r\n"


async def log_in(base, home, approve):
    """Runs the command while `approve` deals with its code."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        WHEELGATE, "login", base, cwd=home, env=environment(home), stdout=pipe, stderr=pipe
    )
    try:
        line = (await process.stderr.readline()).decode()
        await approve(re.search(r"\w{4}(-\w{4}){3}", line)[0])
        out, err = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0, err
    return out.decode()


async def use_every_client(gate, home):
    for dist in (wheel("acme", "1.0"), wheel("acme", "2.0")):
        (home / dist.filename).write_bytes(dist.data)
    await run(BIN / "twine", "upload", "-r", "main", wheel("acme", "1.0").filename, cwd=home)
    publish = ["publish", "--publish-url", f"{gate.base}/main/", wheel("acme", "2.0").filename]
    await run(BIN / "uv", *publish, cwd=home)
    for tool in ("pip", "uv"):
        assert await install(tool, gate.index_url(token=None), "acme", cwd=home) == {"acme": "2.0"}


@pytest.mark.services
async def test_login_serves_pip_uv_and_twine_and_logout_undoes_it(serve, issuer, tmp_path):
    gate, issuer.people["dev"] = await serve(**issuer.settings()), ["engineering"]

    async def approve(code):
        visitor, page = await through_sso(gate, issuer, "dev", place="-/login")
        assert (await visitor.submit(page, "/login", code=code[1:])).status == 400
        assert "Approved" in (await visitor.submit(page, "/login", code=code.lower())).text

    assert "Logged in as dev" in await log_in(gate.base, tmp_path, approve)
    await use_every_client(gate, tmp_path)
    token = netrc.netrc(tmp_path / ".netrc").authenticators("127.0.0.1")[2]
    assert (tmp_path / ".netrc").stat().st_mode & 0o777 == 0o600
    await run(WHEELGATE, "logout", cwd=tmp_path)
    assert (await gate.simple("acme", token=token)).status == 401
    assert not any(token in (tmp_path / name).read_text() for name in (".netrc", ".pypirc"))


async def test_an_approval_gives_one_token_and_only_a_person_can_give_it(serve, issuer):
    gate, issuer.people["dev"] = await serve(**issuer.settings()), ["engineering"]

    async def collect(secret):
        body = {"secret": secret, "name": "laptop"}
        return (await gate.request("POST", "/-/api/login", json=body, token=None)).status

    assert (await (await signed_in(gate)).post("/-/login", code=code_of("s"))).status == 403
    assert await collect("s") == 202
    await (await through_sso(gate, issuer, "dev"))[0].post("/-/login", code=code_of("s"))
    assert await collect(code_of("s")) == 202
    assert sorted(await asyncio.gather(collect("s"), collect("s"))) == [201, 202]


def test_other_logins_and_comments_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("NETRC")
    saved = SavedLogin("https://gate.example")
    saved.netrc.write_bytes(NETRC.encode())
    saved.pypirc.write_bytes(PYPIRC.encode())
    for token in ("wg_old", "wg_new"):
        assert saved.save(token, ["main", "local"]) == ["gate.example-main", "local"]
    hosts = netrc.netrc(saved.netrc).hosts
    assert (hosts["gate.example"][2], hosts["git.example"][2]) == ("wg_new", "hush")
    parser = configparser.RawConfigParser()
    parser.read(saved.pypirc)
    assert parser["distutils"]["index-servers"].split() == [
        "gate.example-main",
        "local",
        "pypi",
        "main",
    ]
    assert parser["local"]["password"] == "wg_new"
    saved.remove()
    assert (saved.netrc.read_bytes(), saved.pypirc.read_bytes()) == (
        NETRC.encode(),
        PYPIRC.encode(),
    )
    with pytest.raises(ConfigError, match="another login"):
        SavedLogin("https://git.example").require_room()


@given(st.text())
def test_a_code_survives_typing(secret):
    code = code_of(secret)
    assert read_code(code.lower().replace("-", " ").replace("o", "0")) == code
    with pytest.raises(Invalid):
        read_code(code[:-1] + ("A" if code[-1] != "A" else "B"))
