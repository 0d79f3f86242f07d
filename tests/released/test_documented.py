"""What the first release's manual and deploy/ describe works, or is refused with a listed step."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.airgap.commands import wheelgate
from tests.released.first_release import PROGRAM, FirstRelease
from tests.released.make import HERE
from tests.released.opening import running
from tests.stress.parsers import RECORD
from tests.support.dists import wheel
from tests.support.gateway import Gateway, standard
from tests.support.programs import Authority, run

DOCUMENTED = HERE / "documented"
CHANGELOG = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
URL = "https://upstream.example/simple/"
STAGING = "[index.staging]\nhosted = true\nkeep_prereleases = 1"
VARIABLES = {
    "systemd": {"WHEELGATE_CONFIG": "wheelgate.toml", "WHEELGATE_DATA_DIR": "state"},
    "image": {"WHEELGATE_HOST": "0.0.0.0"},
    "upstream": {"WHEELGATE_UPSTREAM": URL},
    "tables": {"WHEELGATE_PORT": "8382", "WHEELGATE_INDEX__PYPI__TTL": "30s"},
    "lists": {"WHEELGATE_TRUSTED_PROXIES": "127.0.0.1 10.0.0.0/8"},
}
ACCEPTED = [
    *(
        pytest.param(
            path.read_text(),
            {"SECRET": "secret"},
            id=path.stem,
            marks=[pytest.mark.services] * path.stem.startswith("cluster"),
        )
        for path in sorted(DOCUMENTED.glob("*.toml"))
    ),
    *(pytest.param("", variables, id=name) for name, variables in VARIABLES.items()),
]
# Settings, variables, and the words that the refusal shares with its row of the changelog.
REFUSED = [
    (standard(URL).replace('"local", "pypi"', '"pypi", "local"'), {}, "layers"),
    (standard(URL, main="anonymous_read = true"), {}, "anonymous_read"),
    (standard(URL, pypi='policy.min_age_exempt = ["a"]'), {}, "min_age_exempt"),
    (standard(URL, pypi='policy.advisories_refresh = "2h"'), {}, "advisories_refresh"),
    (standard(URL, pypi='token = "a"\nnetrc = "netrc"'), {}, "netrc"),
    (standard(URL, pypi='token = "a"\nusername = "b"'), {}, "username"),
    (standard(URL, pypi='policy.advisories = "none.json"'), {}, "advisories"),
    ("", {"WHEELGATE_TEAM": "a"}, "WHEELGATE_"),
]


def with_named_files(folder):
    Authority(folder)
    for name, text in {
        "secret": "secret\n",
        "netrc": "machine vendor.example login user password secret\n",
        "advisories.json": json.dumps(RECORD),
        "none.json": "[]",
        "database-url": "postgresql://wheelgate@db.example/wheelgate\n",
        "redis-url": "rediss://cache.example:6379/0\n",
    }.items():
        (folder / name).write_text(text)
    return folder


async def check_settings(folder, settings, variables, monkeypatch, code=0):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return await wheelgate(
        Gateway(with_named_files(folder), settings), "config", "check", code=code
    )


@pytest.mark.parametrize(("settings", "variables"), ACCEPTED)
async def test_documented_settings_are_accepted(tmp_path, monkeypatch, settings, variables):
    assert "are good" in (await check_settings(tmp_path, settings, variables, monkeypatch)).out


@pytest.mark.parametrize(("settings", "variables", "word"), REFUSED, ids=[r[2] for r in REFUSED])
async def test_each_refusal_has_its_step(tmp_path, monkeypatch, settings, variables, word):
    assert word in (await check_settings(tmp_path, settings, variables, monkeypatch, 1)).err
    assert re.search(rf"(?m)^\|.*`{word}", CHANGELOG)


@pytest.mark.services
async def test_the_first_release_took_them_all(tmp_path, first_release):
    with_named_files(tmp_path)
    for settings, variables, *_ in [*(each.values for each in ACCEPTED), *REFUSED]:
        (tmp_path / "wheelgate.toml").write_text(settings)
        env = variables | {"PYTHONPATH": str(first_release)}
        assert (await run(*PROGRAM, "config", "check", cwd=tmp_path, env=env)).code == 0


def fields(value, path=""):
    """The path of each key in some JSON."""
    if isinstance(value, list):
        return {field for each in value for field in fields(each, path)}
    if isinstance(value, dict):
        return {path}.union(*(fields(each, f"{path}.{key}") for key, each in value.items()))
    return {path}


async def play_session(gate, command):
    """Returns the JSON fields and the metrics that each line gave."""
    await gate.publish(wheel("acme"), wheel("acme", "2.0"))
    await gate.publish(wheel("acme", "3.0"), index="staging")
    wheel("moved").save(gate.folder / "wheelhouse")
    (gate.folder / "wanted.txt").write_text("lib==1.0\n")
    given = {}
    for line in re.findall(r"(?m)^\w.*", (DOCUMENTED / "session.txt").read_text()):
        if line[0].isalpha():
            out = (await command(*shlex.split(line))).out
            given[line] = fields(json.loads(out)) if "--json" in line else set()
            continue
        status, method, path, *body = line.split(maxsplit=3)
        reply = await gate.request(method, path, data="".join(body) or None)
        assert reply.status == int(status), (line, reply.reason)
        if "json" in reply.headers.get("Content-Type", ""):
            given[line] = fields(reply.json())
        elif path == "/-/metrics":
            given[line] = set(re.findall(r"# TYPE (\S+ \S+)", reply.text))
    return given


@pytest.mark.services
async def test_commands_and_urls_give_every_field_that_they_gave(
    serve, upstream, tmp_path, first_release
):
    upstream.add(wheel("lib"))
    config = standard(upstream.url, more=STAGING)
    new = await serve(config)
    now = await play_session(new, lambda *words: wheelgate(new, *words))
    async with running(FirstRelease(first_release, tmp_path / "old", config)) as old:
        before = await play_session(old, old.command)
    assert {line: lost for line in before if (lost := before[line] - now[line])} == {}
