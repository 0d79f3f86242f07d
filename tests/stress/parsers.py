"""Each parser that we wrote, as a function of bytes with a few seeds.

A parser may refuse its input with a WheelgateError. Any other exception is a fault.
"""

import gzip
import io
import json
import tempfile
from contextlib import suppress
from pathlib import Path

from packaging.specifiers import SpecifierSet

from tests.airgap import test_more_inputs as more_inputs
from tests.support.dists import sdist, wheel
from wheelgate.config.indexes import Policy
from wheelgate.config.loading import load
from wheelgate.core.errors import WheelgateError
from wheelgate.core.names import possible_projects
from wheelgate.formats import changelog, installers, json_api, osv, pep381
from wheelgate.formats.archives import read_metadata
from wheelgate.formats.bundles import decode_manifest
from wheelgate.formats.conda import parse_environment
from wheelgate.formats.core_metadata import parse_fields, parse_metadata, summary_of
from wheelgate.formats.lock_files import parse_lock
from wheelgate.formats.packed_pages import pack, unpack
from wheelgate.formats.requirement_files import parse_requirements
from wheelgate.formats.scripts import parse_script
from wheelgate.formats.selection import Selection
from wheelgate.formats.setup_cfg import listed, parse_setup_cfg
from wheelgate.formats.simple_parse import parse_page, parse_project_list
from wheelgate.formats.simple_render import page_html, page_json
from wheelgate.formats.source_trees import parse_pyproject, read_sdist
from wheelgate.formats.targets import Target
from wheelgate.gateway.routes.rpc_library import RpcView, _integer, _parts
from wheelgate.hosted.distributions import check_filename
from wheelgate.hosted.replication.origin import _result
from wheelgate.overlay.policy import PolicyEvaluator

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
    elif text.startswith("{"):
        decode_manifest(data)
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
        json.dumps(
            {"meta": {"_last-serial": 1}, "name": "lib", "versions": ["1"], "files": [ENTRY]}
        ).encode(),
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
        b'{"format": 1, "source": "%b", "sequence": 1, '
        b'"members": [], "changed": [], "unchanged": []}' % (b"a" * 64),
    ],
    locks: [seed.encode() for seed in (*LOCKS, *map("\n".join, more_inputs.LOCKS.items()))],
    declarations: [seed.encode() for seed in more_inputs.LISTS.values()],
    settings: [
        b'data_dir = "~/d"\nmirrors = ["http://a"]\n'
        b'[index.a]\nupstream = "http://u:p@b:1/"\nttl = "1s"\n'
        b'[index.a.policy]\ndeny = ["a<1"]\nas_of = 2020-01-01\nadvisories = "."\n'
        b'[index.b]\nlayers = ["a"]'
    ],
}


def survives(parser, data):
    with suppress(WheelgateError):
        parser(data)
    return True
