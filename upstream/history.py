"""What a new copy of a page inherits from the old one."""

from typing import NamedTuple

from msgspec.structs import replace

from protocol.model import Page


class Succession(NamedTuple):
    page: Page
    removed: list[str]
    """Filenames that the upstream has just stopped listing."""
    returned: list[str]


def succeed(old: Page | None, new: Page, now: int) -> Succession:
    """Keep dropped files, marked as removed, and the time each undated file was first seen."""
    before = {file.filename: file for file in old.files} if old else {}
    files, returned = [], []
    for file in new.files:
        earlier = before.pop(file.filename, None)
        if file.upload_time is None:
            same = earlier and (earlier.has_key(file.key) or file.has_key(earlier.key))
            file = replace(file, first_seen=(earlier.first_seen if earlier and same else 0) or now)
        if earlier and earlier.removed_at:
            returned.append(file.filename)
        files.append(file)
    removed = [file.filename for file in before.values() if not file.removed_at]
    files += (replace(file, removed_at=file.removed_at or now) for file in before.values())
    return Succession(replace(new, files=files), removed, returned)
