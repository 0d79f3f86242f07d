"""`explain` against the served page, for random nested policies, now and later."""

import json
import random
import time

import pytest

from tests.support.dists import wheel
from wheelgate.core.times import epoch, iso

DAY = 86400
VERSIONS = ["1.0", "2.0", "3.0", "4.0", "5.0"]
CHAIN = {"pypi": None, "inner": ["local", "pypi"], "middle": ["inner"], "outer": ["middle"]}


def random_policy(chance, advisories):
    """Its settings, and for each the word that cites it and which releases it leaves out."""
    version, days = chance.choice(VERSIONS), chance.choice([2, 5, 14])
    rules = [
        (f'min_age = "{days}d"', "min_age", lambda v, age: age < days),
        (f'deny = ["lib=={version}"]', "deny", lambda v, age: v == version),
        ('allow = ["lib<5"]', "not in allow", lambda v, age: v == "5.0"),
        (f'advisories = "{advisories}"', "advisory", lambda v, age: v == "2.0"),
    ]
    return [
        rule
        for rule, odds in zip(rules, (0.6, 0.3, 0.15, 0.15), strict=True)
        if chance.random() < odds
    ]


@pytest.mark.parametrize("seed", range(12))
async def test_explain_names_every_rule_and_keeps_its_promises(
    serve, upstream, tmp_path, monkeypatch, seed
):
    chance, advisories, started = random.Random(seed), tmp_path / "osv.json", time.time()
    affected = {"package": {"ecosystem": "PyPI", "name": "lib"}, "versions": ["2.0"]}
    advisories.write_text(json.dumps({"id": "MAL-1", "affected": [affected]}))
    policies, config = {name: random_policy(chance, advisories) for name in CHAIN}, ""
    for name, layers in CHAIN.items():
        kind = f"layers = {json.dumps(layers)}" if layers else f'upstream = "{upstream.url}"'
        lines = [f"policy.{setting}" for setting, _, _ in policies[name]]
        config += "\n".join([f"[index.{name}]", kind, *lines, ""])
    ages = {version: chance.choice([0.5, 3, 8, 20]) for version in VERSIONS}
    for version, age in ages.items():
        upstream.add(wheel("lib", version), upload_time=iso(started - age * DAY))
    gate = await serve(config + "[index.local]\nhosted = true")

    async def explained_and_served():
        why = (await gate.get("/-/api/indexes/outer/projects/lib/explain")).json()["files"]
        listed = {file["filename"] for file in why if not file["rules"]}
        assert listed == set(await gate.files("lib", "outer"))
        return {file["version"]: file for file in why}

    first = await explained_and_served()
    for version, file in first.items():
        expected = [
            (word, name)
            for name, rules in policies.items()
            for _, word, applies in rules
            if applies(version, ages[version])
        ]
        cited = [
            next(pair for pair in expected if rule.startswith(pair[0]) and f"of {pair[1]})" in rule)
            for rule in file["rules"]
        ]
        assert sorted(cited) == sorted(expected)
        waits = [word == "min_age" for word, _ in cited]
        assert waits == sorted(waits)
        assert sum("until" in rule for rule in file["rules"]) == bool(file["until"])

    promises = {version: epoch(file["until"]) for version, file in first.items() if file["until"]}
    real, moments = time.time, {at + side for at in promises.values() for side in (-30, 1)}
    for moment in (*sorted(moments), started + 100 * DAY):
        with monkeypatch.context() as clock:
            ahead = moment - real()
            clock.setattr(time, "time", lambda ahead=ahead: real() + ahead)
            listed = {v for v, file in (await explained_and_served()).items() if not file["rules"]}
        due = {version for version, at in promises.items() if at < moment}
        assert listed == due | {version for version, file in first.items() if not file["rules"]}
