"""What the project page says is missing, and what it offers to do."""

import time

import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.gateway.web.visitor import project, signed_in
from tests.support.dists import sdist, wheel
from wheelgate.core.times import iso
from wheelgate.formats.core_metadata import parse_metadata
from wheelgate.gateway.web.readme import readme_html

HOUR = 3600


async def test_lasting_rules_lead_and_a_cooldown_gives_both_times(serve, upstream):
    gate = await serve(pypi='[index.pypi.policy]\nmin_age = "10h"\ndeny = ["lib==0.1"]')
    young = [wheel("lib", f"{number}.0") for number in range(20)]
    upstream.add(wheel("lib", "0.1"), *young, upload_time=iso(time.time() - 6.5 * HOUR))
    upstream.add(wheel("lib", "19.0", tag="py2-none-any"), upload_time=iso(time.time() - HOUR / 2))
    rows = (await (await signed_in(gate)).get(project("lib"))).texts("#left-out li")
    assert rows[0].startswith('deny "lib==0.1"')
    assert "19.0" in rows[2] and "and for its last file in" in rows[2]
    assert "last file" not in rows[3]


async def test_a_missing_release_has_a_reason_and_a_link(gate):
    await gate.publish(wheel("acme", "1.0"), wheel("acme", "2.0"))
    await gate.act("delete", "acme", version="1.0")
    reader = await signed_in(gate, await gate.token("read:main:*"))
    for version, reason in (("1.0", "was deleted from local"), ("9.0", "local owns the name")):
        page = await reader.get(project("acme", query=f"?version={version}"))
        assert (page.status, reason in page.text) == (404, True)
        assert (await reader.get(page.link("acme"))).status == 200


async def test_hashes_a_filter_and_a_count_of_what_is_cut(gate):
    requires = [f"dep{number}" for number in range(310)]
    dists = [wheel("acme", tag=f"py3{n}-none-any", requires=requires) for n in range(21)]
    await gate.publish(*dists)
    page = await (await signed_in(gate)).get(project("acme", query="/?name=PY320"))
    page = await (await signed_in(gate)).get(page.resolve(page.headers["Location"]))
    assert page.texts(".hash pre") == [dists[20].sha256]
    assert "And 10 more" in page.text


async def test_a_narrow_token_is_offered_nothing_that_would_fail(gate):
    await gate.publish(wheel("acme", requires=["lib"]))
    visitor = await signed_in(gate, await gate.token("write:main:acme"))
    home, page = await visitor.get("/"), await visitor.get(project("acme"))
    assert (home.texts(".tabs > label"), "read:main:*" in home.text) == (["twine"], True)
    assert (page.link("lib"), "outside your grants" in page.text) == (None, True)


async def test_only_what_would_change_something_is_offered(serve, upstream):
    gate = await serve(more="[index.prod]\nhosted = true")
    upstream.add(wheel("lib"), yanked=True)
    dists = wheel("acme"), wheel("acme", tag="py2-none-any")
    await gate.publish(*dists)
    visitor, promotion = await signed_in(gate), {"to": "prod", "version": "1.0"}
    assert "unyank" not in (await visitor.get(project("lib"))).verbs

    async def can_promote():
        return "promote" in (await visitor.get(project("acme"))).verbs

    await gate.act("hide", "acme", "main", file=dists[1].filename)
    assert not await can_promote()
    assert (await gate.act("promote", "acme", "main", **promotion)).status == 403
    await gate.act("unhide", "acme", "main")
    page = await visitor.get(project("acme"))
    done = await visitor.submit(page, "/promote", to="prod")
    assert (done.texts(".notice.good"), await can_promote()) == (
        ["Promoted 2 files to prod."],
        False,
    )
    again = await visitor.post(project("acme", query="/promote"), **promotion)
    assert (again.texts(".notice.good"), "Nothing changed" in again.text) == ([], True)
    await gate.act("delete", "acme", "prod", file=dists[0].filename)
    assert "was deleted in prod" in (await gate.act("promote", "acme", **promotion)).text


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("text/markdown", "# Title\n\nSee[^1] and [up](#title).\n\n[^1]: A note."),
        ("text/x-rst", "Title\n=====\n\nSee [1]_.\n\n.. [1] A note."),
    ],
)
async def test_a_readme_s_own_links_lead_somewhere_and_can_be_seen(kind, text):
    tree = LexborHTMLParser(await readme_html(text, kind))
    links, ids = tree.css("a[href]"), {node.id for node in tree.css("[id]")}
    assert len(links) >= 2 and all(link.text().strip() for link in links)
    assert {link.attributes["href"][1:] for link in links} <= ids


async def test_a_cached_project_with_only_an_sdist_is_described(gate, upstream):
    upstream.add(sdist("lib", requires=["idna"], fields="Summary: From PKG-INFO"))
    page = await (await signed_in(gate)).get(project("lib"))
    assert (page.texts(".lead"), bool(page.link("idna"))) == (["From PKG-INFO"], True)


async def test_an_old_description_is_rendered_without_addresses_or_dead_links():
    text = "Title\n=====\n\n.. image:: https://upstream.example/a.svg\n\n`Up <#top>`_"
    old = parse_metadata(
        f"Name: lib\nDescription: {text}".replace("\n", "\n" + " " * 8)
        .replace(" " * 8, "", 1)
        .encode()
    )
    assert old["description"] == text
    tree = LexborHTMLParser(await readme_html(text, ""))
    assert (tree.text().split(), tree.css("[href]")) == (["Title", "[image]", "Up"], [])
