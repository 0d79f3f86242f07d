import bz2
import csv
import re
import time
from collections import Counter
from urllib.parse import urljoin

import pytest

from tests.support.dists import wheel
from wheelgate.core.errors import Invalid
from wheelgate.core.times import epoch, iso
from wheelgate.formats.pep381 import read_statistics, write_statistics

LIB, ACME = wheel("lib"), wheel("acme")
HEADER = ["package", "filename", "useragent", "count"]


def today():
    return iso(time.time())[:10]


async def rows(gate, path=None, **options):
    reply = await gate.get(path or f"/local-stats/days/{today()}.bz2", **options)
    header, *rest = csv.reader(bz2.decompress(reply.body).decode().splitlines())
    assert header == HEADER
    return rest


async def download(gate, dist, agent, times=1):
    for _ in range(times):
        assert (await gate.get(dist.path("main"), headers={"User-Agent": agent})).status == 200


async def test_an_origin_was_last_modified_now(gate):
    before = int(time.time())
    reply = await gate.get("/local/last-modified")
    assert reply.headers["Content-Type"].startswith("text/plain")
    assert before <= epoch(reply.text.strip()) <= time.time()


async def test_downloads_are_counted_kept_and_shown_only_to_their_readers(gate, upstream):
    upstream.add(LIB)
    await gate.publish(ACME)
    await download(gate, LIB, 'pip/26 {"ci":null}', 3)
    await download(gate, ACME, '=cmd(),"x"')
    await gate.get(LIB.path("main") + ".metadata"), await gate.request("HEAD", LIB.path("main"))
    await gate.restart()
    public = ["lib", LIB.filename, "pip/26", "3"]
    assert await rows(gate) == [["acme", ACME.filename, '\'=cmd(),"x"', "1"], public]
    assert await rows(gate, token=None) == [public]
    assert f"local-stats/days/{today()}.bz2" in (await gate.get("/local-stats")).text


async def test_endless_user_agents_are_counted_together(gate, monkeypatch):
    monkeypatch.setattr("wheelgate.store.tables.downloads.MAX_AGENTS", 2)
    await gate.publish(ACME)
    for agent in "abcde":
        await download(gate, ACME, agent)
        counted = await rows(gate)
    assert [row[2:] for row in counted] == [["a", "1"], ["b", "1"], ["other", "3"]]


@pytest.mark.parametrize("period", ["days", "months"])
async def test_stats_sum_ours_and_the_mirrors(serve, upstream, period):
    upstream.add(LIB)
    mirror = await serve()
    gate = await serve(top=f'mirrors = ["{mirror.base}"]')
    await download(gate, LIB, "pip", 2), await download(mirror, LIB, "pip", 3)
    path = f"/stats/{period}/{today()[: 10 if period == 'days' else 7]}.bz2"
    assert await rows(gate, path) == [["lib", LIB.filename, "pip", "5"]]
    assert (await gate.get("/mirrors")).text == f"{mirror.base}/\n"
    await mirror.stop()
    assert (await gate.get(path, token=None)).status == 502


@pytest.mark.parametrize("start", ["# ", "#", "\ufeff# ", ""])
async def test_a_mirrors_header_may_be_a_comment(serve, upstream, start):
    text = f"{start}{','.join(HEADER)}\r\n \r\nlib,lib-1.zip,pip,4\r\n"
    upstream.blobs["/local-stats/days/2020-01-02.bz2"] = bz2.compress(text.encode())
    gate = await serve(top=f'mirrors = ["{upstream.base}"]')
    assert await rows(gate, "/stats/days/2020-01-02.bz2") == [["lib", "lib-1.zip", "pip", "4"]]


def test_an_agent_like_a_formula_is_one_row_in_a_sum():
    ours = Counter({("lib", "lib-1.zip", "=x"): 1})
    total = ours + read_statistics(write_statistics(ours))
    assert bz2.decompress(write_statistics(total)).splitlines()[1:] == [b"lib,lib-1.zip,'=x,2"]


def test_a_negative_count_is_refused():
    with pytest.raises(Invalid, match="negative"):
        read_statistics(bz2.compress(b"lib,lib-1.zip,pip,-1"))


async def test_stats_list_our_days_and_the_mirrors(serve, upstream):
    upstream.add(LIB)
    upstream.blobs["/local-stats/days/"] = b'<a href="2020-01-02.bz2">2020-01-02.bz2</a>'
    gate = await serve(top=f'mirrors = ["{upstream.base}"]')
    await download(gate, LIB, "pip")

    async def links(path):
        found = re.findall(r'href="(.*?)"', (await gate.get(path)).text)
        return [urljoin(path, link) for link in found]

    assert await links("/stats") == await links("/stats/") == ["/stats/days/", "/stats/months/"]
    days = ("2020-01-02", today())
    assert await links("/stats/days/") == [f"/stats/days/{day}.bz2" for day in days]
    assert await links("/stats/months") == [f"/stats/months/{day[:7]}.bz2" for day in days]
    upstream.always = 403
    assert (await gate.get("/stats/days")).status == 502
