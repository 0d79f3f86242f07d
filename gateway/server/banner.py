"""What a starting server tells its operator."""

import logging
from pathlib import Path

from wheelgate.auth.access import Access
from wheelgate.config.settings import Settings
from wheelgate.gateway.app import App
from wheelgate.gateway.server.admin_token import adopt_admin_token, issue_first_token

log = logging.getLogger(__name__)


async def print_banner(app: App, port: int, is_new_store: bool) -> None:
    settings = app.settings
    host = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(settings.host, settings.host)
    host = f"[{host}]" if ":" in host else host
    base = f"http{'s' * bool(settings.tls_cert)}://{host}:{port}{settings.path_prefix.rstrip('/')}"
    token_file = None
    if not (given := settings.admin_token_file):
        token_file = await issue_first_token(app.store.db, settings.data_dir)
    elif not await adopt_admin_token(app.store.db, given):
        log.warning("The token in %s was revoked or replaced; only a new secret there works", given)
    if is_new_store:
        print(f"Made a new store in {settings.data_dir}")
    print(_greeting(settings, app.access, base, token_file), flush=True)


def _greeting(settings: Settings, access: Access, base: str, token_file: Path | None) -> str:
    exposed = [name for name, index in settings.index.items() if index.exposed]
    urls = {name: f"{base}/{name}/simple/" for name in exposed}
    width = max(map(len, urls.values()), default=0)
    lines = [f"wheelgate is serving on {base}/ with its data in {settings.data_dir}", ""]
    for name in exposed:
        index = settings.index[name]
        layers = settings.graph.layers(name)
        about = f"overlay of {', '.join(layers)}" if layers else index.kind
        lines.append(
            f"  {urls[name]:{width}}  {about}{'; needs a token' * access.is_guarded(name)}"
        )
    public = [
        n
        for n in exposed
        if settings.graph.layers_of_kind(n, "cached") and not access.is_guarded(n)
    ]
    if public:
        name = settings.default_index if settings.default_index in public else public[0]
        lines += ["", "Try it:", f"  pip install --index-url {urls[name or '']} requests"]
    if token_file:
        lines += ["", f"The first admin token is saved in {token_file} (mode 0600)."]
        lines.append("Give a token as the password, with __token__ as the user name.")
    return "\n".join(lines)
