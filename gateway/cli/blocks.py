"""wheelgate block, unblock, waive and unwaive"""

from functools import partial

import click

from wheelgate.core.units import Duration
from wheelgate.gateway.cli.app_runner import with_app
from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json, print_table

command = partial(click.command, cls=Command, store=StoreUse.REQUIRES)
hosted_option = click.option(
    "--hosted", is_flag=True, help="The name means our own project, not the public one."
)
reason_option = click.option("--reason", default="", metavar="TEXT", help="Why. Required.")
list_option = click.option("--list", "lists", is_flag=True, help="List those in force.")


@command(epilog="Example: wheelgate block 'left-pad==1.3.0' --reason 'Steals tokens'")
@click.argument("rule", required=False)
@reason_option
@hosted_option
@list_option
@json_option
def block(rule: str | None, reason: str, hosted: bool, lists: bool, as_json: bool) -> None:
    """Stop a project, some of its versions or one file on every index.

    RULE is a name or glob with optional versions, or sha256:HEX.
    """
    if lists == bool(rule):
        raise click.UsageError("Give RULE or --list")
    if rule:
        made = with_app(lambda app: app.blocks.block(caller(), rule, reason, hosted))
        print_json(made) if as_json else echo(f"Blocked {made.block.rule}")
        if made.not_blocked:
            echo(f"Not blocked without --hosted: {' '.join(made.not_blocked)}", err=True)
    elif as_json:
        print_json(with_app(lambda app: app.blocks.blocks(caller())))
    else:
        rows = (
            (each.rule, "yes" * each.hosted, each.since[:10], each.by, each.reason)
            for each in with_app(lambda app: app.blocks.blocks(caller()))
        )
        print_table(("Rule", "Hosted", "Since", "By", "Reason"), rows)


@command(epilog="Example: wheelgate unblock 'left-pad==1.3.0'")
@click.argument("rule")
@hosted_option
def unblock(rule: str, hosted: bool) -> None:
    """End a block."""
    echo(f"Unblocked {with_app(lambda app: app.blocks.unblock(caller(), rule, hosted))}")


@command(epilog="Example: wheelgate waive team 'urllib3==2.5.1' --for 14d --reason 'Security fix'")
@click.argument("index", required=False)
@click.argument("rule", required=False)
@click.option("--for", "seconds", type=Duration.parse, metavar="DURATION", help="Required.")
@reason_option
@list_option
@json_option
def waive(
    index: str | None,
    rule: str | None,
    seconds: float | None,
    reason: str,
    lists: bool,
    as_json: bool,
) -> None:
    """Lift cooldown, deny, licence and advisory rules through one index, for a time."""
    if index and rule and seconds is not None and not lists:
        found = [with_app(lambda app: app.blocks.waive(caller(), index, rule, seconds, reason))]
    elif lists and not index:
        found = with_app(lambda app: app.blocks.waivers(caller()))
    else:
        raise click.UsageError("Give INDEX, RULE and --for, or --list")
    if as_json:
        print_json(found)
    else:
        rows = ((w.index, w.rule, f"{w.until[:19]}Z", w.by, w.reason) for w in found)
        print_table(("Index", "Rule", "Until", "By", "Reason"), rows)


@command(epilog="Example: wheelgate unwaive team 'urllib3==2.5.1'")
@click.argument("index")
@click.argument("rule")
def unwaive(index: str, rule: str) -> None:
    """End a waiver early."""
    ended = with_app(lambda app: app.blocks.unwaive(caller(), index, rule))
    echo(f"Ended the waiver of {ended} in {index}")
