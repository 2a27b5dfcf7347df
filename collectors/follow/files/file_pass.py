"""One pass over what is new in an open file."""

from collections.abc import Iterator

from msgspec.structs import replace

from cachetop.collectors.follow.files.log_file import READ_ERRORS, LogFile, RunningFingerprint, describe
from cachetop.collectors.follow.framing.cursor import cursor_of, with_cursor
from cachetop.collectors.follow.framing.reader import READING_BYTES, Reader
from cachetop.collectors.formats.common.base import content_id
from cachetop.domain.calls.same_call import may_recur
from cachetop.domain.calls.sources import Reading, Skip


class FilePass:
    """Feeds a reader from its position to the end of the file, and cuts the result into readings."""

    def __init__(self, file: LogFile, reader: Reader, *, unread: int, live: bool) -> None:
        self._file = file
        self._reader = reader
        self._unread = unread
        self._live = live
        self._seen = RunningFingerprint(file, reader.position)
        self.was_cut_short = False
        """The file was truncated under us, and needs another look."""

    def readings(self) -> Iterator[Reading]:
        """The last reading comes once the file is at its end."""
        file, reader = self._file, self._reader
        start = reader.position
        refusal = None if start else file.refusal()
        failures = [Skip(1, refusal)] if refusal else []
        try:
            for chunk in () if failures else file.chunks(start):
                reader.feed(chunk)
                self._seen.add(chunk)
                if reader.position - start >= READING_BYTES and (file.unread or file.compression):
                    start = reader.position
                    yield self._reading(file.unread or 1, [])
                    if not file.compression and not file.continues(self._seen.fingerprint()):
                        self.was_cut_short = True
                        return
        except READ_ERRORS as error:
            failures = [Skip(reader.line, describe(error))]
        reader.settle()
        yield self._reading(0, failures if failures or self._live else reader.loose_ends())

    def _reading(self, unread: int, provisional: list[Skip]) -> Reading:
        size, self._unread = max(0, self._unread - unread), unread
        seen = self._seen.fingerprint()
        reading = self._reader.reading(size, provisional, stamp=self._file.stamp, unread=unread, seen=seen)
        if reading.source.opening is None:
            self._note_opening(reading)
        if cursor_of(reading.source).is_refilled:
            self._decide_numbering(reading)
        return reading

    def _note_opening(self, reading: Reading) -> None:
        """A document is left without one: it is an export, and a later one may repeat its records in any order."""
        if first := next((call for call in reading.calls if call.anonymous and call.witnesses), None):
            line = self._seen.first_line
            is_a_log = not line.startswith(b"[{") and line not in (b"[", b"{")
            opening = content_id(line, first.id)[:8] if is_a_log and may_recur(first) else ""
            reading.source = self._reader.source = replace(reading.source, opening=opening)

    def _decide_numbering(self, reading: Reading) -> None:
        """Equal records with a time in them are one call written again, as in a fresh export."""
        if first := next((call for call in reading.calls if call.anonymous), None):
            reading.from_start = first.ts is not None
            reading.source = self._reader.source = with_cursor(reading.source, is_refilled=False)
