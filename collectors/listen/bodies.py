"""Turns the body of a request into a reading, such that a body which is sent again gives the same calls."""

from collections import Counter
from copy import deepcopy
from hashlib import sha256
from http import HTTPStatus
from typing import Any, NamedTuple

from cachetop.collectors.follow.files.compression import GZIP, DamagedData, compression_of
from cachetop.collectors.follow.framing.extractor import Extractor, Place
from cachetop.collectors.follow.framing.reader import Reader, reading_of
from cachetop.collectors.follow.framing.unreadable import HEAD_BYTES, refusal_of
from cachetop.collectors.formats.common.base import Context
from cachetop.collectors.listen import otlp
from cachetop.collectors.listen.answers import MAX_BODY_BYTES, Refusal, too_large
from cachetop.domain.calls.records import Call
from cachetop.domain.calls.sources import Reading, Source

Memory = dict[str, Any]


class Body(NamedTuple):
    """A request as it came."""

    path: str
    signal: otlp.Signal | None
    """None for lines of a log."""
    content_type: str
    is_encoded: bool
    """It has a `Content-Encoding`."""
    data: bytes


def read_body(body: Body, spans_met: Memory, *, keep_text: bool) -> tuple[Reading, Memory]:
    """The body's calls, and `spans_met` with its spans added. Raises `Refusal`.

    Spans are remembered from one body to the next, since a parent that repeats its child's usage often comes later.
    """
    data = _unpacked(body)
    source = Source(key=sha256(data).hexdigest()[:16], path=body.path)
    if body.signal is None:
        reading = _read_lines(data, source, keep_text)
    else:
        is_traces = body.signal is otlp.TRACES
        context = Context(path=body.path, keep_text=keep_text, memory=deepcopy(spans_met) if is_traces else {})
        export = otlp.json_of(body.signal, data) if body.content_type == otlp.PROTOBUF else data
        reading = _read_export(export, source, context)
        spans_met = context.memory if is_traces else spans_met
    reading.size, reading.origin = len(data), "body"
    _name_anonymous(reading.calls, source.key)
    return reading, spans_met


def _unpacked(body: Body) -> bytes:
    # Only `deflate` has no magic number, and zlib reads it as it does gzip.
    compression = compression_of(body.data) or (GZIP if body.is_encoded and body.data else None)
    if compression is None:
        return body.data
    try:
        data = compression.unpacked_within(body.data, MAX_BODY_BYTES)
    except DamagedData as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None
    if data is None:
        raise too_large()
    return data


def _read_lines(data: bytes, source: Source, keep_text: bool) -> Reading:
    if refusal := refusal_of(data[:HEAD_BYTES]):
        raise Refusal(HTTPStatus.BAD_REQUEST, refusal)
    reader = Reader(source, keep_text=keep_text)
    reader.feed(data)
    reader.settle()
    return reader.reading(len(data), reader.loose_ends())


def _read_export(export: bytes, source: Source, context: Context) -> Reading:
    extractor = Extractor(context)
    try:
        extractor.record(memoryview(export), Place(0, 1))
    except ValueError:
        raise Refusal(HTTPStatus.BAD_REQUEST, "the body is not one valid JSON object") from None
    return reading_of(source, context, extractor.calls, extractor.skips)


def _name_anonymous(calls: list[Call], body_key: str) -> None:
    """Equal records are numbered within their body, as within a file.

    One with a time is the same call in any body, however a shipper cuts its batches. One with neither an id nor a time
    is the same call only in the same body.
    """
    seen = Counter[str]()
    for call in calls:
        if call.anonymous:
            content = call.id if call.ts is not None else f"{call.id}-{body_key[:12]}"
            seen[content] += 1
            call.id, call.anonymous = f"{content}-{seen[content]}", False
