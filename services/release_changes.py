"""The changes that can be made to a release's files, each as a plan that changes nothing yet."""

import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from wheelgate.core.errors import Conflict, Invalid
from wheelgate.hosted.lifecycle import Selection, Verb, is_restorable
from wheelgate.store.tables.hosted import HostedFile
from wheelgate.store.tables.overrides import Override

Act = Literal["yank", "unyank", "delete", "purge", "undelete", "hide", "unhide", "restore"]


class Selected(NamedTuple):
    """The files that a selection names, as seen through one index."""

    selection: Selection
    hosted: list[HostedFile]
    """In its hosted layers, deleted or not."""
    listed: list[str]
    """In any layer, whether or not a rule leaves them out."""
    foreign: list[str]
    """Those of `listed` that cannot be changed where they are."""
    overrides: list[Override]


class Plan(NamedTuple):
    """The files that one change would affect."""

    verb: Verb
    hosted: Sequence[HostedFile] = ()
    """To change in their own index."""
    overridden: Sequence[str] = ()
    """To change only as seen through the index that was named."""


def _yank(files: Selected) -> Plan:
    return Plan("yank", files.hosted, files.foreign)


def _unyank(files: Selected) -> Plan:
    yanked = [each.filename for each in files.overrides if each.yanked is not None]
    return Plan("unyank", files.hosted, yanked)


def _delete(files: Selected) -> Plan:
    if not files.hosted:
        raise Invalid(f"{files.selection} is not hosted here, so it can be hidden but not deleted")
    return Plan("delete", files.hosted)


def _purge(files: Selected) -> Plan:
    return _delete(files)._replace(verb="purge")


def _undelete(files: Selected) -> Plan:
    now = time.time()
    return Plan("restore", [row for row in files.hosted if is_restorable(row, now)])


def _hide(files: Selected) -> Plan:
    # Deleted files too, or one would show again when it is restored.
    return Plan("hide", (), sorted({*files.listed, *(row.filename for row in files.hosted)}))


def _unhide(files: Selected) -> Plan:
    return Plan("restore", (), [each.filename for each in files.overrides if each.hidden])


def _restore(files: Selected) -> Plan:
    undelete, unhide = _undelete(files), _unhide(files)
    if undelete.hosted and unhide.overridden:
        raise Conflict(
            f"{files.selection} has deleted and hidden files; say which with undelete or unhide"
        )
    return undelete if undelete.hosted else unhide


PLANS: dict[Act, Callable[[Selected], Plan]] = {
    "yank": _yank,
    "unyank": _unyank,
    "delete": _delete,
    "purge": _purge,
    "undelete": _undelete,
    "hide": _hide,
    "unhide": _unhide,
    "restore": _restore,
}
