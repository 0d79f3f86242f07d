"""The overlay: layers under one name, where the first to have a project owns it."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from msgspec.structs import replace

from wheelgate.core.cpu import compute
from wheelgate.core.model import (
    Exclusion,
    File,
    Index,
    LayerScope,
    ListQuery,
    Lookup,
    Page,
    ProjectList,
    Query,
)
from wheelgate.core.names import NameSet, NormalizedName
from wheelgate.core.serials import common_domain, compose
from wheelgate.hosted.index import listing_order


class Overlay:
    """An index that asks its layers in order, and merges only the names in `merge`."""

    def __init__(
        self, name: str, layers: Sequence[Index], reserved: NameSet, merge: NameSet
    ) -> None:
        self.name = name
        self.domain = common_domain(layer.domain for layer in layers)
        self._layers = layers
        self._reserved = reserved
        self._merge = merge

    async def look_up(self, query: Query) -> Lookup:
        if query.project in self._reserved:
            query = replace(query, reach=min(query.reach, LayerScope.PRIVATE))
        answers: list[Lookup] = []
        copies: list[Lookup] = []
        # One at a time: a later layer must not hear of a name that an earlier one owns.
        for layer in self._layers:
            answer = await layer.look_up(query)
            if answer.public_copies and answer.public_copies == answer.layers:
                # Only its data shows that a follower is public, so no setting has put it last.
                copies.append(answer)
                if query.project not in self._merge:
                    query = replace(query, reach=min(query.reach, LayerScope.PRIVATE))
                continue
            answers.append(answer)
            if answers[-1].page and (
                query.project not in self._merge or _has_all_files(query, answers[-1])
            ):
                break
        answers += copies
        owners = [answer for answer in answers if answer.page]
        if query.project not in self._merge:
            del owners[1:]
        dependencies = tuple(dependency for answer in answers for dependency in answer.dependencies)
        excluded = tuple(each for answer in owners or answers for each in answer.excluded)
        blocks = [answer.blocked for answer in owners or answers]
        # One layer's refusal does not close a name that another layer is pooled in to supply.
        blocked = next(filter(None, blocks), None) if all(blocks) or not owners else None
        asked = tuple(name for answer in answers for name in answer.asked)
        known = [answer.inputs for answer in answers if answer.inputs is not None]
        inputs = tuple(chain(*known)) if len(known) == len(answers) else None
        if not owners:
            return Lookup(dependencies, None, (), excluded, blocked, asked, inputs)
        pages = [answer.page for answer in owners if answer.page]
        page = pages[0]
        if len(pages) > 1:
            page, excluded = await compute(
                sum(len(p.files) for p in pages), partial(_merge_pages, owners)
            )
        page = replace(page, serial=compose(self.domain, (each.serial for each in pages)))
        layers = tuple(name for answer in owners for name in answer.layers)
        public = tuple(name for answer in owners for name in answer.public_copies)
        return Lookup(dependencies, page, layers, excluded, blocked, asked, inputs, public)

    async def projects(self, query: ListQuery) -> ProjectList:
        if self._reserved:
            query = replace(query, reserved=(*query.reserved, self._reserved))
        lists = [await layer.projects(query) for layer in self._layers]

        def entries() -> Iterator[tuple[NormalizedName, int | None]]:
            seen: set[NormalizedName] = set()
            for listed in lists:
                for name, serial in listed.entries():
                    if name not in seen:
                        yield name, serial if self.domain else None
                        if listed is not lists[-1]:
                            seen.add(name)
                seen.update(name for name in listed.withheld if name not in self._merge)

        serial = compose(self.domain, (listed.serial for listed in lists))
        return ProjectList(
            entries,
            serial,
            tuple(each for listed in lists for each in listed.dependencies),
            tuple(each for listed in lists for each in listed.owners),
            frozenset(name for listed in lists for name in listed.withheld),
        )


def _has_all_files(query: Query, answer: Lookup) -> bool:
    """Whether a layer has every file that the query names.

    The earlier layer wins a filename, so an outage further down cannot matter to it.
    """
    found = chain(answer.page.files if answer.page else (), (each.file for each in answer.excluded))
    return bool(query.filenames) and {file.filename for file in found} >= set(query.filenames)


def _merge_pages(owners: list[Lookup]) -> tuple[Page, tuple[Exclusion, ...]]:
    """Merge the pages of several layers, and what they leave out.

    On equal filenames the earlier layer wins, even with a file that it leaves out.
    """
    pages = [owner.page for owner in owners if owner.page]
    owner_of: dict[str, str] = {}
    files: list[File] = []
    excluded = []

    def shadow_on(file: File) -> Exclusion | None:
        layer = owner_of.get(file.filename, file.layer)
        return None if layer == file.layer else Exclusion(file, f"shadowed by {layer}")

    for owner, page in zip(owners, pages, strict=True):
        for file in page.files:
            if file.filename not in owner_of:
                files.append(file)
            elif shadow := shadow_on(file):
                excluded.append(shadow)
        for each in owner.excluded:
            excluded.append(each.joined(shadow) if (shadow := shadow_on(each.file)) else each)
        for file in (*page.files, *(each.file for each in owner.excluded)):
            owner_of.setdefault(file.filename, file.layer)
    return replace(pages[0], files=sorted(files, key=listing_order), versions=None), tuple(excluded)
