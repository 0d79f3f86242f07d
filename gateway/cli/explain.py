"""wheelgate explain"""

import click

from wheelgate.core.names import normalise
from wheelgate.gateway.cli.app_runner import with_app
from wheelgate.gateway.cli.base import Command
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json, print_table


@click.command(cls=Command, epilog="Example: wheelgate explain main urllib3")
@click.argument("index")
@click.argument("project")
@click.option("--all", "every_file", is_flag=True, help="Show the files that are listed too.")
@json_option
def explain(index: str, project: str, every_file: bool, as_json: bool) -> None:
    """Show which layer answers for a project, and why each file is left out."""
    name = normalise(project)
    why, _ = with_app(lambda app: app.explainer.explain(caller(), index, name))
    if as_json:
        print_json(why)
        return
    print_table(("Layer", "Kind", name), ((x.name, x.kind, x.note) for x in why.layers))
    left_out = [file for file in why.files if file.left_out]
    counts = f"{len(why.files) - len(left_out)} files listed, {len(left_out)} left out"
    echo(f"\n{name} is blocked: {why.blocked}" if why.blocked else f"\n{counts}")
    if shown := why.files if every_file else left_out:
        echo()
        print_table(
            ("File", "Layer", "Why"),
            ((f.filename, f.layer, "; ".join(f.rules) or "listed") for f in shown),
        )
    if why.vulnerabilities:
        echo()
        print_table(
            ("Advisory", "Severity", "Affects", "Fixed in", "Summary"),
            (
                (v.id, v.severity, _some(v.versions), ", ".join(v.fixed_in) or "no fix", v.summary)
                for v in why.vulnerabilities
            ),
        )
    elif why.vulnerabilities is not None:
        echo("\nNone of the loaded advisories applies to these releases")


def _some(versions: list[str]) -> str:
    if len(versions) <= 3:
        return ", ".join(versions)
    return f"{len(versions)} releases from {versions[0]} to {versions[-1]}"
