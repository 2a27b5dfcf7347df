"""The exchange log, our own format. The hook's spool is one too."""

from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct, convert
from msgspec.json import Decoder
from msgspec.structs import replace

from cachetop.collectors.apis.base import Response, label, milliseconds
from cachetop.collectors.apis.endpoints import endpoint_of
from cachetop.collectors.formats.common.base import FAULTS_OF_READERS, BrokenRecord, Context, Format, Record, time_in
from cachetop.collectors.formats.common.calls import Envelope, call_in
from cachetop.collectors.formats.common.exchanges import exchange_call, request_body, response_of
from cachetop.collectors.formats.common.gemini_caches import read_cache_object
from cachetop.collectors.formats.common.nesting import kind_of
from cachetop.collectors.formats.common.surroundings import with_usual_labels
from cachetop.collectors.formats.common.witnesses import in_a_line, on_the_wire
from cachetop.collectors.formats.http.http_log import BODY_NAMES
from cachetop.collectors.wire.servers import server_named
from cachetop.domain.calls.records import Call
from cachetop.domain.calls.uncounted import NO_USAGE
from cachetop.domain.calls.witness import EXCHANGE_LOG

NAME = EXCHANGE_LOG
SPOOL_VERSION = 1
_CAPTURE = "capture"
"""The hook and the proxy are another witness than a program that writes this format itself."""
_PARTS = frozenset({"url", "request", "response"})
_MEMBERS = _PARTS | {"ts", "ttft_ms", "duration_ms", "session", "service", "tenant", "scope", "server", "labels"}
_ABSENT = Raw(b"null")


class _Line(Struct, gc=False):
    """The members that say more than any structured log's. One of the wrong type is unknown, and no fault."""

    v: Any = None
    ts: Any = None
    ttft_ms: Any = None
    duration_ms: Any = None
    url: Any = None
    response: Any = None
    status: Any = None
    error: Any = None
    scope: Any = None
    betas: Any = None
    batch: Any = None
    call_site: Any = None
    id: Any = None
    agent: Any = None
    subagent: Any = None
    thread: Any = None
    framework: Any = None
    side_call: Any = None
    server: Any = None


class _UsualLine(_Line, forbid_unknown_fields=True, gc=False):
    """A line with nothing in it but the documented members."""

    request: Raw = _ABSENT
    service: str | None = None
    session: str | None = None
    tenant: str | None = None
    labels: dict[str, Any] | None = None


_USUAL_LINE = Decoder(_UsualLine)
_LINE_MEMBERS = frozenset(_Line.__struct_fields__)


def read(record: Record, context: Context) -> list[Call] | None:
    line = convert({name: record.get(name) for name in _LINE_MEMBERS.intersection(record.members)}, _Line)
    is_spool, body = _is_spool(line, record), line.response
    if isinstance(body, dict) and not body.keys().isdisjoint(BODY_NAMES):
        return None
    envelope = _envelope(line, record.members.get("request"))
    response = response_of(body, envelope, line.status, line.error)
    if response is None:
        if (calls := read_cache_object(body, envelope, record, context)) is not None or is_spool:
            return calls or []
        if _should_have_usage(record, body, envelope):
            raise BrokenRecord("response is not a model's response with usage")
        return None
    if response.usage is None and str(record.get("type")).startswith("response."):
        return []  # One event of a stream that is logged line by line.
    if response.api == "anthropic" and not is_spool and (reason := response.details.error or "").startswith(NO_USAGE):
        raise BrokenRecord(reason)
    is_anothers = not is_spool and (record.outer is not None or "level" in record)
    if is_anothers:
        line.thread = line.agent = None  # In another program's log, these mean other things.
    context.memory[NAME] = True
    envelope.started = time_in("ts", line.ts)
    call = exchange_call(_with_notes(response, line, is_spool), envelope, record, context)
    call.threads = _threads(line)
    if not call.scope and (is_anothers or kind_of(record)):
        call.witnesses = in_a_line(record)
    elif is_spool:
        call.witnesses = (replace(call.witnesses[0], kind=_CAPTURE),)
    return [call]


def read_usual_lines(chunk: bytes, at: int, context: Context, calls: list[Call]) -> tuple[int, int]:
    """The short cut: one decode for a line that has a time, a bill and only the documented members."""
    view, count = memoryview(chunk), 0
    with suppress(ValueError, *FAULTS_OF_READERS):
        while (end := chunk.find(b"\n", at)) >= 0:
            line = _USUAL_LINE.decode(data := view[at:end])
            envelope = _envelope(line, line.request)
            envelope.started = time_in("ts", line.ts)
            if not envelope.started or line.v not in (None, SPOOL_VERSION):
                break
            response = response_of(line.response, envelope, line.status, line.error)
            if response is None or response.usage is None or response.api == "gemini":
                break  # Gemini's calls may name a cache object.
            envelope.service, envelope.session = label(line.service), label(line.session)
            envelope.tenant, envelope.labels = label(line.tenant), with_usual_labels(line.labels) if line.labels else {}
            call = call_in(_with_notes(response, line, line.v is not None), envelope, data, context)
            call.threads = _threads(line)
            is_servers = response.details.server is not None
            kind = NAME if line.v is None else _CAPTURE
            call.witnesses = on_the_wire(envelope.url, response.api, names_its_server=is_servers, kind=kind)
            calls.append(call)
            at, count = end + 1, count + 1
    return at, count


def _is_spool(line: _Line, record: Record) -> bool:
    # Bunyan and pino have a `v` too, beside a `level`.
    if type(line.v) is not int or "level" in record or not ("ts" in record or "response" in record):
        return False
    if line.v > SPOOL_VERSION:
        raise BrokenRecord(f"spool version {line.v} is newer than this cachetop: upgrade it")
    return True


def _envelope(line: _Line, request: Raw | None) -> Envelope:
    return Envelope(
        url=line.url if isinstance(line.url, str) else None,
        request=request_body(request),
        ttft_ms=milliseconds(line.ttft_ms),
        duration_ms=milliseconds(line.duration_ms),
        scope=label(line.scope),
        server=line.server and server_named(line.server),
        betas=[beta for beta in line.betas if isinstance(beta, str)] if isinstance(line.betas, list) else (),
    )


def _should_have_usage(record: Record, body: object, envelope: Envelope) -> bool:
    """Whether this is a damaged line of ours, rather than another program's with the same words in it."""
    if not record.members.keys() <= _MEMBERS or record.outer is not None:
        return False
    if isinstance(body, dict | list) and "usage" not in body:
        return False
    return endpoint_of(envelope.url).api is not None if envelope.url else "ts" in record or isinstance(body, dict)


def _with_notes(response: Response, line: _Line, is_spool: bool) -> Response:
    """The response, with what only the program that captured it could know."""
    if is_spool and response.id is None:  # Bedrock gives its id in a header.
        response.id = label(line.id)
    if line.call_site or line.agent or line.subagent or line.framework or line.side_call or line.batch:
        response.note(
            call_site=label(line.call_site),
            agent=label(line.agent),
            subagent=label(line.subagent),
            framework=label(line.framework),
            side_call=line.side_call is True,
            tier="batch" if line.batch is True else response.details.tier,
        )
    return response


def _threads(line: _Line) -> tuple[str, ...]:
    return (thread,) if line.thread and (thread := label(line.thread)) else ()


FORMAT = Format(NAME, read, signs=_PARTS, read_lines=read_usual_lines)
