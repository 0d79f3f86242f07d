"""The options and output that `bundle show` and `bundle export --dry-run` share."""

import click

from wheelgate.airgap.bundles.review import Review
from wheelgate.airgap.bundles.review_formats import HEADINGS, as_csv, as_cyclonedx, cells
from wheelgate.gateway.cli.output import print_json, print_table

format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv", "cyclonedx"]),
    help="[default: table]",
)


def print_review(review: Review, form: str, heading: list[str]) -> None:
    """Beside a document, the heading goes to standard error."""
    click.echo("\n".join(heading), err=form != "table")
    match form:
        case "table":
            print_table(HEADINGS, map(cells, review.changes))
        case "csv":
            click.echo(as_csv(review), nl=False)
        case "cyclonedx":
            click.echo(as_cyclonedx(review))
        case _:
            print_json(review)
