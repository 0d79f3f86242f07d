"""Jobs, which prove who they are with an ID token."""

import asyncio
import time

import pytest

from tests.support.dists import wheel
from tests.support.gateway import Gateway, standard
from tests.support.issuer import AUDIENCE, GITLAB
from tests.support.programs import BIN, Authority, eventually, install, run
from wheelgate.auth.providers import issuer as issuer_module

ACME = wheel("acme")


async def mint(gate, id_token):
    return await gate.request("POST", "/_/oidc/mint-token", json={"token": id_token}, token=None)


async def test_an_id_token_is_a_password_and_the_journal_names_its_job(serve, issuer, tmp_path):
    gate, token = await serve(**issuer.settings()), issuer.sign()
    (tmp_path / ACME.filename).write_bytes(ACME.data)
    upload = ["upload", "--repository-url", f"{gate.base}/main/", "-u", "__token__", "-p", token]
    await run(BIN / "twine", *upload, ACME.filename, cwd=tmp_path)
    installed = await install("uv", gate.index_url(token=token), "acme", cwd=tmp_path)
    assert installed == {"acme": "1.0"}
    assert (await gate.act("delete", "acme", token=token)).status == 403
    assert (await gate.upload(wheel("other"), token=token)).status == 403
    activity = (await gate.get("/-/api/activity")).text
    assert "acme/app" in activity and "workflow release, run 77" in activity


async def test_each_wrong_part_is_refused_by_name(nodes, issuer):
    gates, now = await nodes(**issuer.settings()), int(time.time())
    wrong = [
        ("iss", {"iss": "https://other.example"}),
        ("aud", {"aud": "other.example"}),
        ("aud", {"aud": None}),
        ("ref is 'refs/heads/main'", {"ref": "refs/heads/main"}),
        ("repository is missing", {"repository": None}),
        ("exp", {"exp": now - 1}),
        ("exp", {"exp": None}),
        ("iat", {"iat": now - 90_000}),
        ("nbf", {"nbf": now + 600}),
        ("algorithm", {"algorithm": "none"}),
        ("algorithm", {"algorithm": "HS256"}),
        ("algorithm", {"algorithm": "RS512"}),
        ("signature", {"key": "stolen", "kid": "first"}),
        ("key id", {"key": "stolen"}),
    ]
    for gate in set(gates):
        for cause, changes in wrong:
            token = issuer.sign(**changes)
            direct, minted = await gate.simple("", token=token), await mint(gate, token)
            assert (direct.status, minted.status) == (401, 401), changes
            assert cause in direct.text and cause in minted.text
        assert (await gate.simple("", token=issuer.sign())).status == 200
    assert (await gates[0].simple("", token="a.b.c")).status == 401


async def test_a_minted_token_works_on_every_node_until_it_is_burnt(nodes, issuer):
    first, second = await nodes(**issuer.settings())
    made = (await mint(first, issuer.sign())).json()
    assert made["expires"] == pytest.approx(time.time() + 900, abs=30)
    assert (await second.upload(ACME, token=made["token"])).status == 200
    for secret in (first.admin, made["token"]):
        burnt = await first.request("POST", "/_/oidc/burn-token", json={"token": secret})
        assert burnt.status == 202

    async def is_refused():
        return (await second.simple("acme", token=made["token"])).status == 401

    await eventually(is_refused)
    assert (await first.simple("acme")).status == 200


async def test_keys_follow_rotation_and_strangers_cannot_flood_the_issuer(
    serve, issuer, monkeypatch
):
    gate = await serve(**issuer.settings())
    forged = [issuer.sign(kid=f"made-up-{number}") for number in range(20)]
    replies = await asyncio.gather(*(gate.simple("", token=token) for token in forged))
    assert ({reply.status for reply in replies}, issuer.requests.count("/keys")) == ({401}, 1)
    issuer.is_down = True
    assert (await gate.simple("", token=issuer.sign())).status == 200
    monkeypatch.setattr(issuer_module, "MIN_INTERVAL", 0)
    issuer.keys = ["second"]
    assert (await gate.simple("", token=issuer.sign())).status == 503
    issuer.is_down = False
    assert (await gate.simple("", token=issuer.sign())).status == 200
    assert (await gate.simple("", token=issuer.sign(key="first", jti="new"))).status == 401


async def test_uv_publishes_as_a_github_job_and_as_a_gitlab_job(upstream, issuer, tmp_path):
    authority, lines = Authority(tmp_path), issuer.settings()
    lines["top"] += f'tls_cert = "{authority.cert_file}"'
    gate = Gateway(tmp_path / "gate", standard(upstream.url, **lines))
    gate.scheme, gate.ssl = "https", authority.client()
    github = {
        "GITHUB_ACTIONS": "true",
        "ACTIONS_ID_TOKEN_REQUEST_URL": f"{issuer.url}/github",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "runner",
    }
    variable = f"{AUDIENCE.upper().replace('.', '_')}_ID_TOKEN"

    async def publish(dist, env):
        (tmp_path / dist.filename).write_bytes(dist.data)
        options = ["--trusted-publishing", "always", "--publish-url", f"{gate.base}/main/"]
        env = env | {"SSL_CERT_FILE": str(authority.ca_file)}
        return await run(
            BIN / "uv", "publish", *options, dist.filename, cwd=tmp_path, env=env, check=False
        )

    await gate.start()
    try:
        assert (ran := await publish(ACME, github)).code == 0, ran.err
        gitlab = {"GITLAB_CI": "true", variable: issuer.sign(GITLAB)}
        assert (ran := await publish(wheel("tool"), gitlab)).code == 0, ran.err
        gitlab[variable] = issuer.sign(GITLAB, project_path="acme/fork")
        assert "project_path is 'acme/fork'" in (await publish(wheel("tool", "2.0"), gitlab)).err
        assert [await gate.versions("acme"), await gate.versions("tool")] == [["1.0"], ["1.0"]]
    finally:
        await gate.stop()
