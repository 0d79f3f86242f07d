import json
from urllib.parse import urljoin

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from wheelgate.core.model import File, Page
from wheelgate.core.names import printable
from wheelgate.formats.packed_pages import pack, unpack
from wheelgate.formats.simple_parse import parse_page, parse_project_list
from wheelgate.formats.simple_render import file_url, page_html, page_json

BASE = "https://upstream.example/simple/lib/"
texts = st.text(min_size=1, max_size=12).filter(lambda text: printable(text) == text)
digests = st.binary(min_size=32, max_size=32).map(lambda raw: {"sha256": raw.hex()})
files = st.builds(
    File,
    filename=st.text('a1.+!% <&"#?\u00e9', max_size=8).map("lib-{}.whl".format),
    layer=st.just("pypi"),
    url=st.just(""),
    hashes=digests | st.just({}),
    size=st.none() | st.integers(0, 2**40),
    upload_time=st.sampled_from([None, "2020-01-02T03:04:05Z", "2020-01-02T03:04:05.000006Z"]),
    requires_python=st.none() | texts,
    metadata=st.none() | digests | st.just({}),
    yanked=st.booleans() | texts,
)
pages = st.lists(files, max_size=5, unique_by=lambda file: file.filename).map(
    lambda f: Page("lib", f)
)


@given(pages, st.sampled_from([page_html, page_json]))
def test_what_is_rendered_reads_back_the_same(page, render):
    parsed = parse_page(b"".join(render(page, "../../f/")), BASE, "lib", "pypi")
    folder = "https://upstream.example/f/"
    # All are wheels, so all are listed with metadata.
    assert parsed.files == [
        replace(file, url=file_url(folder, file), metadata=file.metadata or {})
        for file in page.files
    ]


@given(pages)
def test_a_packed_page_gives_up_all_its_files_or_one(page):
    packed = pack(page)
    assert unpack(packed) == page
    assert [unpack(packed, file.filename).files for file in page.files] == [[f] for f in page.files]
    assert unpack(packed, "lib-").files == []


@given(st.lists(st.sampled_from(["../", "./", "/", "a/", "b.c/", "%2B/"]), max_size=5))
def test_relative_links_resolve_as_urljoin_has_it(parts):
    link = "".join(parts).replace("//", "/").replace("//", "/").replace("//", "/") + "lib-1.zip"
    (file,) = parse_page(f'<a href="{link}">x</a>'.encode(), BASE, "lib", "pypi").files
    assert file.url == urljoin(BASE, link)


def test_html_as_real_indexes_write_it():
    html = f"""\ufeff<base href="/files/"><A HREF='lib-1%2Bcpu.zip?s=a&amp;t=%2F#MD5={"A" * 32}'
        data-requires-python=">=3,<4" data-yanked data-core-metadata="false">text
        <a href="../">up</a><a href="file:///etc/lib-2.zip">x</a><!--SERIAL 7-->"""
    page = parse_page(html.encode(), BASE, "lib", "pypi")
    url = "https://upstream.example/files/lib-1%2Bcpu.zip?s=a&t=%2F"
    file = File(
        "lib-1+cpu.zip", "pypi", url, {"md5": "a" * 32}, requires_python=">=3,<4", yanked=True
    )
    assert (page.files, page.serial) == ([file], 7)


def test_one_odd_field_or_file_costs_nothing_else():
    odd = {"size": "12", "upload-time": "soon", "hashes": {"sha256": "xyz"}, "yanked": None}
    entries = [
        {"filename": "../x.zip", "url": "x"},
        {"url": 3},
        {"filename": "lib-1.zip", "url": "/a", **odd},
    ]
    body = json.dumps({"meta": {"_last-serial": "8"}, "files": entries}).encode()
    page = parse_page(body, BASE, "lib", "pypi")
    assert (page.files, page.serial) == (
        [File("lib-1.zip", "pypi", "https://upstream.example/a", {}, 12)],
        8,
    )


@pytest.mark.parametrize(
    "body",
    [
        b'{"projects": [{"name": "A_b"}, {"name": "no good"}], "meta": {"_last-serial": 4}}',
        b'<a href="a-b/">A_b</a><a href="x">no good</a><!--SERIAL 4-->',
    ],
)
def test_project_lists(body):
    assert list(parse_project_list(body)) == [("a-b", None), (None, 4)]


def test_deep_nesting_costs_no_link():
    body = b"".join(b"<div><b x=%d>" % n for n in range(200_000)) + b'<a href="lib-1.zip">x</a>'
    assert [file.filename for file in parse_page(body, BASE, "lib", "pypi").files] == ["lib-1.zip"]
