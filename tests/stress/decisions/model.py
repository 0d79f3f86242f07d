"""What the manual says that each index serves, and to whom. It imports nothing of the product."""

from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from packaging.specifiers import SpecifierSet

from tests.stress.decisions.files import ADVISORIES
from tests.stress.decisions.settings import CACHED, HOSTED, OVERLAYS, PRIVATE, PUBLIC, leaves, tree


def _parts(rule):
    glob = rule.rstrip("=<>.0123456789")
    return glob, rule[len(glob) :]


def names(rules, project):
    """Whether a rule is about the project, for any of its versions."""
    return any(fnmatchcase(project, _parts(rule)[0]) for rule in rules)


def covers(rules, project, version=None):
    """With no version, whether a rule covers the whole project."""
    return any(
        fnmatchcase(project, glob)
        and (not versions or (version and version in SpecifierSet(versions)))
        for glob, versions in map(_parts, rules)
    )


@dataclass
class Answer:
    """What an index has of a project."""

    owners: list = field(default_factory=list)
    """The hosted and cached indexes that answer."""
    files: dict = field(default_factory=dict)
    left_out: dict = field(default_factory=dict)
    refused: bool = False
    """A rule is against the whole project."""
    asks_public: bool = False

    @property
    def is_private(self):
        return any(owner != PUBLIC for owner in self.owners)

    @property
    def is_served(self):
        return bool(self.owners) and not self.refused

    @property
    def statuses(self):
        """Of its page. A denied name that nobody has is both refused and missing."""
        if self.owners:
            return {403} if self.refused else {200}
        return {403, 404} if self.refused else {404}


@dataclass
class Token:
    secret: str | None
    grants: list = field(default_factory=list)
    role: str | None = None
    revoked: bool = False


class Model:
    def __init__(self, indexes, roles):
        self.indexes, self.roles = indexes, roles
        self.held = {name: {} for name in (*HOSTED, *CACHED)}
        """By index, project and filename. A hosted name with no files is still owned."""
        self.released = {name: {} for name in HOSTED}
        """By index and filename, the files that a name had when it was released."""
        self.hidden, self.yanked = set(), set()
        """Index, project and filename. They hold for whichever layer has that filename."""
        self.blocks = set()
        """A rule, and whether it is of our own projects."""
        self.waivers = set()
        """An index and a rule."""
        self.tokens = {"anonymous": Token(None)}
        self.downloaded = set()
        """The cached index and hash of each file that a client has had."""

    def tree(self, index):
        return tree(self.indexes, index)

    def leaves(self, index):
        return leaves(self.indexes, index)

    def refusal(self, token, index, project, layers=None):
        """401, 403 or None. The project `*` stands for the whole catalog."""
        grants = [] if token.revoked else token.grants + self.roles.get(token.role, [])
        granted = {
            layer
            for _, on, projects in (grant.split(":") for grant in grants)
            for name in self.indexes
            if fnmatchcase(name, on) and fnmatchcase(project, projects)
            for layer in self.tree(name)
        }
        for layer in self.tree(index) if layers is None else layers:
            if layer not in granted and not self.indexes[layer].get("anonymous_read", True):
                return 403 if token.secret and not token.revoked else 401
        return None

    def answer(self, index, project):
        waived = [rule for on, rule in self.waivers if on == index]
        reserved = any(
            names(self.indexes[each].get("reserved", ()), project) for each in self.tree(index)
        )
        return self._answer(index, project, waived, reserved, unasked=set())

    def _answer(self, index, project, waived, reserved, unasked):
        policy = self.indexes[index]["policy"]
        denies = set()
        if covers(policy.get("deny", ()), project) and not names(waived, project):
            denies = {PUBLIC}
        elif "allow" in policy and not names(policy["allow"], project):
            denies = set(CACHED)
        if index in OVERLAYS:
            answer = self._overlay(index, project, waived, reserved, unasked | denies)
        else:
            answer = self._layer(index, project, reserved, unasked | denies)
        answer.refused |= bool(denies)
        for name, file in list(answer.files.items()):
            if (index, project, name) in self.yanked:
                answer.files[name] = replace(file, yanked=True)
            if answer.refused or not self._passes(index, file, waived):
                answer.left_out[name] = answer.files.pop(name)
        return answer

    def _layer(self, index, project, reserved, unasked):
        if index == PUBLIC and reserved:
            return Answer()
        if index in unasked:
            return Answer(refused=True)
        held = self.held[index].get(project)
        files = {name: file for name, file in (held or {}).items() if not file.deleted}
        return Answer([] if held is None else [index], files, {}, False, index == PUBLIC)

    def _overlay(self, index, project, waived, reserved, unasked):
        merges, whole = names(self.indexes[index].get("merge", ()), project), Answer()
        refused = served = False
        for layer in self.indexes[index]["layers"]:
            part = self._answer(layer, project, waived, reserved, unasked)
            whole.asks_public |= part.asks_public
            whole.owners += part.owners
            refused, served = refused or part.refused, served or part.is_served
            taken = whole.files.keys() | whole.left_out.keys()
            whole.files |= {k: v for k, v in part.files.items() if k not in taken}
            whole.left_out |= {k: v for k, v in part.left_out.items() if k not in taken}
            if part.owners and not merges:
                break
        whole.refused = refused and not served
        return whole

    def _blocks_of(self, layer):
        """A private upstream may be a proxy that passes public projects on, so both kinds hold."""
        return [
            rule for rule, hosted in self.blocks if layer == PRIVATE or hosted == (layer in HOSTED)
        ]

    def _passes(self, index, file, waived):
        policy, dist = self.indexes[index]["policy"], file.dist
        release = dist.project, dist.version
        advised = []
        if "advisories" in policy and file.layer in (index, *CACHED):
            advised = [name for name, *about in ADVISORIES if tuple(about) == release]
        firm = (
            file.removed,
            (index, dist.project, dist.filename) in self.hidden,
            covers(self._blocks_of(file.layer), *release),
            (f"sha256:{dist.sha256}", False) in self.blocks,
            "allow" in policy and not covers(policy["allow"], *release),
            "file_types" in policy and file.shape == "sdist",
            "wheel_tags" in policy and file.shape == "windows",
            "as_of" in policy and file.year != 2020,
            any(name.startswith("MAL-") for name in advised),
        )
        waivable = (
            covers(policy.get("deny", ()), *release),
            "min_age" in policy
            and file.year is None
            and not covers(policy.get("min_age_exempt", ()), *release),
            "deny_licenses" in policy and file.shape == "windows",
            "severity" in policy and advised,
        )
        return not any(firm) and (covers(waived, *release) or not any(waivable))

    def is_stored(self, file):
        return file.layer in HOSTED or (file.layer, file.dist.sha256) in self.downloaded

    def sources(self, index, layer=None):
        """The indexes under `index` that have advisories, or those that cover a layer's files."""
        return [
            each
            for each in self.tree(index)
            if "advisories" in self.indexes[each]["policy"]
            and (layer in (None, each) or (layer in CACHED and layer in self.tree(each)))
        ]


def for_linux(files):
    """What the view for 3.12-linux lists: an sdist only where pip would not prefer a wheel."""
    yanked = {file.shape: file.yanked for file in files.values()}
    has_wheel = "wheel" in yanked and (not yanked["wheel"] or yanked.get("sdist"))
    dropped = ("windows", "sdist") if has_wheel else ("windows",)
    return {name: file for name, file in files.items() if file.shape not in dropped}


def before_2021(files):
    return {name: file for name, file in files.items() if file.year == 2020}
