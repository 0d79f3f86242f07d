import base64
import os

import aiohttp
import pytest

from tests.airgap.commands import report, wheelgate
from tests.support.dists import sdist, wheel
from tests.support.programs import Service, free_port, run, tool
from tests.support.upstream import reply


def reasons(result, key):
    return {each["path"]: each["reason"] for each in result[key]}


@pytest.mark.parametrize("html", [False, True])
async def test_it_resumes_keeps_what_was_said_and_compares(gate, upstream, new_upstream, html):
    old, first, yanked = await new_upstream(), wheel("acme"), sdist("acme", "2.0")
    old.html = html
    old.add(first)
    old.add(yanked, yanked="why")
    old.script(old.path(first), reply(body=first.data[::-1]))
    result = await report(gate, "import", "main", old.url, code=1)
    assert reasons(result, "differences") == {first.filename: "only at the source"}

    result = await report(gate, "import", "main", old.url)
    assert [result[key] for key in ("added", "present", "there", "here")] == [1, 1, 2, 2]
    files = await gate.files("acme")
    assert files[yanked.filename]["yanked"] == "why"
    assert html or files[first.filename]["upload-time"] == "2020-01-02T03:04:05.000006Z"

    old.requests.clear()
    old.add(first, yanked=True)
    old.add(sdist("acme", "2.0", description="other bytes"))
    await gate.publish(wheel("extra"))
    result = await report(gate, "import", "main", old.url, code=1)
    assert reasons(result, "differences") == {
        yanked.filename: "other bytes here",
        wheel("extra").filename: "only here",
    }
    assert (await gate.files("acme"))[first.filename]["yanked"] is True
    assert not old.asked("/packages/")
    assert not upstream.asked("acme")


async def test_public_projects_stay_public_and_no_name_is_sent(gate, upstream, new_upstream):
    group, elsewhere = await new_upstream(), await new_upstream()
    upstream.add(wheel("proxied"), wheel("namesake"))
    group.add(wheel("proxied"), wheel("namesake", salt="ours"), wheel("secret"), wheel("sent-on"))
    group.add(wheel("linked"), url=elsewhere.base + elsewhere.path(wheel("linked")))
    away = reply(status=303, headers={"Location": f"{elsewhere.url}sent-on/"})
    group.script("/simple/sent-on/", *[away] * 3)

    result = await report(gate, "import", "local", group.url, code=1)
    assert set(reasons(result, "refused")) == {"proxied", "namesake", "linked"}
    assert (result["added"], set(reasons(result, "skipped"))) == (1, {"sent-on"})
    assert {request.path for request in upstream.requests} == {"/simple/"}

    result = await report(gate, "import", "local", group.url, "--ask", code=1)
    assert (result["added"], set(reasons(result, "refused"))) == (1, {"proxied", "linked"})
    assert (await gate.simple("proxied", "local")).status == 404
    assert not (upstream.asked("secret") or elsewhere.requests)

    await report(gate, "import", "local", group.url, "--own", "prox*", code=1)
    assert await gate.files("proxied", "local")


async def test_nothing_is_taken_while_the_public_names_are_unknown(gate, upstream, new_upstream):
    old = await new_upstream()
    old.add(wheel("acme"))
    upstream.always = 404
    assert "--own" in (await wheelgate(gate, "import", "local", old.url, code=1)).err
    assert (await report(gate, "import", "local", old.url, "--own", "*"))["added"] == 1


async def test_a_credential_is_sent_and_never_shown(gate, new_upstream, tmp_path, caplog):
    old, right = await new_upstream(), "Basic " + base64.b64encode(b"me:s3cret").decode()
    old.add(wheel("acme"))

    async def guard(request):
        is_known = request.headers.get("Authorization") == right
        return None if is_known else await reply(status=401)(request)

    old.always = guard
    for login, cause in (
        ("you:s3cret", "401"),
        ("me:s3cret/x", "percent"),
        ("me:s3cret#", "percent"),
    ):
        said = await wheelgate(
            gate, "import", "local", old.url.replace("//", f"//{login}@"), code=1
        )
        assert cause in said.err
        assert "s3cret" not in said.out + said.err + caplog.text
    (tmp_path / "password").write_text("s3cret\r\n")
    login = "--username", "me", "--password-file", tmp_path / "password"
    assert (await report(gate, "import", "local", old.url, *login))["added"] == 1


@pytest.mark.services
async def test_a_real_pypiserver(gate, upstream, tmp_path):
    port, dists = free_port(), (wheel("Acme.Lib", "1.0+cpu"), sdist("tool"))
    for dist in dists:
        os.utime(dist.save(tmp_path / "packages"), (1e9, 1e9))
    options = "-i", "127.0.0.1", "-p", port, "--fallback-url", upstream.url, "packages"
    with Service(port, tool("pypiserver", "pypi-server"), "run", *options, cwd=tmp_path):
        result = await report(gate, "import", "local", f"http://127.0.0.1:{port}/simple")
    assert (result["added"], result["differences"]) == (2, [])
    for dist in dists:
        (file,) = (await gate.files(dist.project)).values()
        assert file["hashes"]["sha256"] == dist.sha256
        assert file["upload-time"] == "2001-09-09T01:46:40.000000Z"


@pytest.mark.services
async def test_a_real_devpis_indexes_stay_apart(serve, upstream, tmp_path):
    names = "prod", "dev", "prod2", "dev2"
    gate = await serve(more="".join(f"[index.{name}]\nhosted = true\n" for name in names))
    port, data = free_port(), ("--serverdir", tmp_path / "devpi")
    base, stable, fresh = f"http://127.0.0.1:{port}/root", wheel("acme"), wheel("acme", "2.0+x")
    upstream.add(wheel("public"))
    await run(tool("devpi", "devpi-init"), *data, "--no-root-pypi", cwd=tmp_path)
    server = tool("devpi", "devpi-server"), *data, "--host", "127.0.0.1", "--port", port
    login = {"Authorization": "Basic " + base64.b64encode(b"root:").decode()}
    with Service(port, *server, cwd=tmp_path):
        async with aiohttp.ClientSession(headers=login, raise_for_status=True) as devpi:
            await devpi.put(f"{base}/pypi", json={"type": "mirror", "mirror_url": upstream.url})
            for index, inherits, dist in (("prod", "pypi", stable), ("dev", "prod", fresh)):
                await devpi.put(f"{base}/{index}", json={"bases": [f"root/{inherits}"]})
                fields = {":action": "file_upload", "name": dist.name, "version": dist.version}
                form = aiohttp.FormData(fields, quote_fields=False)
                form.add_field("content", dist.data, filename=dist.filename)
                await devpi.post(f"{base}/{index}/", data=form)
        await wheelgate(gate, "import", "prod", f"{base}/prod")
        await wheelgate(gate, "import", "dev", f"{base}/dev/+simple/")
        assert "mirror" in (await wheelgate(gate, "import", "dev", f"{base}/pypi/", code=1)).err
    await run(tool("devpi", "devpi-export"), *data, export := tmp_path / "export", cwd=tmp_path)
    assert "root/dev, root/prod" in (await wheelgate(gate, "import", "dev2", export, code=1)).err
    for index in ("prod", "dev"):
        await wheelgate(gate, "import", f"{index}2", export, "--from", f"root/{index}")

    listed = {name: await gate.files("acme", name) for name in names}
    assert [list(files) for files in listed.values()] == [[stable.filename], [fresh.filename]] * 2
    assert len({listed[name][fresh.filename]["upload-time"] for name in ("dev", "dev2")}) == 1
    assert (await gate.simple("public", "dev")).status == 404
