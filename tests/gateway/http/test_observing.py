"""Request ids, durations and user agents in the log, and durations in the metrics."""

import json
import logging
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from tests.support.dists import wheel
from wheelgate.core.counters import count_request, new_counters
from wheelgate.gateway.http.request_heads import HeadParser
from wheelgate.gateway.routes.monitoring import _durations
from wheelgate.gateway.server.logs import _Json, _Text
from wheelgate.gateway.server.shared_counters import SharedCounters

LIB = wheel("lib", size=3_000_000)
AGENT = 'pip/26 {"ci":true}'
TEXT = re.compile(r'\S+ info 127.0.0.1 anonymous GET (\S+) 200 \d+ (\d+\.\d{6}) (\S+) (".*")')


@pytest.mark.parametrize("form", ["text", "json"])
async def test_the_router_and_the_fast_path_log_alike(form, serve, upstream, capsys):
    gate = await serve(top=f'access_log = true\nlog_format = "{form}"')
    upstream.add(LIB)
    paths, sent = ["/pypi/simple/lib/", LIB.path("pypi")], ["a-1", "a-2", "a-3", "a b", "a" * 129]
    for path in paths:
        for each in sent:
            await gate.get(path, token=None, headers={"X-Request-ID": each, "User-Agent": AGENT})
    metrics = (await gate.get("/-/metrics")).text
    gate.running.site.access_log.flush()
    lines = [line for line in capsys.readouterr().err.splitlines() if "/pypi/" in line]
    if form == "json":
        keys = "path", "duration", "request_id", "user_agent"
        rows = [[json.loads(line)[key] for key in keys] for line in lines]
    else:
        rows = [[*(m := TEXT.fullmatch(line)).groups()[:3], json.loads(m[4])] for line in lines]
    samples = [s for family in text_string_to_metric_families(metrics) for s in family.samples]
    for path, kind in zip(paths, ("listing", "files"), strict=True):
        _, seconds, ids, agents = zip(*(row for row in rows if row[0] == path), strict=True)
        assert set(agents) == {AGENT}
        assert len(set(ids)) == 5 and set(ids) & set(sent) == set(sent[:3])
        found = {s.name: s.value for s in samples if s.labels == {"kind": kind}}
        assert found["wheelgate_request_duration_seconds_count"] == 5
        total = pytest.approx(sum(map(float, seconds)), abs=1e-5)
        assert found["wheelgate_request_duration_seconds_sum"] == total


@pytest.mark.parametrize("formatter", [_Text, _Json])
async def test_an_error_s_line_and_its_response_have_the_id(formatter, gate, monkeypatch, caplog):
    caplog.handler.setFormatter(formatter())
    monkeypatch.setattr("wheelgate.formats.simple_render.list_json", None)
    reply = await gate.simple("", "local", headers={"X-Request-Id": "from-proxy"})
    logging.getLogger().warning("later")
    assert (reply.status, reply.headers["X-Request-Id"]) == (500, "from-proxy")
    assert caplog.text.count("from-proxy") == 1


def test_heads_that_differ_only_in_their_ids_are_parsed_once():
    parser = HeadParser()
    for n in range(9):
        rest = b" HTTP/1.1\r\nHost: a\r\nX-Request-ID: r%d\r\ntraceparent: %d\r\n\r\n" % (n, n)
        head, found = parser.read(rest)
        assert (head.host, found, len(parser.known)) == ("a", f"r{n}", 1)


PIECES = [b"X-Request-Id: a", b"x-request-id:", b"traceparent: 1", b"Accept: b", b"Range: c"]
PIECES += [b"", b" folded", b"X-Request-Id: a\nRange: c", b"X-Request-Id: \x00", b"cf-ray : 1"]


@given(st.lists(st.sampled_from(PIECES), max_size=5, unique=True), st.integers(0, 2))
def test_leaving_headers_out_never_changes_what_a_head_means(lines, ends):
    rest = b"\r\n".join([b" HTTP/1.1", b"Host: a", *lines]) + b"\r\n" * ends
    head, _ = HeadParser().read(rest)
    # The whole parser leaves any repeated header to the router.
    if head and rest.lower().count(b"x-request-id") < 2:
        assert head == HeadParser()._parse(rest)


def test_the_histogram_is_exact_over_workers(tmp_path, monkeypatch):
    for pid, times in enumerate([(0.0001, 0.001, 0.3), (0.5, 999)]):
        monkeypatch.setattr("os.getpid", lambda pid=pid: pid)
        counters = new_counters()
        for seconds in times:
            count_request(counters, "files", 200 + pid, seconds)
        total = SharedCounters(counters, tmp_path).total()
    samples = [s for s in _durations(total).samples if s.labels["kind"] == "files"]
    found = {s.labels.get("le") or s.name.rpartition("_")[2]: s.value for s in samples}
    assert [found[key] for key in ("0.001", "0.25", "0.5", "120.0", "+Inf")] == [2, 2, 4, 4, 5]
    assert found["sum"] == pytest.approx(999.8011)
