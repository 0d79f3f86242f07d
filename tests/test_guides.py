"""Runs the commands that each guide opens with, as they are written."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from tests.support.dists import wheel, zip_of
from tests.support.programs import BIN, free_port, run

ROOT = Path(__file__).parents[1]
REFERENCE = {"architecture", "configuration", "performance", "reliability", "urls"}
RUN_ELSEWHERE = {
    "cluster": "tests/cluster/test_cluster.py",
    "kubernetes": "tests/deploy/test_chart.py",
    "operations": "tests/deploy/test_unit.py",
    "sign-in": "tests/auth/test_login.py",
}
"""These begin with an installation, a cluster or a browser."""
SERVE = "wheelgate serve\nTOKEN=$(cat wheelgate-data/admin-token)\n"
USE = "pip install -qi http://127.0.0.1:8381/pypi/simple/ lib==2.0\n"
TEAM = '[index.pypi]\nupstream = "https://upstream.example/simple/"\n[index.team]\nlayers = "pypi"'
TEAM += '\npolicy.min_age = "7d"'
INSIDE = "mkdir far; cp week1.tar *.pub far; cd far\n"
REMOTE = SERVE + "export WHEELGATE_TOKEN=$TOKEN\n"
# For each guide: a script in which {0}, {1} … are its blocks of commands, and a part of the output.
GUIDES = {
    "../README": ("wheelgate serve\n{1}{2}", "Successfully installed your-package-1.0"),
    "advisories": ("{0}", "MAL-0000-1"),
    "air-gap": ("{0}" + INSIDE + "{1}" + USE, "Imported bundle"),
    "applied-settings": (REMOTE + "{0}wheelgate settings history", "first-admin"),
    "backup": (SERVE + "{0}ls backups/wheelgate", "backup.json"),
    "bundles": (
        SERVE + USE + "wheelgate key create transfer; wheelgate key create security\n"
        "{0}" + INSIDE + "{1}",
        "lib-2.0-py3-none-any.whl",
    ),
    "commands": (
        REMOTE + "wheelgate settings show > indexes.toml; wheelgate import local dist\n{0}",
        "Yanked acme-1.2.0",
    ),
    "company-proxy": ("{0}", "urllib3<2"),
    "download-history": (SERVE + USE + "sleep 2.5\n{0}", "anonymous"),
    "events": (SERVE + "{0}", "token_create"),
    "incidents": (
        f"echo {shlex.quote(TEAM)} > wheelgate.toml\n{SERVE}{USE}"
        "wheelgate token create ci --grant 'read:*:*'\n{0}",
        "Blocked lib==2.0",
    ),
    "mirroring": (
        "mkdir origin; cd origin; cp ../0.toml wheelgate.toml; wheelgate import team ../dist\n"
        "wheelgate serve; cd ..; cp 1.toml wheelgate.toml; unset WHEELGATE_PORT\n{0}",
        "added 3 files",
    ),
    "moving-in": ("OLD_PASSWORD=secret {0}", "Added 1 files to local"),
    "public-names": (
        "{0}cp 0.toml wheelgate.toml; wheelgate serve",
        "export HTTPS_PROXY=http://gateway.example",
    ),
    "security": (SERVE + "{0}", "Created ci with"),
    "static-mirror": (SERVE + USE + "{0}ls srv/mirror/simple", "lib"),
    "supply-chain": ("{0}", "AGPL"),
    "upstreams": ("{0}", "Refreshed in pypi"),
    "views": (
        SERVE + "echo machine 127.0.0.1 login __token__ password $TOKEN > .netrc\n{0}",
        "Successfully installed numpy",
    ),
    "web": (SERVE + "wheelgate import local dist\n{0}", "acme-1.2.0"),
}
SHELL = """
set -euo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
wheelgate() {
    [ "$1" = login ] && return  # It needs a browser, and WHEELGATE_TOKEN comes first anyway.
    [ "$1" = serve ] || { command wheelgate "$@"; return; }
    : > log
    "$(type -P wheelgate)" "$@" >log 2>&1 &
    until grep -q 'serving on' log; do kill -0 $! || { cat log; exit 1; }; sleep 0.05; done
}
"""


def test_every_guide_is_run():
    pages = {page.stem for page in ROOT.glob("docs/*.md")}
    assert pages == {*REFERENCE, *RUN_ELSEWHERE, *GUIDES} - {"../README"}
    assert all((ROOT / path).exists() for path in RUN_ELSEWHERE.values())


@pytest.mark.services
@pytest.mark.parametrize("guide", GUIDES)
async def test_a_guides_first_commands_work(guide, upstream, new_upstream, tmp_path):
    upstream.add(*(wheel(name) for name in ("requests", "numpy", "urllib3")), wheel("lib", "2.0"))
    upstream.add(wheel("lib", "2.1", fields="License: AGPL-3.0-only"))
    affected = {"package": {"ecosystem": "PyPI", "name": "lib"}, "versions": ["2.0"]}
    record = json.dumps({"id": "MAL-0000-1", "affected": [affected]})
    upstream.blobs["/osv/all.zip"] = zip_of({"1.json": record})
    (old := await new_upstream()).add(wheel("acme-old"))
    for dist in (wheel("your-package"), wheel("acme-tools"), wheel("acme", "1.2.0")):
        if guide != "company-proxy" or dist.name == "acme-tools":
            dist.save(tmp_path / "dist")
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/requirements.txt").write_text("lib==2.0")
    port = free_port()

    def localised(text):
        for written, here in (
            ("https://upstream.example", upstream.base),
            ("https://old.example/repository/pypi-hosted", old.base),
            *((f"https://packages{x}.example", "http://127.0.0.1:8381") for x in ("", ".corp")),
            ("127.0.0.1:8381", f"127.0.0.1:{port}"),
            ("port = 8382", "port = 0"),
            *((f" /{folder}/", f" {folder}/") for folder in ("backups", "srv")),
            ("ca create ca", "ca create ca --index-host upstream.example --files-host FILES"),
            ("FILES", "files.upstream.example"),
        ):
            text = text.replace(written, here)
        return text

    text = localised((ROOT / "docs" / f"{guide}.md").read_text())
    blocks = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
    for number, block in enumerate(body for kind, body in blocks if kind == "toml"):
        (tmp_path / f"{number}.toml").write_text(block)
    if blocks[0][0] == "toml":
        (tmp_path / "wheelgate.toml").write_text(blocks[0][1])
    commands = [
        re.sub(r"(?m)^\$ | &$", "", body) for kind, body in blocks if kind in ("sh", "console")
    ]
    script, expected = GUIDES[guide]
    env = {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "PIP_TARGET": str(tmp_path / "installed"),
        "WHEELGATE_PORT": str(port),
        "WHEELGATE_UPSTREAM": upstream.url,
    }
    if guide == "mirroring":
        del env["WHEELGATE_UPSTREAM"]
    script = SHELL + "exec 2>&1\n" + localised(script).format(*commands)

    assert expected in (await run("bash", "-c", script, cwd=tmp_path, env=env)).out
