import asyncio
import time
import xmlrpc.client

import pytest

from tests.support.dists import wheel
from wheelgate.core.actors import Actor
from wheelgate.store.db import schema
from wheelgate.store.tables import journal


def call(method="changelog_since_serial", value="<int>0</int>"):
    params = f"<param><value>{value}</value></param>" if value else ""
    return f"<methodCall><methodName>{method}</methodName><params>{params}</params></methodCall>"


async def post(gate, body, path="/pypi", **options):
    return await gate.request(
        "POST", path, data=body, headers={"Content-Type": "text/xml"}, **options
    )


def fault_of(reply):
    with pytest.raises(xmlrpc.client.Fault) as raised:
        xmlrpc.client.loads(reply.body)
    return raised.value


@pytest.mark.parametrize("path", ["/pypi", "/pypi/", "/RPC2", "/local/pypi", "/main/pypi"])
async def test_the_three_calls(gate, upstream, path):
    assert await gate.rpc("changelog_last_serial", path=path) == 0
    started, dists = int(time.time()), [wheel("Acme"), wheel("other"), wheel("acme", "2.0")]
    await gate.publish(*dists)
    rows = await gate.rpc("changelog_since_serial", 1, path=path)
    assert [(name, version, action, serial) for name, version, _, action, serial in rows] == [
        ("other", "1.0", f"add file {dists[1].filename}", 2),
        ("acme", "2.0", f"add file {dists[2].filename}", 3),
    ]
    assert all(row[2] >= started for row in rows)
    assert await gate.rpc("changelog_last_serial", path=path) == 3
    assert await gate.rpc("list_packages_with_serial", path=path) == {"acme": 3, "other": 2}
    assert upstream.requests == []


@pytest.mark.services
async def test_the_standard_client_pages_through_120_000_rows(gate):
    entries = [journal.Entry("local", f"p{n % 97}", "1", f"add file f{n}") for n in range(120_000)]
    await gate.running.app.store.db.write(journal.append, Actor("test"), entries)

    def read_all():
        url = gate.index_url().replace("/main/simple/", "/pypi")
        with xmlrpc.client.ServerProxy(url) as server:
            pages, cursor = [], 0
            while page := server.changelog_since_serial(cursor):
                pages.append([(row[3], row[4]) for row in page])
                cursor = page[-1][4]
        return pages

    pages = await asyncio.to_thread(read_all)
    assert [len(page) for page in pages] == [50_000, 50_000, 20_000]
    assert [row for page in pages for row in page] == [
        (f"add file f{n}", n + 1) for n in range(120_000)
    ]


async def test_i8_only_beyond_32_bits_and_text_stays_text(gate):
    rows = [
        {"serial": serial, "index_name": "local", "project": "p", "action": "yank <a>&\x01\u00e9"}
        for serial in (2**31 - 1, 2**31, 2**31 + 1)
    ]
    await gate.running.app.store.db.write(lambda c: c.execute(schema.journal.insert(), rows))
    reply = await post(gate, call())
    assert f"<int>{2**31 - 1}</int>" in reply.text
    assert f"<i8>{2**31}</i8>" in reply.text
    later = await post(gate, call(value=f"<i8>{2**31}</i8>"))
    assert xmlrpc.client.loads(later.body)[0][0] == [["p", None, 0, "yank <a>&\u00e9", 2**31 + 1]]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("", -32700),
        ("<methodCall>", -32700),
        ('<!DOCTYPE x [<!ENTITY a "b">]>' + call(), -32700),
        (("<!DOCTYPE x>" + call()).encode("utf-16"), -32700),
        ("<a>" * 5000 + "</a>" * 5000, -32700),
        ("<other/>", -32600),
        ("<methodCall><params/></methodCall>", -32600),
        (call("search"), -32601),
        (call(value=""), -32602),
        (call("changelog_last_serial"), -32602),
        *(
            (call(value=v), -32602)
            for v in ("1", "<double>1</double>", "<int>1_0</int>", f"<i8>{2**63}</i8>")
        ),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_malformed_call_gets_a_fault(gate, body, code):
    assert fault_of(await post(gate, body)).faultCode == code


async def test_a_large_body_is_refused_unread(gate):
    assert (await post(gate, call() + " " * 65536)).status == 413


async def test_a_storage_failure_is_an_opaque_fault(gate):
    await gate.running.app.store.db.write(schema.journal.drop)
    fault = fault_of(await post(gate, call()))
    assert (fault.faultCode, fault.faultString) == (-32403, "server error; try again later")


async def test_a_call_needs_the_whole_catalog_of_each_index_that_it_covers(serve):
    gate = await serve(local="anonymous_read = true", more="[index.secret]\nhosted = true")
    await gate.publish(wheel("hidden"), index="secret")
    for token, status in [
        (None, 401),
        ("wrong", 401),
        (await gate.token("read:secret:hid*"), 403),
        (await gate.token("read:secret:*"), 200),
    ]:
        reply = await post(gate, call(), token=token)
        assert (reply.status, "hidden" in reply.text) == (status, status == 200)
    assert await gate.rpc("changelog_since_serial", 0, path="/main/pypi", token=None) == []


@pytest.mark.field_case(40)
async def test_a_tail_misses_no_concurrent_upload(gate):
    uploads = asyncio.gather(*(gate.publish(wheel(f"p{n}")) for n in range(40)))
    seen = []
    while len(seen) < 40:
        seen += [row[4] for row in await gate.rpc("changelog_since_serial", len(seen))]
        assert seen == list(range(1, len(seen) + 1))
    await uploads
