"""Settings that are missing never loosen anything, and no command works on the wrong store."""

import signal

import pytest

from tests.gateway.web.visitor import signed_in
from tests.support.dists import wheel
from tests.support.programs import WHEELGATE, eventually, run
from wheelgate.core.errors import ConfigError

DENY = '[index.pypi.policy]\ndeny = ["lib"]'


async def test_lost_settings_stay_in_force_and_stop_the_next_start(serve, upstream):
    upstream.add(wheel("lib"))
    gate = await serve(more=DENY, process=True)
    for text, reason in [("", "is empty"), ("port = 1", "names any index"), (None, "Cannot read")]:
        gate.file.unlink() if text is None else gate.file.write_text(text)
        gate.process.send_signal(signal.SIGHUP)
        await eventually(lambda: reason in gate.log)  # noqa: B023
        assert (await gate.simple("lib")).status == 403
    assert "Reloaded" not in gate.log
    await gate.stop()
    for command in (("serve", "--port", "0"), ("explain", "main", "lib")):
        refused = await gate.command(*command, "--data-dir", gate.data, check=False)
        assert (refused.code, str(gate.file) in refused.err) == (1, True)


@pytest.mark.parametrize(
    "more",
    [
        '[index.bad]\nlayers = ["pypi", "local"]',
        '[index.team]\nhosted = true\n[index.bad]\nlayers = ["main", "team"]',
        '[index.bad]\nlayers = ["pypi", "team"]\n[index.team]\nfollow = "{url}"',
        '[index.bad]\nlayers = ["main", "team"]\n[index.team]\nupstream = "{url}"\ntoken = "t"',
    ],
)
async def test_a_public_layer_cannot_stand_before_a_private_one(serve, upstream, more):
    with pytest.raises(ConfigError, match=r"index.bad.layers asks the public pypi before"):
        await serve(more=more.format(url=upstream.url))


async def test_config_check_finds_a_public_layer_that_comes_first(gate):
    gate.file.write_text(gate.file.read_text().replace('"local", "pypi"', '"pypi", "local"'))
    refused = await gate.command("config", "check", check=False)
    assert (refused.code, "put local first" in refused.err) == (1, True)


async def test_an_overlay_cannot_claim_to_open_a_private_layer(serve):
    with pytest.raises(ConfigError, match="its layer local needs a token"):
        await serve(main="anonymous_read = true")


async def test_only_a_command_that_begins_a_store_makes_one_unasked(tmp_path):
    for command in (("token", "create", "ci", "--grant", "admin"), ("backup", "create", "b")):
        refused = await run(WHEELGATE, *command, cwd=tmp_path, check=False)
        assert (refused.code, refused.out, "There is no store" in refused.err) == (1, "", True)
    assert list(tmp_path.iterdir()) == []
    wheel("acme").save(tmp_path / "wheels")
    begun = await run(WHEELGATE, "import", "local", "wheels", cwd=tmp_path)
    assert "Making a new store" in begun.err
    assert (await run(WHEELGATE, "token", "list", cwd=tmp_path)).err == ""


async def test_an_empty_store_is_not_made_to_be_backed_up(tmp_path):
    (tmp_path / "wheelgate.toml").write_text("port = 1")
    assert (await run(WHEELGATE, "backup", "create", "b", cwd=tmp_path, check=False)).code == 1


async def test_a_token_cannot_take_the_system_s_name(gate):
    asked = {"name": "Retention", "grants": ["admin"]}
    assert (await gate.request("POST", "/-/api/tokens", json=asked)).status == 400


async def test_an_unexpected_failure_is_counted_and_logged(serve, monkeypatch, capsys):
    gate = await serve(top="access_log = true")
    monkeypatch.setattr("wheelgate.formats.simple_render.list_json", None)
    assert (await gate.simple("", "local")).status == 500
    assert "GET /local/simple/ 500" in capsys.readouterr().err
    assert 'kind="listing",status="500"} 1.0' in (await gate.get("/-/metrics")).text


async def test_a_signed_in_browser_is_logged_by_its_token(serve, capsys):
    gate = await serve(top="access_log = true")
    visitor = await signed_in(gate, await gate.token("read:*:*", name="reader"))
    await visitor.get("/-/activity")
    assert "reader GET /-/activity 200" in capsys.readouterr().err
