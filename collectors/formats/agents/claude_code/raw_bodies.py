"""The folder that Claude Code fills under `OTEL_LOG_RAW_API_BODIES=file:<dir>`."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cachetop.collectors.apis.base import label
from cachetop.collectors.apis.detect import read_response
from cachetop.collectors.formats.common.base import BrokenRecord, Context, Format, Record, folder_name
from cachetop.collectors.formats.common.calls import Envelope, make_call
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call

_INDEX, _REQUEST, _RESPONSE = "index.jsonl", ".request.json", ".response.json"
_LARGEST_BODY = 64 * 2**20
_CLOCK_SLACK_SECONDS = 1


def read(record: Record, context: Context) -> list[Call] | None:
    if "response_file" in record and ("request_file" in record or "request_id" in record):
        return _read_index_line(record, context)
    if context.path.endswith(_RESPONSE) and record.outer is None and record.get("type") == "message":
        return _read_unpaired(record, context)
    return None


def is_paired(path: Path) -> bool:
    """Whether the file is read through its folder's index. A request alone has no usage to give."""
    if not path.name.endswith(_RESPONSE):
        return path.name.endswith(_REQUEST)
    index = path.with_name(_INDEX)
    try:
        status = index.stat()
        return index.is_file() and path.name in _responses_in(index, status.st_size, status.st_mtime_ns)
    except OSError:
        return False


@lru_cache(maxsize=4)
def _responses_in(index: Path, *version: int) -> frozenset[str]:
    with index.open(errors="replace") as lines:
        names = (re.search(r'"response_file"\s*:\s*"([^"]*)"', line) for line in lines)
        return frozenset(folder_name(name[1]) or "" for name in names if name)


def _read_index_line(line: Record, context: Context) -> list[Call]:
    folder = Path(context.path).parent
    answer, answered_at = _load(folder, line.get("response_file"))
    response = read_response(answer)
    if response is None or response.usage is None:
        raise BrokenRecord("response_file names no readable response in the index's own folder")
    request, sent_at = _load(folder, line.get("request_file"))
    logged_at = line.time("timestamp")
    # The index is stamped at completion. The request's file was written at the start, unless it was copied.
    is_original = logged_at and abs(answered_at - logged_at) < _CLOCK_SLACK_SECONDS and 0 < sent_at < logged_at
    response.id = response.id or label(line.get("message_id"))
    envelope = Envelope(started=sent_at if is_original else logged_at, request=request)
    return [make_call(response, envelope, line, context)]


def _read_unpaired(body: Record, context: Context) -> list[Call]:
    response, written_at = read_response(body.whole()), None
    if response is None or response.usage is None:
        return []
    with suppress(OSError):
        written_at = parse_time(Path(context.path).stat().st_mtime)
    return [make_call(response, Envelope(started=written_at), body, context)]


def _load(folder: Path, name: object) -> tuple[bytes | None, float]:
    """A file's content and time. Only the last part of `name` counts, and no link may lead elsewhere."""
    with suppress(OSError, ValueError, RuntimeError):  # RuntimeError is a loop of links.
        path = (folder / (folder_name(str(name)) or "")).resolve()
        status = path.stat()
        if path.parent == folder.resolve() and path.is_file() and status.st_size <= _LARGEST_BODY:
            return path.read_bytes(), status.st_mtime
    return None, 0


FORMAT = Format("Claude Code bodies", read, signs={"response_file", "type"}, is_companion=is_paired)
