"""Merging a new copy of a page with the stored one, to track removed files."""

from typing import NamedTuple

from msgspec.structs import replace

from wheelgate.core.model import ANY_KEY, QUARANTINED, File, Page


class PageUpdate(NamedTuple):
    """A merged page, and the files that left it or came back."""

    page: Page
    removed: list[str]
    """Filenames that the upstream has just stopped listing."""
    returned: list[str]

    def in_full(self) -> "PageUpdate":
        """As if nothing were known of the earlier page."""
        removed = [file.filename for file in self.page.files if file.removed_at]
        listed = [file.filename for file in self.page.files if not file.removed_at]
        return PageUpdate(self.page, removed, listed)


def carry_over(old: Page | None, new: Page, now: int) -> PageUpdate:
    """Keep dropped files, marked as removed, and what was learned here of the others."""
    before = {file.filename: file for file in old.files} if old else {}
    files, returned = [], []
    for file in new.files:
        earlier = before.pop(file.filename, None)
        if earlier and earlier.removed_at:
            returned.append(file.filename)
        files.append(_inherit(file, earlier, now))
    removed = [file.filename for file in before.values() if not file.removed_at]
    # The page's status will not outlast a deletion, so each dropped file carries it.
    in_quarantine = QUARANTINED in (new.status, old and old.status)
    files += (
        replace(f, removed_at=f.removed_at or now, quarantined=f.quarantined or in_quarantine)
        for f in before.values()
    )
    return PageUpdate(replace(new, files=files), removed, returned)


def only_additions(old: Page | None, new: Page, now: int) -> PageUpdate:
    """For a copy that may be older than ours: it can add, yank and quarantine, but undo nothing."""
    if old is None:
        return carry_over(old, new, now)
    files = {file.filename: file for file in old.files}
    for file in new.files:
        if (earlier := files.get(file.filename)) is None:
            files[file.filename] = _inherit(file, None, now)
        elif earlier.is_same(file):
            yanked = earlier.yanked or file.yanked
            files[file.filename] = replace(earlier, url=file.url, yanked=yanked)
    page = new if new.status == QUARANTINED else old
    page = replace(page, files=list(files.values()), versions=None, serial=new.serial)
    return PageUpdate(page, [], [])


def _inherit(file: File, earlier: File | None, now: int) -> File:
    if file.upload_time is None:
        first_seen = earlier.first_seen if earlier and earlier.is_same(file) else 0
        file = replace(file, first_seen=first_seen or now)
    if earlier and earlier.corrected and file.key != ANY_KEY and earlier.is_same(file):
        file = replace(file, size=earlier.size, metadata=earlier.metadata, corrected=True)
    return file
