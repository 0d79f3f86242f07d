"""Unmodified bandersnatch, which exits 0 on failure: so its files and `status` are checked."""

import pytest

from tests.support.dists import sdist, wheel
from tests.support.programs import Authority, install, run, tool

pytestmark = pytest.mark.services
DISTS = wheel("Acme", "1.0"), wheel("Acme", "2.0"), wheel("gpu", "1.0+cuda"), sdist("tool")


class Mirror:
    def __init__(self, folder, version, master, lines="", env=None):
        self.folder, self.web = folder, folder / "mirror" / "web"
        self._program, self._env = tool(f"bandersnatch-{version}", "bandersnatch"), env
        (folder / "b.conf").write_text(
            f"[mirror]\ndirectory = {folder / 'mirror'}\nmaster = {master}\n"
            f"json = true\nallow-non-https = true\n{lines}\n"
        )

    async def run(self, *arguments):
        await run(self._program, "-c", "b.conf", *arguments, cwd=self.folder, env=self._env)

    async def sync(self):
        await self.run("mirror")
        return int((self.folder / "mirror" / "status").read_text())

    def files(self):
        found = (path for path in (self.web / "packages").rglob("*") if path.is_file())
        return {path.name: path.read_bytes() for path in found if path.suffix != ".metadata"}


@pytest.mark.field_case(41)
@pytest.mark.parametrize("version", [6, 8])
@pytest.mark.parametrize("private", [False, True])
async def test_it_mirrors_and_then_keeps_up(serve, tmp_path, version, private):
    gate = await serve(
        f"[index.a]\nhosted = true\nanonymous_read = {str(not private).lower()}\n"
        '[index.b]\nhosted = true\nanonymous_read = true\n[index.team]\nlayers = ["a", "b"]'
    )
    await gate.publish(*DISTS[:3], index="a")
    await gate.publish(DISTS[3], index="b")
    root = gate.index_url(token=gate.admin if private else None).removesuffix("/main/simple/")
    mirror = Mirror(tmp_path, version, f"{root}/team", f"download-mirror = {root}" * private)
    assert await mirror.sync() == 4
    assert mirror.files() == {dist.filename: dist.data for dist in DISTS}

    await gate.publish(wheel("Acme", "3.0"), wheel("gpu", "2.0"), index="a")
    await gate.act("yank", "acme", "team", version="3.0")
    await gate.act("delete", "acme", "team", version="2.0")
    assert await mirror.sync() == 8
    installed = await install("pip", (mirror.web / "simple").as_uri(), "acme", "gpu", cwd=tmp_path)
    assert installed == {"acme": "1.0", "gpu": "2.0"}


async def test_verify_over_tls_removes_only_what_was_deleted(serve, tmp_path):
    authority = Authority(tmp_path)
    gate = await serve(
        top=f'tls_cert = "{authority.cert_file}"',
        more='[index.team]\nhosted = true\nanonymous_read = true\nhostnames = ["localhost"]',
    )
    gate.scheme, gate.ssl = "https", authority.client()
    await gate.publish(*DISTS, index="team")
    trust = {"SSL_CERT_FILE": str(authority.ca_file)}
    mirror = Mirror(tmp_path, 8, f"https://localhost:{gate.port}", env=trust)
    assert await mirror.sync() == 4
    await gate.act("delete", "acme", "team", version="1.0")
    await mirror.run("verify", "--json-update", "--delete")
    assert mirror.files() == {dist.filename: dist.data for dist in DISTS[1:]}
