"""Applied settings: changing them, who may, and how every process follows."""

import asyncio
import ssl

import pytest
import trustme

from tests.support.dists import wheel
from tests.support.gateway import standard
from tests.support.programs import WHEELGATE, eventually, install, run
from wheelgate.auth.principals import OPERATOR
from wheelgate.config.document import laid_over, parse
from wheelgate.config.loading import load
from wheelgate.core.errors import ConfigError, Conflict
from wheelgate.gateway.app import open_app
from wheelgate.gateway.server import file_watch, reloading
from wheelgate.services import store_guards

HOSTED = {"hosted": True}


@pytest.fixture
def bare(serve, upstream):
    """Starts a gateway whose file names no index."""

    def start(top="", **options):
        return serve(top, env={"WHEELGATE_UPSTREAM": str(upstream.url)}, **options)

    return start


def apply(gate, document, **flags):
    return gate.request("POST", "/-/api/settings/apply", json={"document": document, **flags})


def put(gate, name, settings, query="", **options):
    path = f"/-/api/indexes/{name}{query}"
    return gate.request("PUT", path, json={"settings": settings}, **options)


async def test_apply_shows_takes_effect_at_once_and_rolls_back(bare, upstream):
    gate = await bare()
    upstream.add(wheel("lib"))
    open_, closed = standard(upstream.url), standard(upstream.url, pypi="anonymous_read = false")
    assert (await apply(gate, "\ufeff" + open_.replace("\n", "\r\n"))).json()["revision"] == 1
    assert not (await apply(gate, open_)).json()["applied"]
    plan = (await apply(gate, closed, dry_run=True)).json()
    assert "+anonymous_read = false" in plan["difference"].splitlines()
    assert plan["consequences"] == ["Clients with no token lose read:pypi:*"]
    for _ in range(3):
        assert (await gate.simple("lib", "pypi", token=None)).status == 200
    await apply(gate, closed)
    assert (await gate.simple("lib", "pypi", token=None)).status == 401
    await gate.restart()
    assert (await gate.simple("lib", "pypi", token=None)).status == 401
    await gate.request("POST", "/-/api/settings/rollback", json={"revision": 1})
    assert (await gate.simple("lib", "pypi", token=None)).status == 200
    newest = (await gate.get("/-/api/settings/history")).json()["revisions"][0]
    assert (newest["revision"], newest["summary"]) == (3, "roll back to 1: changed index.pypi")
    assert (await gate.get("/-/api/events")).text.count('"settings_apply"') == 3


async def test_an_index_is_put_idempotently_and_conditionally(bare):
    gate = await bare()
    made, again = await put(gate, "team", HOSTED), await put(gate, "team", HOSTED)
    assert (made.status, again.status, again.json()["revision"]) == (201, 200, 1)
    match = {"If-Match": (await gate.get("/-/api/indexes/team")).headers["ETag"]}
    assert match["If-Match"] == made.headers["ETag"]
    both = [put(gate, "team", HOSTED | {"keep_prereleases": n}, headers=match) for n in (1, 2)]
    assert sorted(reply.status for reply in await asyncio.gather(*both)) == [200, 412]
    assert (await put(gate, "team", HOSTED, headers={"If-None-Match": "*"})).status == 412
    for bad in ({"hosted": None}, {"layers": ["nowhere"]}, {"layers": ["pypi", "local"]}, {}):
        assert (await put(gate, "bad", bad)).status == 400
    assert (await put(gate, "bad", HOSTED, "?dryrun=true")).status == 400
    for applied in (True, False):
        assert (await gate.request("DELETE", "/-/api/indexes/team")).json()["applied"] is applied


async def test_names_and_files_are_not_let_go_in_silence(bare, upstream):
    gate = await bare()
    upstream.add(wheel("acme", "9.0"))
    await gate.publish(wheel("acme", "1.0"))
    refused = await put(gate, "main", {"layers": ["pypi"]})
    assert (refused.status, "local no longer owns acme" in refused.text) == (409, True)
    assert await gate.versions("acme") == ["1.0"]
    await put(gate, "main", {"layers": ["pypi"]}, "?force=true")
    assert await gate.versions("acme") == ["9.0"]
    assert (await gate.request("DELETE", "/-/api/indexes/local")).status == 409
    assert (await gate.request("DELETE", "/-/api/indexes/local?force=true")).status == 200
    await put(gate, "local", HOSTED)
    assert await gate.versions("acme", "local") == ["1.0"]


async def test_the_admin_of_some_indexes_gains_nothing_beyond_them(bare, upstream):
    gate = await bare()
    await put(gate, "team-own", HOSTED)
    await put(gate, "team-all", {"layers": ["team-own", "local", "pypi"]})
    await put(gate, "team-inner", {"layers": ["team-own"]})
    await put(gate, "company", {"layers": ["team-inner", "pypi"]})
    gate.settings = gate.running.app.settings
    token = await gate.token("admin:team-*:*")
    assert (await put(gate, "team-new", HOSTED, token=token)).status == 201
    allowed = {"layers": ["team-own", "team-new", "local", "pypi"]}
    assert (await put(gate, "team-all", allowed, token=token)).status == 200
    for name, settings in (
        ("local", HOSTED),
        ("team-x", {"layers": ["local"]}),
        ("team-x", {"layers": ["absent"]}),
        ("team-all", {"layers": ["local", "team-own", "pypi"]}),
        ("team-inner", {"layers": ["team-own", "team-new"]}),
        ("team-x", {"upstream": str(upstream.url)}),
        ("team-own", HOSTED | {"hostnames": ["packages.example"]}),
        ("team-own", HOSTED | {"quota": "1TB"}),
        ("team-own", HOSTED | {"aliases": ["/old/"]}),
        ("team-own", HOSTED | {"policy": {"advisories": f"{upstream.url}x.zip"}}),
    ):
        assert (await put(gate, name, settings, token=token)).status == 403, (name, settings)


@pytest.mark.parametrize(
    "line",
    [
        *('password = "s3cret"', 'token_env = "HOME"', 'token_file = "../outside"'),
        'username = "s3cret"',
        *('netrc = "~/.netrc"', 'ca_file = "/outside"', 'client_cert = "link"'),
        *('policy.advisories = ".."', 'policy.advisories = "."', "uses_default_netrc = true"),
        '[index.b]\nfollow = "https://me:s3cret@upstream.example/"',
        '[webhook.w]\nurl = "https://upstream.example/s3cret"\nformat = "slack"',
        '[webhook.w]\nurl_file = "link"\nformat = "slack"',
    ],
)
def test_a_document_holds_no_secret_and_names_nothing_outside(tmp_path, line):
    (tmp_path / "secrets").mkdir()
    (tmp_path / "outside").write_text("https://upstream.example/s3cret")
    (tmp_path / "secrets/link").symlink_to(tmp_path / "outside")
    (tmp_path / "w.toml").write_text('secrets_dir = "secrets"')
    own, index = load(tmp_path / "w.toml"), '[index.a]\nupstream = "https://upstream.example/"\n'
    assert laid_over(own, parse(index + 'token_file = "a"'), 1).index["a"].token_file
    with pytest.raises(ConfigError) as refusal:
        laid_over(own, parse(index + line), 1)
    assert "s3cret" not in str(refusal.value)


async def test_an_applied_upstream_does_not_borrow_the_server_s_netrc(
    bare, upstream, tmp_path, monkeypatch
):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password s3cret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    gate = await bare()
    assert gate.running.app.indexes.clients["pypi"].credentials.exist
    assert "pypi loses its credentials" in (await apply(gate, standard(upstream.url))).text
    await apply(gate, standard(upstream.url), force=True)
    await gate.get("/-/api/settings")
    assert not gate.running.app.indexes.clients["pypi"].credentials.exist


async def test_a_file_s_indexes_are_the_one_source(serve, upstream):
    gate = await serve(pypi='password = "s3cret"')
    refused = await apply(gate, standard(upstream.url))
    assert (refused.status, "wheelgate.toml" in refused.text) == (409, True)
    shown = (await gate.get("/-/api/settings")).json()
    assert shown["source"] == "file" and 'password = "(hidden)"' in shown["document"]


async def test_a_node_that_keeps_to_its_file_is_named_at_each_apply(serve, upstream, tmp_path):
    gate = await serve()
    async with open_app(load(flags={"data_dir": gate.data}, environ={})) as app:
        await app.applied.apply(OPERATOR, standard(upstream.url))
        await gate.get("/-/health")
        await eventually(lambda: app.store.db.read(store_guards.indexes_file))
        with pytest.raises(Conflict, match=r"wheelgate\.toml, and ignores applied settings"):
            await app.applied.apply(OPERATOR, standard(upstream.url, pypi='ttl = "1m"'))
    assert gate.running.app.settings.revision == 0


async def test_a_new_certificate_is_taken_with_no_signal(bare, tmp_path, monkeypatch):
    monkeypatch.setattr(file_watch, "INTERVAL", 0.02)
    monkeypatch.setattr(file_watch, "STILL_FOR", 0.02)
    old, new, file = trustme.CA(), trustme.CA(), tmp_path / "tls.pem"
    old.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file)
    gate = await bare(f'tls_cert = "{file}"')
    gate.scheme, gate.ssl, first = "https", ssl.create_default_context(), gate.running.app
    new.configure_trust(gate.ssl)
    new.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file)
    await eventually(lambda: gate.running.app is not first)
    assert await gate.is_ok("/-/health")


async def test_a_node_that_cannot_use_a_revision_closes_what_it_changes(
    bare, upstream, tmp_path, monkeypatch
):
    monkeypatch.setattr(reloading, "RETRY_EVERY", 0)
    monkeypatch.setattr(file_watch, "INTERVAL", 0.02)
    upstream.add(wheel("lib"))
    first = await bare('secrets_dir = "."')
    (first.folder / "token").write_text("s3cret")
    second = type(first)(tmp_path / "second", f'secrets_dir = "."\ndata_dir = "{first.data}"')
    second.admin = first.admin
    await apply(first, standard(upstream.url))
    await second.start()
    try:
        assert (await second.simple("lib", "pypi", token=None)).status == 200
        await apply(first, standard(upstream.url, pypi='token_file = "token"'))
        assert (await second.simple("lib", "pypi", token=None)).status == 401
        assert (await second.simple("lib", "pypi")).status == 200
        assert "cannot use revision 2" in (await second.get("/-/ready")).text
        (second.folder / "token").write_text("s3cret")
        await eventually(lambda: second.is_ok("/-/ready"))
        assert second.running.app.settings.revision == 2
    finally:
        await second.stop()


async def test_a_reload_keeps_only_the_pages_that_it_does_not_affect(bare, upstream):
    gate = await bare()
    upstream.add(wheel("lib", "1.0"), wheel("lib", "2.0"))
    await apply(gate, standard(upstream.url))

    async def prepared():
        versions = [await gate.versions("lib", index) for index in ("pypi", "main")]
        responses = gate.running.site.responses._responses.values()
        return versions, {each.subject.index_name: each for each in responses}

    _, before = await prepared()
    await apply(gate, standard(upstream.url, main='policy.deny = ["lib>1"]'))
    versions, after = await prepared()
    assert versions == [["1.0", "2.0"], ["1.0"]]
    assert after["pypi"] is before["pypi"]
    on_disk = gate.running.site.responses._disk.entries.values()
    assert "pypi" in {entry.response.subject.index_name for entry in on_disk}
    await gate.running._retiring.finish(0)  # What was kept outlives the settings that made it.
    upstream.add(wheel("other"))
    assert await gate.versions("other") == ["1.0"]
    await apply(gate, standard(upstream.url, pypi='policy.deny = ["lib<2"]'))
    assert (await prepared())[0] == [["2.0"], ["2.0"]]


def test_a_file_is_noticed_once_it_is_still_also_behind_a_swapped_link(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
    (tmp_path / "..data").symlink_to("a")
    (tmp_path / "file").symlink_to("..data/file")
    watch = file_watch.FileWatch([tmp_path / "file"])
    (tmp_path / "new").symlink_to("b")
    (tmp_path / "new").replace(tmp_path / "..data")
    assert not watch.has_settled()
    monkeypatch.setattr(file_watch, "STILL_FOR", 0)
    assert [watch.has_settled(), watch.has_settled()] == [True, False]


@pytest.mark.services
async def test_a_changed_file_needs_no_signal_and_its_indexes_move_to_the_database(serve, upstream):
    gate = await serve(process=True)
    gate.file.write_text("[index.")
    await eventually(lambda: "Kept the old settings" in gate.log)
    document = standard(upstream.url, more="[index.team]\nhosted = true")
    gate.file.write_text(document)
    await eventually(lambda: gate.is_ok("/team/simple/"))
    (gate.folder / "indexes.toml").write_text(document)
    (gate.folder / "bare.toml").write_text("workers = 2")
    move = "apply", "indexes.toml", "--config", "bare.toml"
    assert "ignores applied settings" in (await gate.command(*move, check=False)).err
    await gate.command(*move, "--force")
    await gate.restart("workers = 2")
    assert await gate.is_ok("/team/simple/")
    await gate.command("token", "create", "reader", "--grant", "read:team:*")
    (gate.folder / "indexes.toml").write_text(document + "anonymous_read = true")
    await gate.command("apply", "indexes.toml")
    replies = await asyncio.gather(*(gate.get("/team/simple/", token=None) for _ in range(12)))
    assert {reply.status for reply in replies} == {200}
    assert "changed index.team" in (await gate.command("settings", "history")).out
    await gate.command("backup", "create", "copy")
    await gate.command("backup", "restore", "copy", "--data-dir", "restored")
    shown = await gate.command("settings", "show", "1", "--data-dir", "restored")
    assert "[index.team]" in shown.out


@pytest.mark.services
async def test_a_team_is_added_through_the_api_and_pip_sees_it_on_three_nodes(
    bare, upstream, postgres, tmp_path
):
    shared = f'database = "{postgres.new_database()}"\nblobs = "{tmp_path / "blobs"}"\n'
    nodes = [await bare(shared) for _ in range(3)]
    upstream.add(wheel("lib"))
    tables = {"web-staging": HOSTED, "web-production": HOSTED}
    made = await asyncio.gather(*map(put, nodes, tables, tables.values()))
    assert sorted(reply.json()["revision"] for reply in made) == [1, 2]
    assert (await put(nodes[2], "web", {"layers": ["web-production", "pypi"]})).status == 201
    for node in nodes:
        await eventually(lambda node=node: node.running.app.settings.revision == 3)
    await nodes[0].publish(wheel("acme"), index="web-staging")
    await nodes[1].act("promote", "acme", "web-staging", to="web-production", version="1.0")
    for node in nodes:
        installed = await install("pip", node.index_url("web"), "acme", "lib", cwd=node.folder)
        assert installed == {"acme": "1.0", "lib": "1.0"}

    async def from_a_laptop(*arguments):
        env = {"WHEELGATE_URL": nodes[0].base, "WHEELGATE_TOKEN": nodes[0].admin}
        return (await run(WHEELGATE, *arguments, cwd=tmp_path, env=env)).out

    shown = await from_a_laptop("settings", "show")
    (tmp_path / "indexes.toml").write_text(f"{shown}\n[index.data]\nhosted = true")
    assert "Applied revision 4" in await from_a_laptop("apply", "indexes.toml")
    await eventually(lambda: nodes[2].is_ok("/data/simple/"))
