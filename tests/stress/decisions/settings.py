"""Random settings: nested overlays, policies and roles, as plain dictionaries and as TOML."""

import json

from tests.stress.decisions.files import PROJECTS, VERSIONS

HOSTED, PRIVATE, PUBLIC = ("local", "stable"), "corp", "pypi"
CACHED = (PRIVATE, PUBLIC)
OVERLAYS = ("inner", "main", "outer")
INDEXES = (*HOSTED, *CACHED, *OVERLAYS)


def tree(indexes, name):
    """An index and all that is beneath it, in the order that they are asked."""
    below = (each for layer in indexes[name].get("layers", ()) for each in tree(indexes, layer))
    return list(dict.fromkeys((name, *below)))


def leaves(indexes, name):
    return [each for each in tree(indexes, name) if each not in OVERLAYS]


def random_glob(random):
    return random.choice((*PROJECTS, "a*", "*l"))


def random_rule(random):
    versions = random.choice(("", "==", "==", ">=", "<"))
    return random_glob(random) + (versions and versions + random.choice(VERSIONS))


def random_grants(random):
    return [
        f"{random.choice(('read', 'read', 'write'))}:{random.choice((*INDEXES, '*'))}:"
        f"{random.choice(('*', '*', random_glob(random)))}"
        for _ in range(random.randint(1, 3))
    ]


def random_policy(random):
    choices = [
        {"deny": [random_rule(random)]},
        {"deny": [random_rule(random), random_rule(random)]},
        {"allow": [random_rule(random), *random.sample(PROJECTS, 2)]},
        {"file_types": ["wheel"]},
        {"wheel_tags": ["*-any"]},
        {"min_age": "7d"},
        {"min_age": "7d", "min_age_exempt": [random_rule(random)]},
        {"as_of": "2021-01-01"},
        {"advisories": "osv.json"},
        {"advisories": "osv.json", "severity": "high"},
        {"deny_licenses": ["AGPL-*"]},
    ]
    chosen = random.sample(choices, random.choice((0, 0, 0, 1, 1, 2)))
    return {key: value for each in chosen for key, value in each.items()}


def _random_index(random, name):
    index = {"policy": random_policy(random), "aliases": [f"/repository/{name}/"]}
    if name not in OVERLAYS:
        index["anonymous_read"] = random.random() < (0.9 if name == PUBLIC else 0.5)
    elif random.random() < 0.15:
        index["anonymous_read"] = False
    if name in CACHED:
        index["ttl"] = random.choice(("0s", "1h", "1h"))
    if name in OVERLAYS:
        earlier = INDEXES[: INDEXES.index(name)]
        weights = [2 if each in (PUBLIC, *OVERLAYS) else 1 for each in earlier]
        index["layers"] = list(dict.fromkeys(random.choices(earlier, weights, k=4)))
        del index["layers"][random.randint(2, 4) :]
        for key in ("reserved", "merge"):
            if random.random() < 0.35:
                index[key] = [random_glob(random)]
    return index


def _is_valid(indexes):
    for name in OVERLAYS:
        index, below = indexes[name], leaves(indexes, name)
        if PUBLIC in below[:-1] or ("merge" in index and len(index["layers"]) < 2):
            return False
        if "reserved" in index and PUBLIC not in below:
            return False
    return True


def random_indexes(random, old=None):
    """With `old`, one index changes, so that most prepared pages could outlive the reload."""
    changing = [random.choice(INDEXES)] if old else INDEXES
    while True:
        indexes = (old or {}) | {name: _random_index(random, name) for name in changing}
        if _is_valid(indexes):
            return indexes


def toml(tables):
    """Of a dictionary from each table's name to its keys."""
    lines = []
    for name, table in tables.items():
        lines += [f"[{name}]"] if name else []
        lines += [f"{key} = {json.dumps(value)}" for key, value in table.items()]
    return "\n".join(lines)


def index_tables(indexes, urls):
    tables = {}
    for name, index in indexes.items():
        table = tables[f"index.{name}"] = {k: v for k, v in index.items() if k != "policy"}
        if name in HOSTED:
            table["hosted"] = True
        if name in CACHED:
            table |= {"upstream": urls[name], "public": name == PUBLIC}
        if index.get("policy"):
            tables[f"index.{name}.policy"] = index["policy"]
    return tables
