"""wheelgate bundle show"""

from pathlib import Path

import click

from wheelgate.airgap.bundles.review import review_bundle
from wheelgate.airgap.bundles.review_formats import signatures
from wheelgate.gateway.cli.base import Command
from wheelgate.gateway.cli.bundle_review import format_option, print_review
from wheelgate.gateway.cli.bundle_summary import describe
from wheelgate.gateway.cli.options import optional_trust_option
from wheelgate.gateway.cli.output import json_option, progress_bar


@click.command(cls=Command, epilog="Example: wheelgate bundle show week1.tar --trust transfer.pub")
@click.argument("file", type=Path)
@optional_trust_option
@format_option
@click.option("--all", "everything", is_flag=True, help="Also what earlier bundles carried.")
@json_option
def show(
    file: Path, trust: tuple[Path, ...], form: str | None, everything: bool, as_json: bool
) -> None:
    """List what a bundle adds and withdraws. It needs no data directory."""
    with progress_bar("Bytes") as progress:
        review = review_bundle(file, trust, 1 if trust else 0, everything, progress)
    heading = [
        f"Contents of {describe(review.bundle)}",
        f"Signatures: {signatures(review)}" + ("" if trust else "; give --trust to check them"),
    ]
    if review.restated and not everything:
        heading.append(f"It restates {review.restated} entries of earlier bundles; see --all")
    print_review(review, "json" if as_json else form or "table", heading)
