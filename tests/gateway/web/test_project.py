import time

import pytest

from tests.gateway.web.visitor import Visitor, project, signed_in
from tests.support.dists import sdist, wheel
from wheelgate.core.times import iso
from wheelgate.gateway.web.readme import MAX_RENDERED, readme_html

MARKUP = '"><i id=injected>x</i><script>alert(1)</script>'


async def test_a_release_is_described(gate, upstream):
    fields = "Summary: Does things\nDescription-Content-Type: text/markdown"
    new = wheel("lib", "2.0", ["Other_Lib>=1"], fields=fields, description="Some **bold** text")
    upstream.add(wheel("lib", "1.0"), yanked="leaks memory")
    upstream.add(new, sdist("lib", "2.0"), wheel("lib", "3.0rc1"))
    await gate.get(new.path("main"))
    visitor = await signed_in(gate)

    page = await visitor.get(project("Lib"))
    assert page.texts("h1, .lead, .readme strong") == ["lib 2.0", "Does things", "bold"]
    assert page.texts("#releases a") == ["3.0rc1", "2.0", "1.0"]
    assert page.texts("#files td:nth-child(2)") == ["pypi cached", "pypi not cached"]
    assert page.texts("#files time") == ["2020-01-02 03:04"] * 2
    assert page.link("Other_Lib") == project("other-lib")
    assert (await gate.get(page.link(new.filename), token=None)).body == new.data
    assert "yanked leaks memory" in (await visitor.get(page.link("1.0"))).text
    for missing in (project("lib", query="?version=9"), project("absent"), project("lib", "no")):
        assert (await visitor.get(missing)).status == 404


@pytest.mark.field_case(18)
async def test_what_is_left_out_is_explained_and_never_fetched(serve, upstream):
    policy = '[index.pypi.policy]\ndeny = ["lib<2", "evil"]\nmin_age = "7d"'
    gate = await serve(pypi=f"exposed = false\n{policy}")
    old = wheel("lib", "1.0")
    upstream.add(old, wheel("lib", "2.0"), wheel("evil"))
    upstream.add(wheel("lib", "3.0"), upload_time=iso(time.time() - 2 * 86400))
    visitor = await signed_in(gate)

    denied = await visitor.get(project("lib", query="?version=1.0"))
    assert 'cannot be installed from main: deny "lib<2" (policy of pypi)' in denied.text
    assert "3.0 · the cooldown ends in 5 days" in denied.text
    assert denied.link(old.filename) is None
    assert 'blocked: deny "evil"' in (await visitor.get(project("evil"))).text
    assert not upstream.asked("/packages/")
    for path in (project("lib", "pypi"), "/-/indexes/pypi", "/-/search?index=pypi"):
        assert (await visitor.get(path)).status == 404


@pytest.mark.field_case(17)
async def test_no_view_of_a_hosted_project_asks_the_upstream(gate, upstream):
    upstream.add(wheel("acme", "99"))
    await gate.simple("acme", "pypi")
    await gate.publish(wheel("acme"))
    upstream.requests.clear()
    visitor = await signed_in(gate)
    page = await visitor.get(project("acme"))
    assert page.texts("h1") == ["acme 1.0"]
    assert page.texts("#left-out li") == ["shadowed by local 99 1 file"]
    assert "indexes/pypi/projects" not in page.source
    for path in (page.link("99"), "/-/search?q=acme", "/-/indexes/main", "/-/activity"):
        assert (await visitor.get(path)).status == 200
    assert await gate.is_ok("/-/api/indexes/main/projects/acme/explain")
    assert upstream.requests == []


async def test_an_outage_is_not_a_missing_project(gate, upstream):
    upstream.add(wheel("lib"))
    await gate.simple("lib")
    upstream.always = 401
    page = await Visitor(gate).get(project("lib", "pypi"))
    assert (page.status, "cannot be fetched just now" in page.text) == (200, True)
    assert (await Visitor(gate).get(project("other", "pypi"))).status == 502


async def test_a_wide_project_is_paged(gate, upstream):
    upstream.add(*(wheel("lib", f"1.{n}") for n in range(40)))
    upstream.add(*(wheel("lib", "2.0", tag=f"py3-none-os{n}", description="A") for n in range(130)))
    visitor = Visitor(gate)
    brief = await visitor.get(project("lib", "pypi"))
    first = await visitor.get(brief.link("Show the other 125"))
    second = await visitor.get(first.link("Next"))
    rows = [page.texts("#files tbody th") for page in (first, second)]
    assert (len(rows[0]), len({*rows[0], *rows[1]})) == (100, 130)
    oldest = await visitor.get(project("lib", "pypi", "?version=1"))
    assert oldest.texts("#releases [aria-current] a") == ["1.0"]


async def test_markup_stays_text(gate, upstream):
    fields = (
        f"Summary: {MARKUP}\nAuthor: {MARKUP}\nHome-page: javascript:alert(1)\n"
        f"Project-URL: {MARKUP}, https://code.example/{MARKUP}"
    )
    hosted = wheel("acme", fields=fields, description=MARKUP)
    await gate.publish(hosted)
    await gate.act("yank", "acme", reason=MARKUP)
    await gate.get(hosted.path("main"), headers={"User-Agent": MARKUP})
    odd = "lib-1.0<i id=injected>.tar.gz"
    upstream.add(wheel("lib", "2.0", [MARKUP]), yanked=MARKUP)
    upstream.add(sdist("lib"), filename=odd)
    upstream.extra["lib"] = {"project-status": {"status": "archived", "reason": MARKUP}}
    await gate.act("hide", "lib", "main", file=odd)
    visitor = await signed_in(gate)
    query = "%22%3E%3Ci+id%3Dinjected%3E"
    for path in (
        *(project("acme"), project("lib"), "/-/search", "/-/activity", "/-/operations"),
        *(f"/-/search?q={query}", f"/-/activity?project={query}&actor={query}", project(query)),
        project("lib", query="?version=1.0%3Ci+id%3Dinjected%3E"),
    ):
        page = await visitor.get(path)
        assert page.tree.css("#injected, body script, [href^=javascript]") == [], path
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    page = await visitor.get(project("acme"))
    assert page.texts(".lead") == [MARKUP]
    assert f"yanked {MARKUP}" in page.text
    assert odd in (await visitor.get("/-/activity")).text


@pytest.mark.parametrize(
    ("kind", "text", "html"),
    [
        ("", "Some *rst*", "<p>Some <em>rst</em></p>"),
        ("text/x-rst", "`<broken", "<pre>`&lt;broken</pre>"),
        ("text/x-rst", ".. include:: README.md", "<pre>.. include:: README.md</pre>"),
        ("text/plain", "*a* <b>", "<pre>*a* &lt;b&gt;</pre>"),
        ("text/markdown", "![<b>](https://img.example/x.png)", "<p>[&lt;b&gt;]</p>"),
        (
            "text/markdown",
            '<p class="notice" id="files" onclick="x()">a</p>',
            '<p id="user-content-files">a</p>',
        ),
        ("text/markdown", "[a](../../tokens)", '<p><a rel="nofollow">a</a></p>'),
        ("text/markdown", "</div></main><form><button>a", "a"),
    ],
)
async def test_descriptions(kind, text, html):
    assert (await readme_html(text, kind)).strip() == html


async def test_a_huge_description_is_cut():
    assert len(await readme_html("*a* " * MAX_RENDERED, "text/x-rst")) < MAX_RENDERED + 100


async def test_the_lifecycle_through_the_forms(serve, upstream):
    gate = await serve(more="[index.released]\nhosted = true")
    built, source = wheel("acme"), sdist("acme")
    await gate.publish(built, source)
    visitor = await signed_in(gate)
    page = await visitor.get(project("acme"))
    assert page.verbs == ["yank", "hide", "delete", "promote"]

    page = await visitor.submit(page, "/yank", file=built.filename, reason="broken")
    assert page.texts("[role=status]") == ["Yanked 1 file."]
    yanks = {name: file.get("yanked") or False for name, file in (await gate.files("acme")).items()}
    assert yanks == {built.filename: "broken", source.filename: False}
    page = await visitor.submit(page, "/unyank")
    for verb in ("hide", "delete"):
        page = await visitor.submit(page, f"/{verb}")
        assert await gate.files("acme") == {}
        page = await visitor.submit(page, f"/un{verb}")
        assert len(await gate.files("acme")) == 2
    await visitor.submit(page, "/promote", to="released")
    assert len(await gate.files("acme", "released")) == 2

    upstream.add(wheel("lib"))
    page = await visitor.get(project("lib"))
    upstream.add(wheel("lib", "2.0"))
    assert (await visitor.submit(page, "/refresh")).texts("h1") == ["lib 2.0"]


async def test_forms_go_as_far_as_the_grants(gate):
    await gate.publish(wheel("acme"), wheel("other"), wheel("other", "2.0"))
    await gate.act("delete", "other", version="2.0")
    visitor = await signed_in(gate, await gate.token("read:main:*", "write:local:acme"))
    assert (await visitor.get(project("acme"))).verbs == ["yank", "delete"]
    other = await visitor.get(project("other"))
    assert (other.verbs, other.texts("#releases a")) == ([], ["1.0"])
    for verb in ("yank", "unyank", "delete", "undelete", "hide", "unhide", "refresh"):
        assert (await visitor.post(f"{project('other')}/{verb}", version="1.0")).status == 403
    assert (await visitor.get("/-/tokens")).status == 403
    assert (await visitor.post("/-/tokens", name="more", grants="admin")).status == 403
    assert (await visitor.post("/-/tokens/gate0-1/revoke")).status == 403
