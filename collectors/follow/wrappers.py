"""The envelopes that Docker, CRI runtimes, journald and CloudWatch put round a program's output."""

import re
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from cachetop.collectors.formats.base import BrokenRecord
from cachetop.collectors.times import parse_time
from cachetop.domain.jsontext import decode

MAY_BE_WRAPPED = re.compile(
    rb'\s*\{\s*"(?:(?:log\w*|stream|time|date|attrs|messageType|event\w+|ingestionTime|next\w+|[A-Z_][A-Z_\d]+)"'
    rb'|message"\s*:\s*"|timestamp"[^,]*+,\s*"(?:message|log|stream|event|ingestion))'
)
"""Judges by the first keys alone, so that other records are decoded only once."""

_CRI = re.compile(rb"(\d{4}-\d\d-\d\dT[-+:.\dZ]{8,30}) (stdout|stderr) ([PF])(?::\S*)?(?: |$)")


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


def unwrap_cri(line: memoryview) -> Piece | None:
    header = _CRI.match(line)
    if not header:
        return None
    ending = b"\n" if header[3] == b"F" else b""
    return Piece(header[2].decode(), b"".join((line[header.end() :], ending)), parse_time(header[1].decode()))


def unwrap(record: memoryview) -> list[Piece] | None:
    """What a JSON envelope holds, or None for any other record. Raises `ValueError` for invalid JSON."""
    try:
        envelope = decode(_ENVELOPE, record)
    except msgspec.ValidationError:
        return None
    if isinstance(envelope.log, str) and envelope.stream in ("stdout", "stderr"):
        return [_from_docker(envelope)]
    if envelope.entry is not UNSET:
        return [_from_journal(envelope)]
    events = envelope.events or envelope.log_events
    if events and all(isinstance(event.message, str) for event in events):
        return [_from_cloudwatch(event) for event in events]
    if isinstance(envelope.message, str) and _is_cloudwatch_event(record):
        return [_from_cloudwatch(envelope)]
    return None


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
