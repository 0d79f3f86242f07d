import pytest

from tests.support.dists import wheel

NESTED = '[index.outer]\nlayers = ["main", "spare"]\n[index.spare]\nupstream = "{}"'


def serial_of(reply):
    header, inner = (
        reply.headers.get("X-PyPI-Last-Serial"),
        reply.json()["meta"].get("_last-serial"),
    )
    assert header == (None if inner is None else str(inner))
    return inner


@pytest.mark.field_case(14, 17)
@pytest.mark.parametrize("index", ["main", "outer"])
async def test_a_hosted_name_hides_the_upstream_and_is_never_sent_there(serve, upstream, index):
    gate = await serve(more=NESTED.format(upstream.url))
    ours, theirs = wheel("acme", "1.0"), wheel("acme", "99.0")
    upstream.add(theirs)
    await gate.publish(ours)
    assert await gate.versions("acme", index) == ["1.0"]
    assert (await gate.get(ours.path(index) + ".metadata")).body == ours.metadata
    for path in (theirs.path(index), theirs.path(index, "-"), upstream.path(theirs)):
        assert (await gate.get(path)).status == 404
    assert upstream.requests == []


@pytest.mark.field_case(14)
async def test_an_upload_takes_a_name_over_from_the_cache_at_once(gate, upstream):
    theirs = wheel("acme", "99.0")
    upstream.add(theirs)
    for _ in range(2):
        assert await gate.versions("acme") == ["99.0"]
        assert (await gate.get(theirs.path("main"))).status == 200
    await gate.publish(wheel("acme"))
    assert await gate.versions("acme") == ["1.0"]
    assert (await gate.get(theirs.path("main"))).status == 404


@pytest.mark.field_case(14)
@pytest.mark.parametrize("index", ["main", "outer"])
async def test_reserved_names_reach_no_public_layer(serve, upstream, index):
    gate = await serve(main='reserved = ["Acme_*"]', more=NESTED.format(upstream.url))
    upstream.add(wheel("acme-tools", "99.0"), wheel("lib"))
    assert (await gate.simple("acme-tools", index)).status == 404
    assert upstream.requests == []
    assert (await gate.simple("", index)).json()["projects"] == [{"name": "lib"}]


@pytest.fixture
async def partner(new_upstream):
    return await new_upstream()


@pytest.fixture
async def with_partner(serve, partner):
    return await serve(
        more=f'[index.partner]\nupstream = "{partner.url}"\ntoken = "secret"\nttl = "0s"\n'
        'not_found_grace = "0s"\n[index.all]\nlayers = ["partner", "pypi"]\nreserved = ["acme-*"]'
    )


@pytest.mark.field_case(14)
async def test_a_private_cached_layer_owns_names_and_keeps_them(with_partner, partner, upstream):
    partner.add(wheel("sdk"), wheel("acme-sdk"))
    upstream.add(wheel("sdk", "99.0"))
    assert await with_partner.versions("acme-sdk", "all") == ["1.0"]
    assert await with_partner.versions("sdk", "all") == ["1.0"]
    partner.always = 404
    assert [await with_partner.versions("sdk", "all") for _ in range(3)][-1] == []
    assert upstream.requests == []


@pytest.mark.field_case(16)
async def test_a_dead_layer_stops_the_search(with_partner, partner, upstream):
    upstream.add(wheel("sdk", "99.0"))
    await partner.stop()
    reply = await with_partner.simple("sdk", "all")
    assert (reply.status, reply.headers["Cache-Control"]) == (502, "no-store")
    assert "partner" in reply.reason
    assert upstream.requests == []


@pytest.mark.field_case(16)
async def test_an_outage_is_never_a_404_or_an_empty_page(gate, upstream):
    upstream.always = 503
    for path in ("/main/simple/lib/", "/main/simple/", wheel("lib").path("main")):
        reply = await gate.get(path)
        assert (reply.status, "answered 503" in reply.reason) == (502, True)


@pytest.mark.field_case(15)
async def test_only_merged_names_are_pooled_and_the_earlier_layer_wins(serve, upstream):
    gate = await serve(main='merge = ["NumPy"]')
    arm, x86 = (wheel("numpy", tag=f"py3-none-linux_{cpu}") for cpu in ("aarch64", "x86_64"))
    rival = wheel("numpy", tag="py3-none-linux_aarch64", salt="public")
    upstream.add(x86, rival, wheel("acme", "99.0"))
    await gate.publish(arm, wheel("acme"))
    listed = {name: file["hashes"]["sha256"] for name, file in (await gate.files("numpy")).items()}
    assert listed == {arm.filename: arm.sha256, x86.filename: x86.sha256}
    assert (await gate.get(x86.path("main"))).body == x86.data
    assert (await gate.get(arm.path("main", "-"))).body == arm.data
    assert (await gate.get(rival.path("main"))).status == 404
    assert await gate.versions("acme") == ["1.0"]


async def test_mixed_domains_send_no_serial_whichever_layer_answers(gate, upstream):
    upstream.add(wheel("lib"), serial=500)
    await gate.publish(wheel("acme"), wheel("other"))
    asked = [
        ("acme", "local"),
        ("", "local"),
        ("lib", "pypi"),
        ("acme", "main"),
        ("lib", "main"),
        ("", "main"),
    ]
    assert [serial_of(await gate.simple(*each)) for each in asked] == [1, 2, 500, None, None, None]


@pytest.mark.parametrize("layers", ['["pypi", "twin"]', '["twin", "pypi"]'])
async def test_two_layers_of_one_upstream_send_the_lower_serial(serve, upstream, layers):
    twin = f'[index.twin]\nupstream = "{upstream.url}"\n'
    gate = await serve(more=f'{twin}[index.both]\nlayers = {layers}\nmerge = ["lib"]')
    upstream.add(wheel("lib"), serial=10)
    await gate.versions("lib", "pypi")
    upstream.add(wheel("lib", "2.0"), serial=12)
    assert serial_of(await gate.simple("lib", "twin")) == 12
    assert serial_of(await gate.simple("lib", "both")) == 10


async def test_a_hosted_file_of_a_merged_name_needs_no_upstream(serve, upstream):
    gate = await serve(main='merge = ["numpy"]')
    await gate.publish(wheel("numpy"))
    upstream.always = 503
    assert (await gate.get(wheel("numpy").path("main"))).body == wheel("numpy").data
