"""Writes this version's fixture: `python -m tests.released.make`.

Run it when the schema or the bundle format changes. Once a version is released, its folder is
never rewritten: every later version has to open it.
"""

import asyncio
import shutil
import tarfile
import tempfile
from pathlib import Path

from tests.support.dists import wheel
from tests.support.gateway import Gateway, standard
from tests.support.upstream import Upstream
from wheelgate.store.db.schema import REVISION

HERE = Path(__file__).parent
CACHED, LISTED = wheel("public", "1.0"), wheel("public", "2.0")
HOSTED, YANKED, DELETED = (wheel("private", version) for version in ("1.0", "2.0", "3.0"))


async def fill(gate, upstream):
    upstream.add(CACHED, LISTED, serial=7)
    await gate.publish(HOSTED, YANKED, DELETED)
    (gate.folder / "wanted.txt").write_text("public==1.0")
    for command in (
        "prefetch wanted.txt",
        "yank local private 2.0 --reason broken",
        "delete local private 3.0",
        "token revoke making-1",
        "key create transfer",
        "bundle export bundle.tar --key transfer.key",
    ):
        await gate.command(*command.split())


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


async def make(scratch, target):
    upstream = await Upstream().start()
    config = standard(upstream.url, top="read_ahead = false", local="anonymous_read = true")
    gate = await Gateway(scratch / "making", config).start()
    try:
        await fill(gate, upstream)
    finally:
        await gate.stop()
        await upstream.stop()
    target.mkdir(exist_ok=True)
    (target / "settings.toml").write_text(f"offline = true\n{config.strip()}\n")
    for name in ("bundle.tar", "transfer.pub"):
        shutil.copy(gate.folder / name, target)
    with tarfile.open(target / "data.tar.xz", "w:xz") as archive:
        archive.add(gate.data, gate.data.name, filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(make(Path(folder), HERE / REVISION))
