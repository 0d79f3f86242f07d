"""Commands through --url: the same as beside the store, and no more than the caller may do."""

import asyncio
import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import click
import pytest
from aiohttp import web
from click.testing import CliRunner

from tests.support.dists import wheel
from tests.support.programs import WHEELGATE, Authority, eventually, run
from tests.test_manual import ROOT, commands
from wheelgate.core.errors import WheelgateError
from wheelgate.gateway.cli import cli
from wheelgate.gateway.cli.remote import places, streaming
from wheelgate.gateway.cli.saved_logins import SavedLogin
from wheelgate.store.store import DATABASE_FILE

SCRIPT = [
    *("settings show", "settings history", "settings rollback 1", "apply indexes.toml"),
    "import other ORIGIN/local/simple/ --own *",
    *("block lib==1.0 --reason Bad", "block --list", "exposures", "unblock lib==1.0"),
    *("waive main lib --for 1d --reason Fix", "waive --list", "unwaive main lib"),
    *("yank local acme 1.0 --reason Brûlé", "unyank local acme --json", "delete local acme 1.0"),
    *("undelete local acme 1.0", "hide main lib", "explain main acme --all", "unhide main lib"),
    *("restore local acme 1.0", "promote local other acme 1.0", "release-name local acme"),
    *("refresh main lib", "who lib", "report --format csv", "prune local", "gc --dry-run"),
    *("unpin --all", "misses --clear", "check", "check --repair", "bundle status", "purge lib"),
    *("token create ci --grant read:local:*", "token rotate ci", "token list --user alice"),
    *("token revoke ci", "user list", "user disable alice", "user enable alice"),
    *("mirror sync copy", "mirror rollover"),
]
MISTAKES = ["yank local", "token create x --expires soon", "block", "explain absent lib"]


@pytest.fixture(autouse=True)
def laptop(tmp_path, monkeypatch):
    (home := tmp_path / "laptop").mkdir()
    monkeypatch.chdir(home)
    monkeypatch.setenv("NETRC", str(home / ".netrc"))
    return home


async def wheelgate(*arguments, **variables):
    """Its exit status, standard output and standard error."""
    env = {f"WHEELGATE_{name.upper()}": value for name, value in variables.items()}
    words = list(map(str, arguments))
    ran = await asyncio.to_thread(CliRunner().invoke, cli, words, env=env, prog_name="wheelgate")
    if isinstance(ran.exception, WheelgateError):
        return 1, ran.stdout, f"{ran.stderr}Error: {ran.exception}\n"
    assert ran.exception is None or isinstance(ran.exception, SystemExit), ran.exc_info
    return ran.exit_code, ran.stdout, ran.stderr


async def remotely(gate, line, token=None):
    return await wheelgate("--url", gate.base, *line.split(), token=token or gate.admin)


async def called(gate, *arguments, token=..., **fields):
    """The exit status and all the text, with no client in between."""
    body = {"arguments": arguments, **fields}
    outputs = (await gate.request("POST", "/-/api/commands", json=body, token=token)).json()
    return outputs[-1].get("exit"), "".join(each.get("text", "") for each in outputs)


@pytest.fixture
async def filled(serve, upstream, laptop):
    (laptop / "indexes.toml").write_text("[index.team]\nhosted = true")
    upstream.add(lib := wheel("lib"))
    origin = await serve(local="anonymous_read = true")
    await origin.publish(wheel("copied"))
    more = f'[index.other]\nhosted = true\n[index.copy]\nfollow = "{origin.base}/local/"'
    gate = await serve(more=more, pypi='policy.deny = ["bad"]', top="read_ahead = 0")
    gate.origin = origin
    await gate.publish(wheel("acme"))
    await gate.get(lib.path("main"))
    await gate.person("alice")
    await gate.running.app.indexes.follower("copy").sync()
    await gate.running.usage.flush_if_possible()
    return gate


def script(gate):
    return [line.replace("ORIGIN", gate.origin.base) for line in SCRIPT]


def rows(gate, query):
    with closing(sqlite3.connect(gate.data / DATABASE_FILE)) as db:
        return db.execute(query).fetchall()


def test_every_command_has_one_place_and_the_manual_says_which():
    names = {path.partition(" ")[2] for path, _ in commands()}
    assert {places.split(line.split()).name for line in SCRIPT} == places.REMOTE
    assert names >= places.REMOTE | places.STORELESS | places.OWN_SETTINGS
    assert not places.REMOTE & places.STORELESS
    marks = re.findall(r"^\| (`.*) \| (\w+) \| ", (ROOT / "docs/commands.md").read_text(), re.M)
    for name in names:
        place = "Yes" if name in places.REMOTE else "Here" if name in places.STORELESS else "No"
        marked = {mark for cell, mark in marks if re.search(f"`{name}[ `]", cell)}
        assert marked == ({"Yes", "No"} if name == "import" else {place}), name


def test_no_remote_command_prints_on_the_server_or_acts_as_its_operator():
    for path, command in commands():
        if (name := path.partition(" ")[2]) in places.REMOTE:
            source = Path(sys.modules[command.callback.__module__].__file__).read_text()
            assert not re.findall(r"OPERATOR|click\.(?:s?echo|confirm|prompt)|\bprint\(", source)
            has_file = any(isinstance(each.type, click.File) for each in command.params)
            assert name in places.SENDS_FILES or not has_file


async def test_an_admin_gets_what_the_operator_gets_and_events_name_them(filled, tmp_path):
    twin = tmp_path / "twin"
    shutil.copytree(filled.folder, twin, ignore=shutil.ignore_patterns(f"{DATABASE_FILE}*"))
    rows(filled, f"VACUUM INTO '{twin / filled.data.name / DATABASE_FILE}'")
    ((name,),) = rows(filled, "SELECT name FROM tokens")
    ((before,),) = rows(filled, "SELECT max(id) FROM events")

    def steady(ran):
        varying = rf"wg_\w+|\d\d:\d\d:\d\d[.\d]*|{re.escape(name)}|command line"
        return [re.sub(" +", " ", re.sub(varying, "*", str(each))) for each in ran]

    failed = {}
    for line in script(filled) + MISTAKES:
        here = await wheelgate(*line.split(), "--config", twin / "wheelgate.toml")
        assert steady(await remotely(filled, line)) == steady(here), line
        failed |= {line: here[2]} if here[0] else {}
    assert set(failed) == {
        "release-name local acme",
        "settings rollback 1",
        "apply indexes.toml",
        *MISTAKES,
    }
    assert rows(filled, f"SELECT DISTINCT actor FROM events WHERE id > {before}") == [(name,)]


async def test_whoever_lacks_the_grant_is_refused_and_changes_nothing(filled):
    weak = await filled.token("write:other:*")
    await filled.token("read:local:*", name="ci")
    before = rows(filled, "SELECT * FROM events")
    for line in script(filled):
        status, out, err = await remotely(filled, line, weak)
        assert (line, status, out) == (line, 1, "")
        assert re.match("Error: (This token lacks|Only its owner)", err), line
        body = {"arguments": line.split()}
        assert (
            await filled.request("POST", "/-/api/commands", json=body, token=None)
        ).status == 401
    assert rows(filled, "SELECT * FROM events") == before


async def test_an_index_with_no_url_is_only_its_admins(serve, upstream):
    gate = await serve(pypi="exposed = false")
    upstream.add(wheel("lib"))
    reader = await gate.token("read:*:*")
    assert (await remotely(gate, "explain main lib", reader))[0] == 0
    assert "no index named 'pypi'" in (await remotely(gate, "explain pypi lib", reader))[2]
    assert (await remotely(gate, "explain pypi lib"))[0] == 0


async def test_the_other_commands_are_refused_by_client_and_server(gate, laptop):
    for name in {path.partition(" ")[2] for path, _ in commands()} - places.REMOTE:
        refusal = f"Error: wheelgate {name} cannot be run through a URL: it "
        status, text = await called(gate, *name.split())
        assert (status, text[: len(refusal)]) == (1, refusal)
        if name not in places.STORELESS:
            assert (await remotely(gate, name))[2].startswith(refusal)
        if name not in places.STORELESS | places.OWN_SETTINGS:
            assert (await wheelgate(*name.split(), url=gate.base))[2].startswith(refusal)
    assert list(laptop.iterdir()) == []


@pytest.mark.parametrize(
    "line",
    [
        "gc --keep F",
        "gc F",
        "import local F",
        "import pypi --seed F",
        "token list --config F",
        "token --data-dir F list",
        "misses --config=F",
    ],
)
async def test_no_argument_names_a_file_of_the_server(gate, line):
    status, text = await called(gate, *line.replace("F", str(gate.file)).split())
    assert (status, "would name the server's files" in text) == (1, True)


async def test_an_import_uses_the_client_s_secrets_and_never_the_server_s(
    serve, monkeypatch, laptop
):
    gate, origin = await serve(), await serve()
    await origin.publish(wheel("copied"))
    line = f"import local {origin.base}/local/simple/ --own copied"
    # The server is this process, so these are its own too.
    (laptop / ".netrc").write_text(f"machine 127.0.0.1 login __token__ password {origin.admin}")
    (laptop / "secret").write_bytes(f"\ufeff{origin.admin}\r\n".encode())
    monkeypatch.setenv("SECRET", origin.admin)
    assert "check the credentials" in (await remotely(gate, line))[2]
    for option in ("--password-file=secret", "--token-file secret", "--token-env SECRET"):
        assert await called(gate, *f"{line} {option}".split()) == (None, "")
        status, out, _ = await remotely(gate, f"{line} {option}")
        assert (status, "0 differ" in out) == (0, True)
    assert await gate.versions("copied", "local") == ["1.0"]
    assert "ABSENT, which is not set" in (await remotely(gate, f"{line} --token-env ABSENT"))[2]
    assert "Cannot read absent" in (await remotely(gate, f"{line} --token-file absent"))[2]
    (laptop / "secret").write_bytes(b"x" * 2_000_000)
    assert "too large" in (await remotely(gate, f"{line} --token-file secret"))[2]


async def test_settings_are_applied_from_the_client_s_file(serve, upstream, laptop):
    gate = await serve("offline = true", env={"WHEELGATE_UPSTREAM": upstream.url})
    (laptop / "team.toml").write_bytes(b"\xef\xbb\xbf[index.team]\r\nhosted = true\r\n")
    assert await called(gate, "apply", str(laptop / "team.toml")) == (None, "")
    assert "nothing was applied" in (await remotely(gate, "apply team.toml --dry-run"))[1]
    assert "Applied revision 1" in (await remotely(gate, "apply team.toml"))[1]
    assert (await remotely(gate, "token create ci --grant read:team:*"))[0] == 0
    assert await gate.is_ok("/team/simple/")
    text = "[index.team]\nhosted = true\n[index.more]\nhosted = true"
    words, env = ["--url", gate.base, "apply", "-"], {"WHEELGATE_TOKEN": gate.admin}
    piped = await asyncio.to_thread(CliRunner().invoke, cli, words, input=text, env=env)
    assert "Applied revision 2" in piped.stdout
    assert "Applied revision 3" in (await remotely(gate, "settings rollback 1"))[1]
    for line in ("settings show", "settings history"):
        assert await remotely(gate, line) == await wheelgate(*line.split(), "--config", gate.file)


async def test_which_store_a_command_uses(gate, laptop):
    remote = {"url": gate.base, "token": gate.admin}
    assert "admin:*:*" in (await wheelgate("token", "list", **remote))[1]
    assert (await wheelgate("key", "create", "k", **remote))[0] == 0
    assert "settings are good" in (await wheelgate("config", "check", **remote))[1]
    for line in ("--data-dir d token list", "token --data-dir d list", "token list --data-dir=d"):
        status, out, _ = await wheelgate(*line.split(), **remote)
        assert (status, "admin" in out) == (0, False)
        assert "--url cannot go with" in (await remotely(gate, line))[2]
    _, out, err = await wheelgate("token", "list", data_dir="d", **remote)
    assert ("admin" in out, "store of WHEELGATE_DATA_DIR" in err) == (False, True)
    for reason in ("--help", "--config"):
        assert (await wheelgate("block", reason[2:], "--reason", reason, **remote))[0] == 0
        assert reason in (await remotely(gate, "block --list"))[1]
    for line in ("yank --help", "token --help", "backup create --help"):
        assert await wheelgate(*line.split(), url="https://") == await wheelgate(*line.split())
    assert "Example: wheelgate yank" in (await called(gate, "yank", "--help"))[1]


async def test_where_the_token_comes_from_and_goes(gate):
    assert "wheelgate login" in (await wheelgate("misses", url=gate.base))[2]
    assert "valid" in (await remotely(gate, "misses", "wg_wrong"))[2]
    SavedLogin(gate.base).save(gate.admin, [])
    assert await wheelgate("misses", url=f"{gate.base}/") == (0, "", "")
    for url in ("http://gateway.example", ""):
        assert "https://" in (await wheelgate("--url", url, "misses", token=gate.admin))[2]


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (200, '[\n{"text":"Half\\n"},\n', "cut short"),
        (200, '[\n{"exit":', "cut short"),
        (200, '[\n{"needs_variable":"HOME"}\n]', "does not send"),
        (200, '[\n{"needs_file":".netrc"}\n]', "does not send"),
        (404, '{"error":"There is nothing at this URL"}', "older than this one"),
        (307, "", "answered 307"),
        (504, "", "all, some or none"),
    ],
)
async def test_an_answer_with_no_exit_status_is_a_failure(aiohttp_server, status, body, said):
    async def answer(request):
        headers = {"Content-Type": "application/json", "Location": "/elsewhere"}
        return web.Response(status=status, body=body.encode(), headers=headers)

    (app := web.Application()).router.add_post("/-/api/commands", answer)
    url = str((await aiohttp_server(app)).make_url(""))
    code, _, err = await wheelgate("import", "HOME", "x", url=url, token="wg_x")
    assert (code, said in err) == (1, True)


async def test_limits_and_other_releases(gate):
    for body, status in (
        ({"arguments": ["misses"], "protocol": 2}, 400),
        ({"arguments": ["x"] * 1001}, 413),
        ({"arguments": ["x" * 3_000_000]}, 413),
        ({"arguments": "misses"}, 400),
    ):
        assert (await gate.request("POST", "/-/api/commands", json=body)).status == status
    status, text = await called(gate, "newer", version="99")
    assert (status, "No such command" in text, "this is 99" in text) == (2, True, True)
    assert (await called(gate))[0] == 2


async def test_commands_at_once_keep_their_own_output(gate):
    names = [f"lib{number}" for number in range(streaming.AT_ONCE)]
    ran = await asyncio.gather(*(called(gate, "block", n, "--reason", "Bad") for n in names))
    assert ran == [(0, f"Blocked {name}\n") for name in names]


async def test_a_long_command_is_kept_alive_counted_and_ends_with_its_client(filled, monkeypatch):
    monkeypatch.setattr(streaming, "HEARTBEAT", 0.01)
    monkeypatch.setattr(streaming, "AT_ONCE", 1)
    options = {"json": {"arguments": ["mirror", "sync", "copy"]}}
    async with filled.running.app.indexes.follower("copy").alone():
        async with filled.open("POST", "/-/api/commands", **options) as response:
            assert [await response.content.readline() for _ in range(3)] == [b"[\n", b"\n", b"\n"]
            assert "try again" in (await remotely(filled, "misses"))[2]
            response.close()
        await eventually(lambda: not streaming._running[True])
        assert (await remotely(filled, "misses"))[0] == 0
        cut = asyncio.create_task(remotely(filled, "mirror sync copy"))
        await eventually(lambda: streaming._running[True])
        await filled.running.server.shut_down(0.01)
        status, _, err = await cut
    assert (status, "all, some or none" in err) == (1, True)


async def test_progress_reaches_the_client(filled):
    reply = await filled.request("POST", "/-/api/commands", json={"arguments": ["check"]})
    assert reply.json()[0]["progress"]["label"] == "Files"


async def test_over_https_the_certificate_is_checked(serve, tmp_path, monkeypatch):
    authority = Authority(tmp_path)
    gate = await serve(top=f'tls_cert = "{authority.cert_file}"')
    gate.scheme = "https"
    assert "certificate verify failed" in (await remotely(gate, "misses"))[2]
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.ca_file))
    assert await remotely(gate, "misses") == (0, "", "")


async def test_the_client_loads_no_store(gate, laptop):
    env = {"WHEELGATE_TOKEN": gate.admin, "PYTHONPROFILEIMPORTTIME": "1"}
    ran = await run(WHEELGATE, "--url", gate.base, "token", "list", "--json", cwd=laptop, env=env)
    assert json.loads(ran.out)[0]["grants"] == ["admin:*:*"]
    assert "remote.client" in ran.err
    assert not re.findall(r"sqlalchemy|aiohttp|wheelgate\.store", ran.err)
