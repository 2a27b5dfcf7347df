"""The envelopes that Docker, CRI runtimes, journald and CloudWatch put round a program's output."""

import re
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from cachetop.collectors.formats.common.base import BrokenRecord
from cachetop.collectors.times import parse_time
from cachetop.domain.prompts.jsontext import decode

MAY_BE_WRAPPED = re.compile(
    rb'\s*\{\s*"(?:(?:log\w*|stream|time|date|attrs|messageType|event\w+|ingestionTime|next\w+|[A-Z_][A-Z_\d]+)"'
    rb'|message"\s*:\s*"|timestamp"[^,]*+,\s*"(?:message|log|stream|event|ingestion))'
)
"""Judges by the first keys alone, so that other records are decoded only once."""

_CRI = re.compile(rb"(\d{4}-\d\d-\d\dT[-+:.\dZ]{8,30}) (stdout|stderr) ([PF])(?::\S*)?(?: |$)")
_NEXT_CRI = re.compile(rb"\r" + _CRI.pattern)
_DOCKER_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}(?:Z|[-+]\d\d:\d\d)) ")
DOCKER_PIECE_BYTES = 16 * 1024
_LONGEST_PREFIX = 300
_PIECE_SLACK = 12
"""Docker replaces each byte of a character that it cuts in two with three bytes."""
_PIECES_APART_SECONDS = 60


class Piece(Struct, gc=False):
    """Some of a program's output."""

    channel: str
    """Pieces of one channel join up. Those of others may come between them."""
    text: bytes
    ts: float | None
    service: str | None = None


class _Envelope(Struct):
    # Docker, and the log shippers that keep its names
    log: Any = None
    stream: Any = None
    time: Any = None
    tag: Any = field(default=None, name="logtag")
    short_tag: Any = field(default=None, name="_p")
    # CloudWatch
    message: Any = None
    timestamp: Any = None
    log_stream: Any = field(default=None, name="logStreamName")
    events: list["_Envelope"] | None = None
    log_events: list["_Envelope"] | None = field(default=None, name="logEvents")
    # journald
    entry: str | list[int] | UnsetType | None = field(default=UNSET, name="MESSAGE")
    is_partial: Any = field(default=None, name="CONTAINER_PARTIAL_MESSAGE")
    is_last: Any = field(default=None, name="CONTAINER_PARTIAL_LAST")
    line_break: Any = field(default=None, name="_LINE_BREAK")
    microseconds: Any = field(default=None, name="__REALTIME_TIMESTAMP")
    container: str | None = field(default=None, name="CONTAINER_NAME")
    unit: str | None = field(default=None, name="_SYSTEMD_UNIT")
    program: str | None = field(default=None, name="SYSLOG_IDENTIFIER")
    process: Any = field(default=None, name="_PID")
    priority: Any = field(default=None, name="PRIORITY")


class _BareEvent(Struct, forbid_unknown_fields=True):
    """Decodes only a CloudWatch event: a structured log with the same two keys has others too."""

    timestamp: msgspec.Raw
    message: msgspec.Raw
    id: Any = None
    eventId: Any = None
    ingestionTime: Any = None
    logStreamName: Any = None
    logGroupName: Any = None


_ENVELOPE = msgspec.json.Decoder(_Envelope)
_EVENT = msgspec.json.Decoder(_BareEvent)


def without_inner_stamps(line: memoryview) -> memoryview:
    """Removes the time that `docker logs -t` puts before every 16 KiB of a line, but for the first."""
    first = _DOCKER_STAMP.search(line, 0, _LONGEST_PREFIX)
    if not first or b"{" in bytes(line[: first.start()]):
        return line
    began, parts, start, at = parse_time(first[1].decode()) or 0, [], 0, first.end()
    while len(line) - at > DOCKER_PIECE_BYTES + _PIECE_SLACK:
        due = at + DOCKER_PIECE_BYTES
        stamp = _DOCKER_STAMP.search(line, due, due + _PIECE_SLACK + len(first[0]))
        # kubectl stamps a line only once, and a prompt may quote a log.
        if not stamp or abs((parse_time(stamp[1].decode()) or 0) - began) > _PIECES_APART_SECONDS:
            return line
        parts.append(line[start : stamp.start()])
        start = at = stamp.end()
    return memoryview(b"".join((*parts, line[start:]))) if parts else line


def unwrap_cri(line: memoryview) -> list[Piece]:
    """What a line of a Kubernetes container log holds, and nothing for any other line.

    It is several pieces where lone carriage returns end the log's lines.
    """
    pieces, header = [], _CRI.match(line)
    while header:
        following = _NEXT_CRI.search(line, header.end())
        text = line[header.end() : following.start() if following else len(line)]
        ending = b"\n" if header[3] == b"F" else b""
        pieces.append(Piece(header[2].decode(), b"".join((text, ending)), parse_time(header[1].decode())))
        header = following
    return pieces


def unwrap(record: memoryview) -> list[Piece]:
    """What a JSON envelope holds, and nothing for any other record. Raises `ValueError` for invalid JSON."""
    if not MAY_BE_WRAPPED.match(record):
        return []
    try:
        envelope = decode(_ENVELOPE, record)
    except msgspec.ValidationError:
        return []
    if isinstance(envelope.log, str) and envelope.stream in ("stdout", "stderr"):
        return [_from_docker(envelope)]
    if envelope.entry is not UNSET:
        return [_from_journal(envelope)]
    events = envelope.events or envelope.log_events
    if events and all(isinstance(event.message, str) for event in events):
        return [_from_cloudwatch(event) for event in events]
    if isinstance(envelope.message, str) and _is_cloudwatch_event(record):
        return [_from_cloudwatch(envelope)]
    return []


def _is_cloudwatch_event(record: memoryview) -> bool:
    try:
        decode(_EVENT, record)
    except msgspec.ValidationError:
        return False
    return True


def _from_docker(envelope: _Envelope) -> Piece:
    # Fluent Bit takes the newline away, and keeps the runtime's tag in its place.
    ending = "\n" if "F" in (envelope.tag, envelope.short_tag) else ""
    ts = parse_time(envelope.time or envelope.timestamp)
    return Piece(envelope.stream, (envelope.log + ending).encode(), ts)


def _from_cloudwatch(event: _Envelope) -> Piece:
    text = event.message.removesuffix("\n") + "\n"
    return Piece(str(event.log_stream), text.encode(), parse_time(event.timestamp))


def _from_journal(envelope: _Envelope) -> Piece:
    if not isinstance(envelope.entry, str | list):
        raise BrokenRecord("journald left out a long MESSAGE; run journalctl with --all")
    # journalctl writes a message with control characters as an array of bytes.
    text = envelope.entry.encode() if isinstance(envelope.entry, str) else bytes(envelope.entry)
    continues = envelope.line_break == "line-max" or (
        envelope.is_partial in ("true", True) and envelope.is_last not in ("true", True)
    )
    service = envelope.container or (envelope.unit or "").removesuffix(".service") or envelope.program
    return Piece(
        channel=f"{service} {envelope.process} {envelope.priority}",
        text=text if continues else text + b"\n",
        ts=parse_time(envelope.microseconds),
        service=service,
    )
