import json
import random

import pytest

from tests.support.dists import wheel, zip_of
from wheelgate.config.indexes import Policy
from wheelgate.core.errors import Unavailable
from wheelgate.formats.osv import SEVERITIES, Advisory, parse_advisories, with_aliases
from wheelgate.overlay.advisory_files import read_source
from wheelgate.overlay.policy import blocking

HIJACKED = "The project on PyPI was taken over by phishing,\n  and a malicious release followed."
VERSIONS = ["0.1.5", "0.1.6", "0.1.7", "1.8.4", "1.8.5", "1.9", "1.10"]


def record(name, start="0.1.6", versions=("0.1.6",), end=(), **fields):
    ranges = [{"type": "ECOSYSTEM", "events": [{"introduced": start}, *end]}]
    package = {"ecosystem": "PyPI", "name": "lib"}
    affected = [{"package": package, "ranges": ranges, "versions": list(versions)}]
    return {"id": name, "affected": affected, **fields}


def in_yaml(name="PYSEC-1", version="1.10"):
    return (
        f"id: {name}\ndetails: '{HIJACKED}'\nmodified: 2022-08-26T17:55:00Z\nwithdrawn: null\n"
        "aliases:\naffected:\n- package: {name: Lib, ecosystem: PyPI}\n  ranges:\n"
        f"  - type: ECOSYSTEM\n    events:\n    - introduced: &v {version}\n  versions: [*v]\n"
    )


def blocked(source, **policy):
    found = read_source(source, str(source), None).by_project.get("lib", [])
    hit = {v for a in blocking(Policy(**policy), found) for v in a.affected(set(VERSIONS))}
    return [version for version in VERSIONS if version in hit]


def saved(folder, *records):
    (folder / "osv.json").write_text(json.dumps(records))
    return folder


def cwe(number):
    return {"database_specific": {"cwe_ids": [f"CWE-{number}"], "severity": "CRITICAL"}}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (record("G", "0", (), [{"last_affected": "0.1.6"}], **cwe(912)), VERSIONS[:2]),
        (record("G", "1.9", (), summary="Embedded Malicious Code in lib"), ["1.9", "1.10"]),
        (
            record("G", end=[{"fixed": ""}], summary="Has a backdoor inserted by a third party"),
            ["0.1.6"],
        ),
        (record("P", "1.2-1", ["0.1.5", "0.1.7"], details=HIJACKED), ["0.1.5", "0.1.7"]),
        (record("P", "0", details=HIJACKED), VERSIONS),
        (record("PYSEC-2022-250", details=HIJACKED), ["0.1.6"]),
        (record("PYSEC-2022-252", "1.8.5", VERSIONS[4:], details=HIJACKED), ["1.8.5"]),
        (record("MAL-1"), VERSIONS[1:]),
        (record("G", **cwe(506)), VERSIONS[1:]),
        (record("G", **cwe(79)), []),
        (record("G", summary="Malicious package may avoid detection"), []),
        (record("P", details="A malicious release of a plugin could add a backdoor."), []),
    ],
)
def test_the_default_blocks_malicious_releases_and_no_others(tmp_path, given, expected):
    assert blocked(saved(tmp_path, given)) == expected


def test_a_vulnerability_with_no_fix_covers_later_releases(tmp_path):
    assert blocked(saved(tmp_path, record("P")), severity="any") == VERSIONS[1:]


def test_a_record_is_evaluated_with_its_aliases(tmp_path):
    unrated = record("P", "1.9", ["1.9"], [{"fixed": "1.10"}], aliases=["cve-1"])
    rated = record("G", end=[{"fixed": "0.1.7"}], aliases=["CVE-1"], **cwe(79))
    assert blocked(saved(tmp_path, unrated, rated), severity="high") == ["0.1.6", "1.9"]
    assert blocked(tmp_path, severity="any", ignore_advisories=("g",)) == []
    assert blocked(saved(tmp_path, unrated, rated | cwe(912))) == ["0.1.6", "1.9"]
    assert blocked(saved(tmp_path, unrated, rated | cwe(912) | {"withdrawn": "2020"})) == []


@pytest.mark.parametrize("seed", range(20))
def test_severity_spreads_along_shared_names_and_no_further(seed):
    chance = random.Random(seed)
    names = [f"N{n}" for n in range(30)]
    given = [
        Advisory(chance.choice(names), (chance.choice(names),), "lib", severity, "", ())
        for severity in chance.choices(SEVERITIES, k=12)
    ]
    for before, after in zip(given, with_aliases(given), strict=True):
        reached = before.names
        for _ in given:
            reached = reached.union(*(a.names for a in given if a.names & reached))
        highest = max((a.severity for a in given if a.names & reached), key=SEVERITIES.index)
        assert (after.id, after.names, after.severity) == (before.id, reached, highest)


@pytest.mark.parametrize(
    ("limits", "count"), [(["0.1.7"], 1), (["0.1.7", "1.9"], 4), (["0.1.7", "*"], 6)]
)
def test_a_range_stops_at_its_highest_limit(limits, count):
    given = record("G", versions=(), end=[{"limit": limit} for limit in limits])
    (advisory,) = parse_advisories(json.dumps(given).encode())
    assert advisory.affected(set(VERSIONS)) == set(VERSIONS[1 : 1 + count])


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_checkout_of_yaml_records_is_read(tmp_path, is_zipped):
    files = {
        "db/vulns/lib/A.YAML": "\ufeff" + in_yaml().replace("\n", "\r\n"),
        "db/vulns/lib/b.yml": in_yaml("PYSEC-2", "0.1.5"),
        "db/.github/ci.yaml": "on: push",
    }
    for name, text in ({"db.zip": None} if is_zipped else files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode() if text else zip_of(files))
    assert blocked(tmp_path) == ["0.1.5", "1.10"]
    assert read_source(tmp_path, "", None).skipped == []


BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BOMB, "aliases expand"),
        ("a: &a [*a]", "of itself"),
        ("- " * 100_000, "nested too deeply"),
        ("id: !!bool x", "tag"),
        ("id: 'x", "end of stream"),
    ],
    ids=["bomb", "cycle", "deep", "tag", "cut"],
)
def test_bad_yaml_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        list(parse_advisories(text.encode(), is_yaml=True))


@pytest.mark.parametrize(
    "text", [None, "", "[]", '{"id": "X"}', json.dumps(record("MAL-1")).replace("PyPI", "npm")]
)
async def test_a_source_with_no_record_stops_the_start(serve, tmp_path, text):
    (tmp_path / "osv").mkdir()
    if text is not None:
        (tmp_path / "osv" / "a.json").write_text(text)
    with pytest.raises(Unavailable, match="osv has no readable OSV record for PyPI"):
        await serve(more='[index.pypi.policy]\nadvisories = "../osv"')


@pytest.mark.parametrize("name", ["all.zip", "all.json"])
def test_a_cut_collection_is_not_taken_for_one_bad_record(tmp_path, name):
    whole = zip_of({"a.json": "{}"}) if name == "all.zip" else b'[{"id": "MAL-2"}]'
    (tmp_path / name).write_bytes(whole[:-10])
    with pytest.raises(Unavailable, match=name):
        blocked(saved(tmp_path, record("MAL-1")))


async def test_damage_to_a_source_loosens_nothing_and_is_reported(
    serve, upstream, tmp_path, caplog
):
    (folder := tmp_path / "osv").mkdir()
    (folder / "a.yaml").write_text(in_yaml())
    saved(folder, {"id": 7}, record("MAL-1", "0.1.6", end=[{"fixed": "0.1.7"}]))
    gate = await serve(more='[index.pypi.policy]\nadvisories = "../osv"')
    upstream.add(*(wheel("lib", version) for version in ("0.1.6", "1.9", "1.10")))

    async def after_a_refresh():
        await gate.running.app.indexes.advisories["pypi"].refresh()
        names = ("advisories_skipped", "advisory_failures")
        counts = [gate.running.app.counters[name, "pypi"] for name in names]
        return await gate.versions("lib"), *counts

    assert await after_a_refresh() == (["1.9"], 1, 0)
    assert "osv.json: record 1: Expected `str`" in caplog.text
    (folder / "a.yaml").write_text("id: 'cut")
    assert await after_a_refresh() == (["1.9"], 3, 0)
    assert "a.yaml: while scanning" in caplog.text
    (folder / "a.yaml").unlink(), (folder / "osv.json").unlink()
    assert await after_a_refresh() == (["1.9"], 3, 1)
    assert "the last good reading stands" in caplog.text
    (folder / "a.yaml").write_text(in_yaml())
    assert await after_a_refresh() == (["0.1.6", "1.9"], 3, 1)


async def test_an_emptied_download_does_not_replace_the_last_copy(serve, upstream):
    upstream.blobs["/a.yaml"] = in_yaml().encode()
    upstream.add(wheel("lib", "1.9"), wheel("lib", "1.10"))
    gate = await serve(
        more=f'[index.pypi.policy]\nadvisories = "{upstream.base}/a.yaml"\n'
        'advisories_refresh = "10ms"'
    )
    upstream.blobs["/a.yaml"] = b"[]"
    await gate.restart()
    assert await gate.versions("lib") == ["1.9"]
    assert gate.running.app.counters["advisory_failures", "pypi"] >= 1
