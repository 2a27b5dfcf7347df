"""`tail --listen`, with OpenTelemetry's own exporters and with plain HTTP."""

import gzip
import json
import signal
import socket
import sqlite3
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from cachetop.collectors.listen import server
from cachetop.collectors.listen.answers import MAX_BODY_BYTES
from cachetop.collectors.listen.inbox import Inbox
from cachetop.errors import HistoryUnreachable
from tests.history.servers import Server
from tests.server.support import PATIENCE, START, append, eventually, run, usage_line

pytestmark = pytest.mark.slow

JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
RESOURCE = Resource({"service.name": "bot", "service.version": "v42"})
USAGE = {
    "gen_ai.provider.name": "anthropic",
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "claude-sonnet-4-6",
    "gen_ai.usage.input_tokens": 1000,
    "gen_ai.usage.cache_read.input_tokens": 900,
    "gen_ai.usage.cache_write.input_tokens": 0,
    "gen_ai.usage.output_tokens": 7,
}


def post(url, data, headers=()):
    request = Request(url, data.encode() if isinstance(data, str) else data, dict(headers))
    try:
        response = build_opener(ProxyHandler({})).open(request, timeout=PATIENCE)
    except HTTPError as error:
        response = error
    with response:
        return response.status, response.read(), response.headers


class Listener:
    def __init__(self, tail, db, *args):
        self.db, self.tail = db, tail("--listen", 0, "--db", db, "--json", *args)
        self.url = self.tail.warned("taking ").split()[-1]

    def post(self, data, headers=(), path="/v1/lines"):
        return post(self.url + path, data, headers)

    def stored(self, *args):
        return [json.loads(line) for line in run("export", "--db", self.db, *args).stdout.splitlines()]


@pytest.fixture
def start(tail, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return lambda *args: Listener(tail, tmp_path / "fleet.db", *args)


def finished_spans():
    """A call, and then its parent, which repeats its usage. Neither has a response id."""
    provider, kept = TracerProvider(resource=RESOURCE), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(kept))
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("agent", attributes=USAGE):
        tracer.start_span("chat", attributes=USAGE).end()
    return kept.get_finished_spans()


def test_the_real_span_exporter_counts_each_call_once(start, monkeypatch):
    monkeypatch.setenv("CACHETOP_TOKEN", "sesame")
    listener, (child, parent) = start("--label", "zone=b"), finished_spans()
    for compression in (Compression.NoCompression, Compression.Gzip, Compression.Deflate):
        exporter = OTLPSpanExporter(
            f"{listener.url}/v1/traces", headers={"Authorization": "Bearer sesame"}, compression=compression
        )
        assert exporter.export([child]) == exporter.export([parent]) == SpanExportResult.SUCCESS
    assert OTLPSpanExporter(f"{listener.url}/v1/traces").export(finished_spans()) == SpanExportResult.FAILURE

    attributes = [
        {"key": key, "value": {"stringValue": value} if isinstance(value, str) else {"intValue": str(value)}}
        for key, value in USAGE.items()
    ]
    ids = {"traceId": f"{child.context.trace_id:032x}", "spanId": f"{child.context.span_id:016x}"}
    span = {**ids, "startTimeUnixNano": str(child.start_time), "attributes": attributes}
    as_json = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}, indent=1)
    assert listener.post(as_json, {**JSON, "Authorization": "bearer sesame"}, "/v1/traces")[:2] == (200, b"{}")

    (record,) = listener.stored()
    assert (record["service"], record["uncached_tokens"], record["read_tokens"]) == ("bot", 100, 900)
    assert listener.stored("--where", "release=v42", "--where", "zone=b") == [record]
    listener.tail.printed(1)
    assert (listener.tail.stop(), listener.tail.ids) == (0, [record["id"]])
    assert not any("sesame" in line for line in listener.tail.warnings)


def test_the_real_log_exporter_sends_events_and_lines_of_a_log(start, bot):
    listener, provider = start(), LoggerProvider(resource=RESOURCE)
    provider.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(f"{listener.url}/v1/logs")))
    logger = provider.get_logger("test")
    for body in ("started", bot.ask(), f"INFO {bot.ask(stamped=True)}"):
        logger.emit(body=body)
    for _ in range(2):  # Equal but for their times.
        logger.emit(event_name="gen_ai.client.inference.operation.details", attributes=USAGE)
        logger.emit(body=anonymous())
    provider.shutdown()
    stored = listener.stored()
    assert [record["cause"] for record in stored[:2]] == [None, "system_changed"]
    assert [record["read_tokens"] for record in stored] == [0, 0, 900, 90, 900, 90]
    assert {record["service"] for record in stored} == {"bot"}


def anonymous(**fields):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 90, "output_tokens": 1}
    return json.dumps({"response": {"model": "claude-sonnet-4-6", "usage": usage}, **fields}) + "\n"


def test_what_was_answered_outlives_a_kill_and_a_retry_adds_nothing(start):
    first, second, timeless = anonymous(ts=START), anonymous(ts=START + 1), anonymous()
    bodies = [first * 2 + second, timeless * 2, timeless + usage_line("a")]
    listener = start()
    assert [listener.post(body)[0] for body in bodies] == [200] * 3
    listener.tail.stop(signal.SIGKILL)
    assert len(listener.stored()) == 7
    listener = start()
    with ThreadPoolExecutor(4) as senders:
        again = [*bodies, gzip.compress(bodies[1].encode()), second, first * 2]
        assert [answer[0] for answer in senders.map(listener.post, again)] == [200] * 6
    assert len(listener.stored()) == 7


def test_no_answer_comes_before_the_commit(start):
    listener = start()
    listener.post(usage_line("first"))
    with closing(sqlite3.connect(listener.db, isolation_level=None)) as other, ThreadPoolExecutor() as sender:
        other.execute("BEGIN IMMEDIATE")
        answer = sender.submit(listener.post, usage_line("second"))
        with pytest.raises(TimeoutError):
            answer.result(0.5)
        other.execute("ROLLBACK")
        assert answer.result()[0] == 200
    assert len(listener.stored()) == 2


def test_it_outlives_a_database_that_is_away(tail, log, tmp_path, monkeypatch):
    with closing(Server()) as postgres:
        url = postgres.new_database()
        run("ingest", "-", "--db", url, stdin=usage_line("another collector's"))
        monkeypatch.setenv("CACHETOP_HOME", str(tmp_path / "ours"))
        listener = Listener(tail, url, log, "--metrics", 0)
        assert listener.post(usage_line("before"))[0] == 200
        listener.tail.printed(1)
        postgres.crash()
        append(log, usage_line("logged meanwhile"))
        listener.tail.warned("cannot reach")
        assert (listener.post(usage_line("sent meanwhile"))[0], listener.tail.metrics()) == (200, [])
        postgres.start()
        listener.tail.printed(3)
        figures = {sample.name: sample.value for sample in listener.tail.metrics()}
        assert (figures["cachetop_requests"], figures["cachetop_skipped_lines"]) == (3, 0)
        assert (listener.tail.stop(), len(listener.stored())) == (0, 4)
    assert sorted(listener.tail.ids) == ["before", "logged meanwhile", "sent meanwhile"]
    assert [sum(words in line for line in listener.tail.warnings) for words in ("cannot reach", "is back")] == [1, 1]


def test_bad_requests_are_refused_with_their_reasons_and_the_next_is_taken(start):
    listener, line = start(), usage_line("refused")
    bomb = gzip.compress(line.encode()) + gzip.compress(b" " * 2**24) * 300
    for status, reason, *request in (
        (413, b"32 MB", bomb, {"Content-Encoding": "gzip"}),
        (413, b"32 MB", b"", {"Content-Length": str(MAX_BODY_BYTES + 1)}),
        (413, b"32 MB", iter([line.encode(), b" " * MAX_BODY_BYTES])),
        (400, b"cut short", zlib.compress(line.encode())[:-3], {"Content-Encoding": "deflate"}),
        (400, b"damaged", line, {"Content-Encoding": "gzip"}),
        (400, b"a zip archive", b"PK\x03\x04"),
        (400, b"valid JSON", '{"resourceSpans": [', JSON, "/v1/traces"),
        (400, b"valid JSON", "[" * 100_000, JSON, "/v1/logs"),
        (400, b"protobuf", b"\xff\xff", PROTOBUF, "/v1/traces"),
        (415, b"Content-Type", "{}", {}, "/v1/traces"),
        (415, b"Content-Encoding", line, {"Content-Encoding": "snappy"}),
        (403, b"browser", line, {"Origin": "https://example.com"}),
        (404, b"/v1/lines", "{}", JSON, "/v1/metrics"),
        (405, b"POST", None),
    ):
        answer = listener.post(*request)
        assert (answer[0], reason in answer[1]) == (status, True), answer
    status, body, _ = listener.post(usage_line("taken") + '{"response": {"id"\nplain text\n')
    assert (status, json.loads(body)["records"], json.loads(body)["skipped"]) == (200, 1, 1)
    assert [record["id"] for record in listener.stored()] == ["taken"]
    assert listener.post(b"", PROTOBUF, "/v1/logs")[:2] == (200, b"")


def test_a_span_that_cannot_be_read_is_a_partial_success(start):
    broken = [{"key": key, "value": {"intValue": "-5"}} for key in USAGE if "usage" in key]
    export = {"resourceSpans": [{"scopeSpans": [{"spans": [{"spanId": "01", "attributes": broken}]}]}]}
    status, body, _ = start().post(json.dumps(export), JSON, "/v1/traces")
    assert (status, json.loads(body)["partialSuccess"]["rejectedSpans"]) == (200, "1")


def test_only_loopback_needs_no_token(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHETOP_TOKEN", " ")
    result = run("tail", "--listen", "0.0.0.0:0", "--db", tmp_path / "fleet.db")
    assert (result.returncode, "set CACHETOP_TOKEN" in result.stderr) == (2, True)
    assert not (tmp_path / "fleet.db").exists()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("tail", "--listen", taken.getsockname()[1])
    assert (result.returncode, "address already in use" in result.stderr) == (2, True)


def test_without_the_extra_one_line_says_how_to_get_it(tmp_path):
    program = "import sys; sys.modules['opentelemetry'] = None; from cachetop.app.cli import main; main()"
    command = [sys.executable, "-c", program, "tail", "--listen", "0", "--db", tmp_path / "fleet.db"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stderr.readline().split()[-1]
            assert "cachetop[fleet]" in process.stderr.readline()
            status, body, _ = post(f"{url}/v1/traces", b"", PROTOBUF)
            assert (status, b"cachetop[fleet]" in body) == (415, True)
            assert post(f"{url}/v1/traces", "{}", JSON)[0] == 200
        finally:
            process.kill()


@pytest.fixture
def served():
    """A server whose collector is the test."""
    inbox = Inbox(keep_text=True)
    with server.listening(inbox, "127.0.0.1", 0, token=None, on_refusal=print) as url, ThreadPoolExecutor() as pool:
        yield inbox, lambda text: pool.submit(post, f"{url}/v1/lines", text)


def test_overload_gets_503_and_passes(served, monkeypatch):
    inbox, send = served
    monkeypatch.setattr(server, "MOST_BYTES_HELD", len(usage_line("a")) + 10)
    first = send(usage_line("a"))
    inbox.wait(PATIENCE)
    status, _, headers = send(usage_line("b")).result()
    assert (status, headers["Retry-After"]) == (503, "1")
    stored = []
    inbox.store_waiting(stored.extend)
    assert first.result()[0] == 200
    again = send(usage_line("b"))
    eventually(lambda: inbox.store_waiting(stored.extend))
    assert (again.result()[0], [reading.calls[0].id for reading in stored]) == (200, ["a", "b"])


def test_a_commit_that_fails_or_is_not_begun_gets_503(served, monkeypatch):
    def fail(readings):
        raise HistoryUnreachable("away")

    inbox, send = served
    answer = send(usage_line("a"))
    inbox.wait(PATIENCE)
    with pytest.raises(HistoryUnreachable):
        inbox.store_waiting(fail)
    assert answer.result()[0] == 503
    monkeypatch.setattr(server, "PATIENCE_SECONDS", 0.01)
    assert send(usage_line("a")).result()[0] == 503


def test_a_commit_that_has_begun_is_waited_for(served, monkeypatch):
    inbox, send = served
    monkeypatch.setattr(server, "PATIENCE_SECONDS", 0.2)
    stored = []

    def send_and_store_slowly():
        answer = send(usage_line("a"))
        inbox.wait(PATIENCE)
        inbox.store_waiting(lambda readings: (wait([answer], 0.4), stored.extend(readings)))
        return stored and answer.result()[0]

    assert eventually(send_and_store_slowly) == 200
