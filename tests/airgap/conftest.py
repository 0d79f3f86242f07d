import pytest

from tests.airgap.commands import report
from tests.support.gateway import standard
from wheelgate.airgap.bundles.keys import create_key


class Gap:
    """A connected gateway, an offline one, and the key between them."""

    def __init__(self, near, far, folder):
        self.near, self.far, self.folder = near, far, folder
        self.key, self.trust, _ = create_key(str(folder / "transfer"))

    async def hold(self, *dists):
        for dist in dists:
            assert await self.near.is_ok(dist.path("main"))
            await self.near.running.app.indexes.cached_files["pypi"].close(5)

    def exporting(self, name, *options):
        return self.near, "bundle", "export", self.folder / name, "--key", self.key, *options

    def importing(self, name):
        return self.far, "bundle", "import", self.folder / name, "--trust", self.trust

    async def carry(self, name, *options):
        exported = await report(*self.exporting(name, *options))
        await report(*self.importing(name))
        return exported["bundle"]


@pytest.fixture
async def gap(serve, new_upstream, tmp_path):
    """The far side has an upstream of its own, which must never hear from it."""
    unreachable = await new_upstream()
    yield Gap(await serve(), await serve(standard(unreachable.url, top="offline = true")), tmp_path)
    assert not unreachable.requests
