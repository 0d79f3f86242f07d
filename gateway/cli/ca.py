"""wheelgate ca"""

import json
import shlex
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

import click

from wheelgate.config.loading import pypi_url
from wheelgate.core.errors import Invalid
from wheelgate.gateway.cli.base import Group
from wheelgate.gateway.cli.output import json_option, print_json
from wheelgate.services.certificate_authority import issue

_EXAMPLE = "Example: wheelgate ca create ca --gateway http://gateway.example:8381"
_TRUST = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT")


@click.group(cls=Group, epilog=_EXAMPLE)
def ca() -> None:
    """Make the certificates for answering under PyPI's own host names."""


@ca.command(epilog=_EXAMPLE)
@click.argument("directory", type=Path)
@click.option(
    "--gateway",
    default="http://127.0.0.1:8381",
    show_default=True,
    metavar="URL",
    help="Where clients reach the gateway.",
)
@click.option("--index-host", metavar="NAME", help="The name of the pages. [default: PyPI's]")
@click.option("--files-host", metavar="NAME", help="The name of the files. [default: PyPI's]")
@json_option
def create(
    directory: Path, gateway: str, index_host: str | None, files_host: str | None, as_json: bool
) -> None:
    """Write a CA that is good for those two names alone, and a certificate from it.

    Run it again to renew the certificate; clients keep the same CA.
    """
    files_host = (files_host or index_host or _pypi_files_host()).lower()
    index_host = (index_host or str(urlsplit(pypi_url()).hostname)).lower()
    made = issue(directory.absolute(), list(dict.fromkeys((index_host, files_host))))
    settings = {"index_host": index_host, "files_host": files_host, "cert": str(made.cert)}
    variables = {"HTTPS_PROXY": gateway} | dict.fromkeys(_TRUST, str(made.ca))
    if as_json:
        print_json({"settings": settings, "variables": variables, "expires": made.expires})
        return
    lines = [
        f"{'Renewed' if made.is_renewal else 'Wrote'} {made.cert}, good until "
        f"{made.expires:%Y-%m-%d}. Only renewing it needs {made.ca_key}: keep that off the server.",
        "\nIn wheelgate.toml:\n\n[public_names]",
        *(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()),
        f"\nOn each client, with a copy of {made.ca.name}:\n",
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        "\nWhere the index needs a token, put __token__:TOKEN@ before the proxy's host.",
    ]
    click.echo("\n".join(lines))


def _pypi_files_host() -> str:
    """pip is the one common library that knows it."""
    try:
        return str(import_module("pip._internal.models.index").PyPI.file_storage_domain)
    except (ImportError, AttributeError) as error:
        raise Invalid(
            "Give --files-host, which is the host of the wheels' URLs in any uv.lock; or install "
            "pip beside wheelgate, which knows it"
        ) from error
