"""Each parser that we wrote, as a function of bytes with a few seeds.

A parser may refuse its input with a WheelgateError. Any other exception is a fault.
"""

import gzip
import io
import json
import tarfile
import tempfile
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import click
import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from packaging.specifiers import SpecifierSet

from tests.airgap import test_more_inputs as more_inputs
from tests.support.dists import sdist, wheel
from wheelgate.airgap.bundles.reader import open_bundle, summarise
from wheelgate.airgap.bundles.review import review
from wheelgate.airgap.bundles.review_formats import as_csv, as_cyclonedx
from wheelgate.config import document
from wheelgate.config.indexes import Policy
from wheelgate.config.loading import load
from wheelgate.config.rules import parse_rule
from wheelgate.config.validation import validate
from wheelgate.core.errors import WheelgateError
from wheelgate.core.names import possible_projects
from wheelgate.formats import (
    bundles,
    changelog,
    installers,
    json_api,
    licenses,
    osv,
    osv_api,
    pep381,
)
from wheelgate.formats.archives import read_metadata
from wheelgate.formats.conda import parse_environment
from wheelgate.formats.core_metadata import parse_fields, parse_metadata, summary_of
from wheelgate.formats.lock_files import parse_lock
from wheelgate.formats.packed_pages import pack, unpack
from wheelgate.formats.requirement_files import parse_requirements
from wheelgate.formats.scripts import parse_script
from wheelgate.formats.selection import Selection
from wheelgate.formats.setup_cfg import listed, parse_setup_cfg
from wheelgate.formats.simple_parse import parse_flat_page, parse_page, parse_project_list
from wheelgate.formats.simple_render import page_html, page_json
from wheelgate.formats.source_trees import parse_pyproject, read_sdist
from wheelgate.formats.stored import StoredList, StoredProject, decode_stored
from wheelgate.formats.targets import Target
from wheelgate.gateway.cli.remote import client, invocation, streaming
from wheelgate.gateway.routes.rpc_library import RpcView, _integer, _parts
from wheelgate.hosted.distributions import check_filename
from wheelgate.hosted.replication.origin import _result
from wheelgate.overlay.policy import PolicyEvaluator
from wheelgate.overlay.rules import Rules
from wheelgate.overlay.views import View
from wheelgate.services.imports.records import read_record
from wheelgate.services.static_export.tree import Tree
from wheelgate.store.blobs.copying import file_errors
from wheelgate.upstream.http.netrc_file import read_netrc

LIB = wheel("lib", requires=['a[b]>=1; os_name == "nt"'], fields="Project-URL: A, b\nKeywords: c")
JUDGE = PolicyEvaluator(
    "i", Policy(deny=("lib<2",), wheel_tags=("*-any",), as_of="2020-01-01"), True
)
MACHINE = Target.parse("3.12.1-linux-2.36")
ENTRY = {
    "filename": LIB.filename,
    "url": "../a/b.whl#c",
    "hashes": {"sha256": LIB.sha256},
    "size": 1,
    "upload-time": "2020-01-02T03:04:05.000006Z",
    "requires-python": ">=3",
    "core-metadata": {"md5": "0" * 32},
    "yanked": "why",
    "provenance": "/p",
}
RANGE = {"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "2"}]}
RECORD = {
    "id": "X",
    "severity": [{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:N/A:N"}],
    "affected": [
        {"package": {"ecosystem": "PyPI", "name": "a"}, "versions": ["1"], "ranges": [RANGE]}
    ],
}


def page(data):
    list(parse_project_list(data)) if data.startswith(b"{") and b"projects" in data else None
    with suppress(WheelgateError):
        parse_flat_page(data, "https://upstream.example/links/", "pypi")
    parsed = parse_page(data, "https://upstream.example/simple/lib/", "lib", "pypi")
    assert unpack(pack(parsed)) == parsed
    json.loads(b"".join(page_json(parsed, "../")))
    assert b"".join(page_html(parsed, "../")).count(b"<a ") == len(parsed.files)
    list(map(JUDGE.file_filter("lib", parsed.files, [], [], 0), parsed.files))
    installers.likely_wheel(parsed.files, MACHINE, SpecifierSet())
    if releases := json_api.releases_of(parsed):
        json.loads(
            b"".join(json_api.document(parsed, releases, json_api.latest(releases), {}, "/", True))
        )


def archive(data):
    read_metadata(io.BytesIO(data), LIB.filename if data.startswith(b"PK") else "lib-1.0.tar.gz")
    read_sdist(io.BytesIO(data), "lib-1.0.zip" if data.startswith(b"PK") else "lib-1.0.tar.gz")


def metadata(data):
    summary_of(parse_fields(data)).encode()
    licenses.declared_in(data)
    fields = parse_metadata(data)
    json.dumps(fields, ensure_ascii=False).encode()
    list(installers.needed(fields.get("requires_dist", []), MACHINE, ["x"]))


def xml_rpc(data):
    if b"methodResponse" in data:
        _result(data, list[tuple[str, str | None, int, str, int]], "m")
    else:
        list(map(_integer, _parts(RpcView._parse_xml(data))[1]))


def advisories(data):
    try:
        found = list(osv.parse_advisories(data))
    except ValueError:
        return
    for advisory in found:
        advisory.affected({"1.0", "odd"})
    msgspec.json.encode(osv_api.records(found))


def short_text(data):
    text = data.decode(errors="surrogateescape")
    if machine := installers.machine_of(text):
        installers.likely_wheel([], machine, SpecifierSet())
    possible_projects(text)
    with suppress(WheelgateError):
        pep381.read_statistics(data)
    check_filename(text, "lib")


def requirements(data):
    text = data.decode(errors="replace")
    if text.startswith("[project]"):
        parse_pyproject(text).requirement_set()
    else:
        parse_requirements(data, {"A": "b"})


def locks(data):
    name, _, text = data.decode(errors="replace").partition("\n")
    lock = parse_lock(name, text)
    lock.releases()
    lock.select(Target.parse("3.12", "linux"), Selection())


def declarations(data):
    text = data.decode(errors="replace")
    if text.startswith("#"):
        parse_script(text).requirement_set()
    elif text.startswith("["):
        listed(parse_setup_cfg(text).install_requires or "")
    else:
        environment = parse_environment(text)
        MACHINE.runs(environment.requires_python())
        parse_requirements("\n".join(environment.pip_lines()).encode(), {})


def settings(data):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data + b"\n[index.z]\nhosted = true")
        file.flush()
        load(Path(file.name), environ={})


@cache
def scratch():
    return tempfile.TemporaryDirectory()


def saved(name, data):
    path = Path(scratch().name, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def show(found):
    as_csv(found).encode()
    json.loads(as_cyclonedx(found))
    msgspec.json.encode(found)


def manifest(data):
    """As `bundle show` reads one, which it does whoever signed it."""
    decoded = bundles.decode_manifest(data)
    show(review(decoded, summarise(data, decoded, []), [], with_restated=True))


def bundle(data):
    with open_bundle(saved("bundle.tar", data), [], 0) as opened:
        opened.unpack(None, lambda *_: None)
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:  # An approver's tar sees the same.
        assert tar.extractfile(bundles.MANIFEST).read() == opened.manifest_bytes
    show(review(opened.manifest, opened.summary, []))


def tar_of(manifest, version):
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    signature = key.sign(manifest)
    slots = bundles.encode_countersignatures([(key.public_key().public_bytes_raw(), signature)])
    members = [(bundles.COUNTERSIGNATURES, slots)] if version == 2 else []
    members += (bundles.MANIFEST, manifest), (bundles.SIGNATURE, signature)
    members.append((f"blobs/{LIB.sha256}", LIB.data))
    parts = (bundles.header(n, len(d)) + d + bundles.padding(len(d)) for n, d in members)
    return b"".join(parts) + bundles.END


def views(data):
    narrowed = View.parse(data.decode(errors="surrogateescape")).narrow(PAGE)
    assert all(file in PAGE.files for file in narrowed.files)


def rules(data):
    try:
        rule = parse_rule(data.decode(errors="replace"))
    except ValueError:
        return
    assert parse_rule(rule.text) == rule
    Rules([rule.text]).of("lib" * 60)
    judge = PolicyEvaluator("i", Policy(deny=(rule.text,)), True)
    list(map(judge.file_filter("lib", PAGE.files, [], [], 0), PAGE.files))


@cache
def own_settings():
    saved("node/secrets/token", b"secret")
    return load(
        saved(
            "node/wheelgate.toml",
            b'secrets_dir = "secrets"\npublic_url = "https://gateway.example"',
        ),
        environ={},
    )


def applied_settings(data):
    table = document.parse(data.decode(errors="replace"))
    applied = document.laid_over(own_settings(), table, 1)
    validate(applied)
    document.parse(document.write(table))
    document.write(document.describe(applied))


def command_call(data):
    """The command line is parsed, and the command is not run."""
    call = streaming._parse(data)
    with patch.object(click.Command, "invoke"), patch.object(invocation, "echo"):
        assert invocation.invoke(call, lambda name: call.files.get(name, b"")).is_last


def command_answer(data):
    shown = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with redirect_stdout(shown), redirect_stderr(shown):
        last = client._relay(client._outputs("https://gateway.example", io.BytesIO(data)))
    assert last.exit is None or 0 <= last.exit <= 255  # The shell would read 256 as success.


def stored_listing(data):
    if b'"page"' not in data:
        decode_stored(data, StoredList)
    elif text := decode_stored(data, StoredProject).page:
        page(text.encode())


def import_records(data):
    msgspec.json.encode(read_record(saved("dataindex.json", data)))


def export_state(data):
    is_marker = b'"store"' in data
    saved("tree/.wheelgate/tree.json", data if is_marker else MARKER)
    tree = Tree(saved("tree/.wheelgate/projects/lib", data).parents[2])
    with file_errors("write to", tree.root), tree.claimed("s", "i"):  # As the exporter does.
        record = tree.record("lib")
        tree.intact(record)
    for path in record.paths:
        assert (tree.root / path).resolve().is_relative_to(tree.root.resolve())


def netrc(data):
    assert all(host == host.lower() for host in read_netrc(saved("netrc", data)))


def osv_queries(data):
    osv_api.parse_queries(data, b"queries" in data)


def as_json(value):
    return msgspec.json.encode(value)


PAGE_JSON = as_json(
    {"meta": {"_last-serial": 1}, "name": "lib", "versions": ["1"], "files": [ENTRY]}
)
PAGE = parse_page(PAGE_JSON, "https://upstream.example/simple/lib/", "lib", "pypi")
MARKER = b'{"store": "s", "index": "i", "url": "", "serial": 1}'
PLACE = "i", "lib", LIB.filename
MANIFEST = bundles.Manifest(
    source="a" * 64,
    sequence=1,
    since="b" * 64,
    members=[bundles.Member("blobs", LIB.sha256, len(LIB.data))],
    changed=[
        bundles.HostedEntry(*PLACE, LIB.sha256, len(LIB.data), ENTRY["upload-time"], yanked="why"),
        bundles.CachedEntry(*PLACE, "k", LIB.sha256, 1),
        bundles.PageEntry("i", "lib", LIB.sha256, 1),
        bundles.NameEntry("i", "lib", "summary"),
        bundles.OverrideEntry(*PLACE, hidden=True),
        bundles.WithdrawalEntry(*PLACE, "why"),
        bundles.AdvisoryEntry(
            "i", "lib", [a._replace(project="lib") for a in osv.parse_advisories(as_json(RECORD))]
        ),
    ],
    unchanged=[bundles.BlockEntry("lib<2", reason="why")],
    notes=[bundles.FileNote(*PLACE, "MIT", True, ("uv.lock",))],
)
MANIFESTS = {
    2: as_json(MANIFEST),
    1: as_json(
        msgspec.structs.replace(
            MANIFEST, format=1, changed=MANIFEST.changed[:1], unchanged=[], notes=[]
        )
    ),
}
APPLIED = b"""default_index = "c"
[index.a]
upstream = "https://upstream.example/simple/"
token_file = "token"
ttl = "1s"
aliases = ["/root/pypi"]
policy = {deny = ["a<1"], as_of = "2020-01-01", deny_licenses = ["GPL*"], max_file_size = "1MB"}
[index.b]
follow = "https://upstream.example/"
projects = ["a[b]>=1", "c*"]
keep_latest = 1
dependencies = true
targets = ["3.12-linux"]
[index.c]
layers = ["b", "a"]
hostnames = ["packages.example"]
[role.d]
grants = ["read:c:*"]
issuer = "https://issuer.example"
claims = {sub = "a*"}
[webhook.e]
url = "https://hooks.example/"
secret_file = "token"
"""
DEVPI_FILE = {
    "relpath": "a/b",
    "log": [{"what": "upload", "when": [2020, 1, 2, 3, 4, 5]}],
    "entrymapping": {"hash_spec": "sha256=0"},
}
DEVPI_MIRRORED = {
    "relpath": "c",
    "entrymapping": {"last_modified": "Thu, 02 Jan 2020 03:04:05 GMT"},
}
ROWS = changelog.ChangelogPage(0, 1, [changelog.Row("a", None, 0, "b", 1)])
AGENT = {
    "python": "3.12.1",
    "cpu": "arm64",
    "system": {"name": "Darwin"},
    "distro": {"libc": {"lib": "musl", "version": "1.2"}},
}
WHEEL = f'url = "https://upstream.example/{LIB.filename}"'
LOCKS = [
    f"""uv.lock
version = 1
requires-python = ">=3"
[[package]]
name = "a"
source = {{editable = "."}}
dependencies = [{{name = "lib", marker = "os_name == 'posix'"}}]
[[package]]
name = "lib"
version = "1.0"
source = {{registry = "r"}}
wheels = [{{{WHEEL}, hash = "sha256:{LIB.sha256}"}}]""",
    f"""poetry.lock
[[package]]
name = "lib"
version = "1.0"
python-versions = "*"
markers = "os_name == 'posix'"
files = [{{file = "{LIB.filename}", hash = "sha256:{LIB.sha256}"}}]
[metadata]
lock-version = "2.1\"""",
    f"""pylock.toml
lock-version = "1.0"
created-by = "a"
[[packages]]
name = "lib"
version = "1.0"
wheels = [{{{WHEEL}, hashes = {{sha256 = "{LIB.sha256}"}}}}]""",
]
PARSERS = {
    page: [
        PAGE_JSON,
        b'<base href="/x/"><a href="lib-1.zip#md5=0" data-yanked data-size=1>a</a><!--SERIAL 1-->',
        b'{"projects": [{"name": "a", "_last-serial": 1}]}',
    ],
    archive: [LIB.data, sdist("lib").data, gzip.decompress(sdist("lib").data)[:2048]],
    metadata: [LIB.metadata],
    xml_rpc: [changelog.call_xml("m", 1, 2**40), b"".join(changelog.page_xml(ROWS))],
    advisories: [json.dumps(RECORD).encode()],
    short_text: [LIB.filename.encode(), b"lib-1.0.tar.gz", f"pip/1 {json.dumps(AGENT)}".encode()],
    requirements: [
        b"-r a.txt\n-e ./b\nlib[x]==1 ; os_name == 'nt' \\\n --hash=sha256:" + b"0" * 64,
        b'[project]\nname = "a"\ndependencies = ["b"]\n'
        b'[dependency-groups]\nc = [{include-group = "c"}]',
        b'[project]\n[tool.poetry.dependencies]\na = "^1 || ~3.1"\n'
        b'b = [{version = "1.*", python = "<3.12", extras = ["c"]}]',
        b"# coding: latin-1\n${A}==1 -C a=b\ngit+https://upstream.example/a.git@b#egg=c",
    ],
    locks: [seed.encode() for seed in (*LOCKS, *map("\n".join, more_inputs.LOCKS.items()))],
    declarations: [seed.encode() for seed in more_inputs.LISTS.values()],
    settings: [
        b'data_dir = "~/d"\nmirrors = ["http://a"]\n'
        b'[index.a]\nupstream = "http://u:p@b:1/"\nttl = "1s"\n'
        b'[index.a.policy]\ndeny = ["a<1"]\nas_of = 2020-01-01\nadvisories = "."\n'
        b'[index.b]\nlayers = ["a"]'
    ],
    manifest: [*MANIFESTS.values()],
    bundle: [tar_of(data, version) for version, data in MANIFESTS.items()],
    views: [
        b"at/2026-10-01T12:00:00+01:00/for/3.13t-linux-2.28-aarch64",
        b"for/pypy3.11-macos-14.0",
    ],
    rules: [b"lib[a,b] (>=1.0,!=1.1.*,~=1.0)", b"l?b-*", b"lib===1.0"],
    applied_settings: [APPLIED],
    command_call: [
        as_json({"arguments": words.split(), "files": {"a": "YQ=="}, "protocol": 1, "version": "1"})
        for words in (
            "apply a --dry-run",
            "token create a --expires 1d",
            "settings show 1",
            "who a --since 1d",
        )
    ],
    command_answer: [
        b'[\n{"progress": {"label": "a", "done": 1, "total": 2}},\n\n'
        b'{"text": "a", "is_document": true},\n{"needs_file": "a"},\n{"exit": 1}\n]\n'
    ],
    stored_listing: [
        as_json(StoredList("a", {"lib": "b"})),
        as_json(StoredProject(PAGE_JSON.decode(), [LIB.filename], True, False)),
    ],
    import_records: [
        as_json(
            {
                "indexes": {
                    "a/b": {"indexconfig": {"type": "stage"}, "files": [DEVPI_FILE, DEVPI_MIRRORED]}
                }
            }
        ),
        as_json({"releases": {"1": [{"filename": "a", "upload_time": "2020-01-02T03:04:05"}]}}),
        PAGE_JSON,
    ],
    export_state: [
        MARKER,
        b'{"files": {"a": {"sha256": "0", "size": 1, "folder": "b"}}, '
        b'"paths": {"simple/a": [1, 2]}}',
    ],
    netrc: [b'# a\nmachine b login "c d" password e\\ f\nmacdef g\nh\n\ndefault login i'],
    osv_queries: [
        b'{"queries": [{"package": {"name": "a", "ecosystem": "PyPI"}, "version": "1"}]}',
        b'{"package": {"purl": "pkg:pypi/a@1"}}',
    ],
}


def survives(parser, data):
    with suppress(WheelgateError):
        parser(data)
    return True
