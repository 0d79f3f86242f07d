"""What a search finds, and what it offers when it finds nothing."""

from urllib.parse import quote

from tests.gateway.web.visitor import Visitor
from tests.support.dists import wheel


async def found(gate, text):
    results = (await gate.get(f"/-/api/search?q={quote(text)}")).json()["results"]
    return [hit["project"] for hit in results]


async def test_pasted_requirements_and_any_letter_case(nodes):
    gate, _ = await nodes()
    await gate.publish(wheel("acme", fields="Summary: Über (fast)"), wheel("other"))
    for text in ("acme==2.0", "Acme[socks]", "acme >= 1, <2", "über", "ÜBER (fast"):
        assert await found(gate, text) == ["acme"], text


async def test_pages_are_full_whatever_policy_leaves_out(serve):
    gate = await serve(local='[index.local.policy]\ndeny = ["p-0*", "p-1*", "p-3*", "p-6*"]')
    await gate.publish(*(wheel(f"p-{number:02}") for number in range(65)))
    first = (await gate.get("/-/api/search?q=p-")).json()
    rest = (await gate.get(f"/-/api/search?q=p-&page=2&start={first['next_start']}")).json()
    names = [[hit["project"] for hit in page["results"]] for page in (first, rest)]
    assert sum(names, []) == [f"p-{n}" for n in (*range(20, 30), *range(40, 60))]  # noqa: RUF017
    assert (len(names[0]), rest["next_page"]) == (20, None)


async def test_a_stranger_is_not_offered_a_look_up_of_what_may_be_a_private_name(gate, upstream):
    page = await Visitor(gate).get("/-/search?q=acme")
    assert (page.link("Look up acme in pypi"), upstream.requests) == (None, [])
    assert page.link("Sign in to look it up").startswith("/-/sign-in?next=")
    exact = (await gate.get("/-/api/search?q=acme")).json()["exact"]
    assert exact == {"project": "acme", "index": "main"}


async def test_the_summary_is_the_newest_release_s(gate, upstream):
    def releases(name):
        summaries = {"2.0": "current", "1.5": "backport", "3.0a1": "preview"}
        return [wheel(name, v, fields=f"Summary: {text}") for v, text in summaries.items()]

    await gate.publish(*releases("acme"))
    upstream.add(*releases("lib"))
    for dist in releases("lib"):
        assert await gate.is_ok(f"{dist.path('main')}.metadata")
        await gate.restart()  # Metadata is stored behind its response.
    assert sorted(await found(gate, "current")) == ["acme", "lib"]
