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
        "show": ("bundle_show:show", "List what a bundle adds and withdraws."),
        "sign": ("bundle_sign:sign", "Check every byte of a bundle, and countersign it."),
        "status": (
            "bundle_status:status",
            "Show the last bundle imported from each gateway, and its age.",
        ),
        "verify": ("bundle_verify:verify", "Check a bundle's signature and every byte."),
    }
)
