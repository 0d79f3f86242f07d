"""Writes a version's fixtures: `python -m tests.released.make [PROGRAM REVISION]`.

Run it when the schema or the bundle format changes. PROGRAM is the `wheelgate` command of another
installation; the default is this one's. Files that exist are never rewritten, since every later
version has to open them. It needs PostgreSQL's programs.
"""

import asyncio
import json
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

from sqlalchemy import create_engine

from tests.support import services
from tests.support.dists import wheel
from tests.support.gateway import Gateway, standard
from tests.support.programs import WHEELGATE, free_port, run
from tests.support.upstream import Upstream
from wheelgate.store.db.schema import REVISION

HERE = Path(__file__).parent
CACHED, LISTED = wheel("public", "1.0"), wheel("public", "2.0")
HOSTED, YANKED, DELETED = (wheel("private", version) for version in ("1.0", "2.0", "3.0"))


async def create_token(gate, name, grant):
    ran = await gate.command("token", "create", name, "--grant", grant)
    return ran.out.strip()


async def fill(folder, config, database=None):
    """A stopped gateway with data, and the secret of a token that may upload."""
    top = f'database = "{database}"\n' if database else ""
    gate = Gateway(folder, top + config, process=True, env={"PYTHONDONTWRITEBYTECODE": "1"})
    gate.admin = await create_token(gate, "making", "admin:*:*")
    secret = await create_token(gate, "uploader", "write:local:private")
    await gate.start()
    try:
        await gate.publish(HOSTED, YANKED, DELETED)
        (folder / "wanted.txt").write_text("public==1.0")
        for command in (
            "prefetch wanted.txt",
            "yank local private 2.0 --reason broken",
            "delete local private 3.0",
            "token revoke making",
            "key create transfer",
            "bundle export bundle.tar --key transfer.key",
        ):
            await gate.command(*command.split())
    finally:
        await gate.stop()
    forget_config_path(database or f"sqlite:///{gate.data}/wheelgate.db")
    return gate, secret


def forget_config_path(url):
    engine = create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        if connection.exec_driver_sql("DELETE FROM state WHERE key = 'indexes-file'").rowcount:
            connection.exec_driver_sql("VACUUM")
    engine.dispose()


def pack(folder, path):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(path, "w:xz") as archive:
        archive.add(folder, folder.name, filter=anonymous)


async def plain_dump(database, cwd):
    """Without comments, psql's commands, and a setting that older servers lack."""
    dumped = await run("pg_dump", "--inserts", "--no-owner", "--no-acl", database, cwd=cwd)
    text = re.sub(r"(?m)^(--|\\|SET transaction_timeout).*\n", "", dumped.out)
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


async def make(work, target):
    settings = target / "settings.toml"
    # Stored pages belong to the upstream's URL, so added files need the same one.
    port = int(re.search(r":(\d+)/", settings.read_text())[1]) if settings.exists() else free_port()
    upstream = Upstream()
    upstream.port = port
    await upstream.start()
    upstream.add(CACHED, LISTED, serial=7)
    config = standard(upstream.url, top="read_ahead = false", local="anonymous_read = true")
    made, secrets = work / "made", {}
    made.mkdir()
    try:
        gate, secrets["backup"] = await fill(work / "sqlite", config)
        with services.postgres() as postgres:
            database = postgres.new_database()
            node, secrets["postgres"] = await fill(work / "postgres", config, database)
            (made / "postgres.sql").write_text(await plain_dump(database, work))
    finally:
        await upstream.stop()
    await gate.command("backup", "create", "backup")
    pack(gate.folder / "backup", made / "backup.tar.xz")
    pack(gate.data, made / "data.tar.xz")
    pack(node.data, made / "postgres-data.tar.xz")
    (made / "settings.toml").write_text(f"offline = true\n{config.strip()}\n")
    (made / "tokens.json").write_text(json.dumps(secrets, indent=2) + "\n")
    target.mkdir(exist_ok=True)
    for path in (*made.iterdir(), gate.folder / "bundle.tar", gate.folder / "transfer.pub"):
        if not (target / path.name).exists():
            shutil.copy(path, target)


if __name__ == "__main__":
    program, revision = sys.argv[1:] or (WHEELGATE, REVISION)
    with tempfile.TemporaryDirectory() as name, patch("tests.support.gateway.WHEELGATE", program):
        asyncio.run(make(Path(name), HERE / revision))
