"""One pass over what is new in an open file."""

from collections.abc import Generator

from msgspec.structs import replace

from cachetop.collectors.follow.files.log_file import READ_ERRORS, LogFile, RunningFingerprint, describe
from cachetop.collectors.follow.framing.cursor import cursor_of, with_cursor
from cachetop.collectors.follow.framing.reader import READING_BYTES, Reader
from cachetop.collectors.formats.common.base import content_id
from cachetop.domain.calls.same_call import may_recur
from cachetop.domain.calls.sources import Reading, Skip


def read_to_end(file: LogFile, reader: Reader, *, unread: int, live: bool) -> Generator[Reading, None, bool]:
    """Feeds a reader from its position to the end of the file, and cuts the result into readings.

    Returns False if the file was truncated under us, and needs another look.
    """
    start, seen = reader.position, RunningFingerprint(file, reader.position)

    def cut(left: int, provisional: list[Skip]) -> Reading:
        nonlocal unread
        size, unread = max(0, unread - left), left
        reading = reader.reading(size, provisional, stamp=file.stamp, unread=left, seen=seen.fingerprint())
        if reading.source.opening is None:
            _note_opening(reading, seen.first_line)
        if cursor_of(reading.source).is_refilled:
            _decide_numbering(reading)
        reader.source = reading.source
        return reading

    refusal = None if start else file.refusal()
    failures = [Skip(1, refusal)] if refusal else []
    try:
        for chunk in () if failures else file.chunks(start):
            reader.feed(chunk)
            seen.add(chunk)
            if reader.position - start >= READING_BYTES and (file.unread or file.compression):
                start = reader.position
                yield cut(file.unread or 1, [])
                if not file.compression and not file.continues(seen.fingerprint()):
                    return False
    except READ_ERRORS as error:
        failures = [Skip(reader.line, describe(error))]
    reader.settle()
    yield cut(0, failures if failures or live else reader.loose_ends())
    return True


def _note_opening(reading: Reading, first_line: bytes) -> None:
    """A document is left without one: it is an export, and a later one may repeat its records in any order."""
    if first := next((call for call in reading.calls if call.anonymous and call.witnesses), None):
        is_a_log = not first_line.startswith(b"[{") and first_line not in (b"[", b"{")
        opening = content_id(first_line, first.id)[:8] if is_a_log and may_recur(first) else ""
        reading.source = replace(reading.source, opening=opening)


def _decide_numbering(reading: Reading) -> None:
    """Equal records with a time in them are one call written again, as in a fresh export."""
    if first := next((call for call in reading.calls if call.anonymous), None):
        reading.from_start = first.ts is not None
        reading.source = with_cursor(reading.source, is_refilled=False)
