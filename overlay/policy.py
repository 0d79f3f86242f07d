"""Policy evaluation: which of a project's files an index leaves out, and by which rule."""

import fnmatch
import re
from collections.abc import Callable, Iterator

from wheelgate.config.indexes import Policy
from wheelgate.config.rules import Rule
from wheelgate.core.model import Exclusion, File, LayerScope
from wheelgate.core.names import (
    NormalizedName,
    file_type,
    version_of,
    wheel_tags,
)
from wheelgate.core.times import cutoff, epoch, iso
from wheelgate.core.units import Size
from wheelgate.formats.osv import SEVERITIES, Advisory
from wheelgate.overlay.rules import Rules, first_match


def published_at(file: File) -> float:
    """Its upload time, or else when it was first seen."""
    return epoch(file.upload_time) if file.upload_time else file.first_seen


def blocking(policy: Policy, advisories: list[Advisory]) -> list[Advisory]:
    """The advisories that are severe enough, and are not ignored by any of their names."""
    severities = SEVERITIES[SEVERITIES.index(policy.severity) :]
    ignored = {name.upper() for name in policy.ignore_advisories}
    return [a for a in advisories if a.severity in severities and ignored.isdisjoint(a.names)]


class PolicyEvaluator:
    """Applies one index's policy rules to project names and to files."""

    def __init__(self, index: str, policy: Policy, has_own_files: bool) -> None:
        self._index = index
        self._policy = policy
        self._has_own_files = has_own_files
        self._allow = None if policy.allow is None else Rules(policy.allow)
        self._deny = Rules(policy.deny)
        self.may_refuse = bool(policy.deny) or policy.allow is not None
        self._exempt = Rules(policy.min_age_exempt)
        self._as_of = cutoff(policy.as_of) if policy.as_of else None
        tags = "|".join(fnmatch.translate(tag.lower()) for tag in policy.wheel_tags)
        self._tags = re.compile(tags) if tags else None

    def refusal(
        self, project: NormalizedName, has_waiver: bool = False
    ) -> tuple[str, LayerScope] | None:
        """The rule that refuses a whole name, and which layers could still own that name.

        A denied name that a private layer owns must not fall through to a public namesake. A name
        outside `allow` is simply not this index's business, unless it is hosted.
        """
        for rule in self._deny.of(project):
            if rule.versions is None and not has_waiver:
                return self._cite(f'deny "{rule.text}"'), LayerScope.PRIVATE
        if self._allow is not None and not self._allow.of(project):
            return self._cite("not in allow"), LayerScope.HOSTED
        return None

    def file_filter(
        self,
        project: NormalizedName,
        files: list[File],
        advisories: list[Advisory],
        waived: list[Rule],
        now: float,
        public_copies: tuple[str, ...] = (),
    ) -> Callable[[File], Exclusion | None]:
        """A function that gives a file's exclusion. Version rules run once for each version."""
        denied, exempt = self._deny.of(project), self._exempt.of(project)
        allowed = self._allow.of(project) if self._allow else []
        is_versioned = (
            waived or denied or exempt or advisories or any(rule.versions for rule in allowed)
        )
        versions = {f.filename: version_of(f.filename, project) for f in files if is_versioned}
        distinct = set(versions.values())
        lifted = {version for version in distinct if first_match(waived, version, False)}
        by_rule: dict[str, list[str]] = {}
        by_advisory: dict[str, str] = {}
        for version in distinct:
            if version not in lifted and (rule := first_match(denied, version, if_unreadable=True)):
                by_rule[version] = [f'deny "{rule.text}"']
            if self._allow and not first_match(allowed, version, if_unreadable=False):
                by_rule.setdefault(version, []).append("not in allow")
        # The most severe is the one that is cited.
        for advisory in sorted(advisories, key=lambda each: SEVERITIES.index(each.severity)):
            rating = "unrated" if advisory.severity == "any" else advisory.severity
            by_advisory |= dict.fromkeys(
                advisory.affected(distinct if rating == "malware" else distinct - lifted),
                f"advisory {advisory.id}, {rating}",
            )
        exempted = lifted | {version for version in distinct if first_match(exempt, version, False)}

        def evaluate(file: File) -> Exclusion | None:
            version = versions.get(file.filename, "")
            # An advisory is about the public package, often one made to catch a private namesake.
            is_meant = file.url or self._has_own_files or file.layer in public_copies
            warning = by_advisory.get(version) if is_meant else None
            rules = [*filter(None, [warning]), *by_rule.get(version, ()), *self._by_file(file)]
            found = [Exclusion(file, self._cite(rule)) for rule in rules]
            found += self._by_age(file, version in exempted, now)
            return found[0].joined(*found[1:]) if found else None

        return evaluate

    def _by_file(self, file: File) -> Iterator[str]:
        policy = self._policy
        if policy.file_types and file_type(file.filename) not in policy.file_types:
            yield "not in file_types"
        tags = wheel_tags(file.filename) if self._tags else ()
        if self._tags and tags and not any(map(self._tags.match, tags)):
            yield "not in wheel_tags"
        if policy.max_file_size is not None and (file.size or 0) > policy.max_file_size:
            yield f"max_file_size {Size(policy.max_file_size)}"

    def _by_age(self, file: File, is_exempt: bool, now: float) -> Iterator[Exclusion]:
        min_age = 0 if is_exempt else self._policy.min_age
        published = published_at(file) if min_age or self._as_of is not None else 0
        if self._as_of is not None and published > self._as_of:
            yield Exclusion(file, self._cite(f"as_of {self._policy.as_of}"))
        if min_age and (allowed_at := min(published + min_age, 2**37)) > now:
            rule = f"min_age {min_age}"
            timed = self._cite(f"{rule}, until {iso(allowed_at)[:19]}Z")
            yield Exclusion(file, timed, allowed_at, self._cite(rule))

    def _cite(self, rule: str) -> str:
        return f"{rule} (policy of {self._index})"
