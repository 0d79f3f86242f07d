"""wheelgate bundle"""

import click

from wheelgate.gateway.cli.lazy import LazyGroup


@click.group(cls=LazyGroup, epilog="Example: wheelgate bundle export week1.tar --key transfer.key")
def bundle() -> None:
    """Carry indexes across an air gap in signed files."""


bundle.add_lazy_commands(
    {
        "export": (
            "bundle_export:export",
            "Write the hosted and cached files that policy allows to one signed tar.",
        ),
        "import": ("bundle_import:import_", "Check a bundle, and apply all of it or none."),
        "verify": ("bundle_verify:verify", "Check a bundle's signature and every byte."),
    }
)
