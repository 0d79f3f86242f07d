import asyncio
import threading
import time
from contextlib import closing

import pytest

from tests.support.dists import wheel
from tests.support.programs import eventually
from wheelgate.config.loading import load
from wheelgate.core.actors import Actor
from wheelgate.core.errors import Damaged, StorageError
from wheelgate.hosted.upload import publish
from wheelgate.store.blobs import references, removals
from wheelgate.store.blobs.content import chunks_of, read_whole
from wheelgate.store.blobs.temp_files import Digests
from wheelgate.store.db.write_lock import current_transaction
from wheelgate.store.store import open_store
from wheelgate.store.tables import state

pytestmark = pytest.mark.services
DIST = wheel("acme", size=5000)
SIZE = len(DIST.data)


@pytest.fixture
def store(s3, tmp_path, monkeypatch):
    import obstore

    def outside_turns(call):
        def checked(*arguments, **options):
            assert current_transaction.get() is None, "S3 was called with the write lock held"
            return call(*arguments, **options)

        return checked

    for name in ("head", "put", "delete", "list"):
        monkeypatch.setattr(obstore, name, outside_turns(getattr(obstore, name)))
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.endpoint + "/not/this")
    (tmp_path / "w.toml").write_text(s3.settings())
    with closing(open_store(load(tmp_path / "w.toml"))) as opened:
        opened.blobs.put({DIST.sha256: DIST.save(tmp_path / "first")})
        yield opened


def upload(store, folder):
    digests = Digests()
    digests.update(DIST.data)
    return publish(store, Actor("t"), "local", "acme", DIST.filename, DIST.save(folder), digests)


def test_the_setting_beats_the_environment_s_endpoint(store, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.endpoint)
    (tmp_path / "e.toml").write_text(f'blobs = "{load(tmp_path / "w.toml").blobs}"')
    with closing(open_store(load(tmp_path / "e.toml"))) as by_environment:
        assert list(by_environment.blobs.every()) == [DIST.sha256]


async def test_an_upload_during_a_slow_removal_of_its_bytes_is_kept(store, tmp_path, monkeypatch):
    import obstore

    began, may_end, delete = threading.Event(), threading.Event(), obstore.delete
    monkeypatch.setattr(obstore, "delete", lambda *a: (began.set(), may_end.wait(30), delete(*a)))
    removal = asyncio.ensure_future(store.db.write(references.release, store.blobs, [DIST.sha256]))
    try:
        await eventually(began.is_set)
        await store.db.write(state.put, "the lock is free", True)
        monkeypatch.setattr(removals, "REMOVAL_TIMEOUT", 0)
        with pytest.raises(StorageError, match="still being removed"):
            await upload(store, tmp_path / "second")
        monkeypatch.setattr(removals, "REMOVAL_TIMEOUT", 30)
        uploading = asyncio.ensure_future(upload(store, tmp_path / "third"))
        await asyncio.sleep(0.1)
    finally:
        may_end.set()
    await removal
    assert await uploading
    assert store.blobs.has(DIST.sha256)


async def test_housekeeping_takes_up_a_removal_that_failed(store, monkeypatch):
    import obstore

    def fail(*_):
        raise OSError("down")

    with monkeypatch.context() as patch:
        patch.setattr(obstore, "delete", fail)
        await store.db.write(references.release, store.blobs, [DIST.sha256])
    assert store.blobs.has(DIST.sha256)
    later = time.time() + removals.ABANDONED_AFTER
    monkeypatch.setattr(time, "time", lambda: later)
    await store.db.write(removals.resume_and_expire, store.blobs)
    assert not store.blobs.has(DIST.sha256)


async def test_a_damaged_hot_copy_is_replaced(store):
    hot = (await store.blobs.open(DIST.sha256, SIZE)).path
    hot.write_bytes(bytes(SIZE))
    assert await read_whole(await store.blobs.open(DIST.sha256, SIZE), SIZE, "it") == DIST.data
    assert hot.read_bytes() == DIST.data


@pytest.mark.parametrize("is_large", [False, True])
async def test_a_damaged_object_is_a_miss_and_gives_no_range(
    store, tmp_path, monkeypatch, is_large
):
    from wheelgate.store.blobs import s3 as s3_module

    (tmp_path / "noise").write_bytes(bytes(SIZE))
    store.blobs.put({DIST.sha256: tmp_path / "noise"})
    if is_large:
        monkeypatch.setattr(s3_module, "CHECKED_FIRST", 0)
        with pytest.raises(Damaged):
            await anext(chunks_of(await store.blobs.open(DIST.sha256, SIZE), 5, 10))
    assert await store.blobs.open(DIST.sha256, SIZE) is None
    await upload(store, tmp_path / "again")
    assert await read_whole(await store.blobs.open(DIST.sha256, SIZE), SIZE, "it") == DIST.data
