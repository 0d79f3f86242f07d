"""Real nginx in front; a real forward proxy, a private CA and real devpi behind."""

from pathlib import Path

import aiohttp
import pytest

from tests.clients.test_bandersnatch import Mirror
from tests.support import services
from tests.support.dists import wheel
from tests.support.gateway import standard
from tests.support.programs import BIN, Authority, Service, free_port, install, run, tool

pytestmark = pytest.mark.services
ACME, LIB = wheel("acme", "1.0+ours", ["lib"]), wheel("lib")
BOTH = {"acme": "1.0+ours", "lib": "1.0"}


@pytest.mark.field_case(36, 37, 38)
async def test_between_nginx_and_a_forward_proxy(serve, new_upstream, tmp_path):
    authority, front, proxy_port = Authority(tmp_path), free_port(), free_port()
    upstream = await new_upstream(authority.server())
    upstream.add(LIB)
    (tmp_path / "proxy.conf").write_text(
        f"Port {proxy_port}\nListen 127.0.0.1\nBasicAuth user secret\n"
    )
    site, trust = f"https://127.0.0.1:{front}", {"SSL_CERT_FILE": str(authority.ca_file)}
    top = f'public_url = "{site}/python"\nfiles_url = "{site}"\ntrusted_proxies = ["127.0.0.1"]'
    gate = await serve(
        standard(upstream.url, top=top, local="anonymous_read = true"),
        process=True,
        env=trust | {"https_proxy": f"http://user:secret@127.0.0.1:{proxy_port}"},
    )
    snippet = (
        (Path(__file__).parents[2] / "deploy/nginx.conf")
        .read_text()
        .replace("8381", str(gate.port))
    )
    tls = f"listen 127.0.0.1:{front} ssl; ssl_certificate cert.pem; ssl_certificate_key cert.pem;"
    url, env = (
        f"{site}/python/simple/",
        trust | dict.fromkeys(("PIP_CERT", "TWINE_CERT"), str(authority.ca_file)),
    )
    assert "proxy" in (await gate.simple("unreachable")).reason
    with (
        Service(proxy_port, "tinyproxy", "-d", "-c", "proxy.conf", cwd=tmp_path),
        services.nginx(tmp_path, front, f"{tls}\n{snippet}"),
    ):
        target = ["--repository-url", f"{site}/python/legacy/", "-u", "x", "-p", gate.admin]
        await run(BIN / "twine", "upload", *target, ACME.save(tmp_path), cwd=tmp_path, env=env)
        assert await install("pip", url, "Acme", cwd=tmp_path, env=env) == BOTH
        (tmp_path / "pyproject.toml").write_text(
            '[project]\nname = "a"\nversion = "1"\ndependencies = ["acme"]'
        )
        await run(BIN / "uv", "sync", "--default-index", url, cwd=tmp_path, env=env)
        assert f"{site}/python{LIB.path('main')}" in (tmp_path / "uv.lock").read_text()
        mirror = Mirror(tmp_path, 8, f"{site}/python/local", env=env)
        assert (await mirror.sync(), mirror.files()) == (1, {ACME.filename: ACME.data})


async def test_devpi_as_our_downstream_and_as_our_upstream(serve, upstream, tmp_path):
    behind = await serve(local="anonymous_read = true")
    upstream.add(LIB)
    await behind.publish(ACME)
    port, data = free_port(), ["--serverdir", tmp_path / "devpi"]
    await run(tool("devpi", "devpi-init"), *data, "--no-root-pypi", cwd=tmp_path)
    with Service(
        port,
        tool("devpi", "devpi-server"),
        *data,
        "--host",
        "127.0.0.1",
        "--port",
        port,
        cwd=tmp_path,
    ):
        devpi = f"http://127.0.0.1:{port}/root/ours"
        mirror = {"type": "mirror", "mirror_url": behind.index_url(token=None)}
        as_root = {"Authorization": "Basic cm9vdDo=", "Accept": "application/json"}
        async with aiohttp.request(
            "PUT", devpi, json=mirror, headers=as_root, raise_for_status=True
        ):
            pass
        ahead = await serve(f'[index.main]\nupstream = "{devpi}/+simple/"')
        for client in ("pip", "uv"):
            assert await install(client, ahead.index_url(), "acme", cwd=tmp_path) == BOTH
        assert (await ahead.simple("absent")).status == 404
