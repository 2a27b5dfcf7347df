"""Turns the bytes of one source into readings."""

from collections.abc import Iterable

from msgspec import json, structs

from cachetop.collectors.follow.framing.channel import Channel
from cachetop.collectors.follow.framing.cursor import cursor_of, with_cursor, with_skips
from cachetop.collectors.follow.framing.extractor import Extractor, Place
from cachetop.collectors.follow.framing.unread_counts import look_for_counts, warn_if_unread
from cachetop.collectors.formats.common.base import Context
from cachetop.domain.calls.records import Call
from cachetop.domain.calls.sources import Reading, Skip, Source

READING_BYTES = 8 * 2**20


def context_of(source: Source, *, keep_text: bool) -> Context:
    """What the formats knew of a source when it was last stored."""
    return Context(
        path=source.path,
        keep_text=keep_text,
        memory=json.decode(cursor_of(source).memory),
        formats=list(source.formats),
        warnings=list(source.warnings),
    )


def reading_of(source: Source, context: Context, calls: list[Call], skips: list[Skip]) -> Reading:
    """A reading of these calls, whose source counts them and has what the formats have found out."""
    source = structs.replace(
        source,
        formats=tuple(context.formats),
        warnings=tuple(context.warnings),
        records=source.records + len(calls),
        with_bodies=source.with_bodies + sum(call.prompt is not None for call in calls),
    )
    sessions, texts = context.take_names()
    limits, context.limits = context.limits, []
    return Reading(source=source, calls=calls, skips=skips, sessions=sessions, limits=limits, texts=texts)


class Reader:
    """Is fed the bytes of a source from its stored offset on, and gives what they held as readings."""

    def __init__(self, source: Source, *, keep_text: bool) -> None:
        self.source = source
        """As of the last reading."""
        self.position = source.offset
        """How many bytes have been fed. An unfinished line puts it ahead of the source's offset."""
        self._lines = source.lines
        self._extractor = Extractor(context_of(source, keep_text=keep_text))
        self._channel = Channel(self._extractor)

    @property
    def line(self) -> int:
        return self._lines + 1

    @property
    def has_pending(self) -> bool:
        return any(self._channel.pending())

    def replay(self, start: tuple[int, int], chunks: Iterable[bytes]) -> None:
        """Rebuild unfinished records from the bytes between `start` and the offset, reporting nothing."""
        extractor, context = self._extractor, self._extractor.context
        extractor.context = Context(path=context.path, keep_text=False)
        self.position, self._lines = start
        for chunk in chunks:
            self.feed(chunk)
            extractor.calls, extractor.skips = [], []
        if taken := self._channel.partial_start:
            self._channel.end_line(memoryview(b""), taken)
        self._channel.settle_wrapped()
        extractor.context, extractor.calls, extractor.skips = context, [], []

    def feed(self, chunk: bytes) -> None:
        """Takes the next bytes, which may end anywhere."""
        view, channel = memoryview(chunk), self._channel
        # Copytruncate leaves a hole of zeros, of any length, under a writer that does not append.
        at = len(chunk) - len(chunk.lstrip(b"\0")) if channel.partial_start is None else 0
        while True:
            if chunk.startswith(b'{"', at) and channel.is_between_records:
                at, self._lines = self._extractor.plain_lines(chunk, at, self._lines)
            if (end := chunk.find(b"\n", at)) < 0:
                break
            self._lines += 1
            channel.end_line(view[at:end], Place(self.position + at, self._lines))
            at = end + 1
        if at < len(chunk):
            channel.add(view[at:], Place(self.position + at, self.line))
        self.position += len(chunk)
        if not (self.source.records or self._extractor.calls):
            look_for_counts(chunk, self._extractor.context)

    def settle(self) -> None:
        """No more bytes for now: take a last record that lacks only its newline."""
        self._channel.settle()

    def loose_ends(self) -> list[Skip]:
        """What is lost if no more bytes come."""
        return self._channel.loose_ends()

    def reading(self, size: int, provisional: list[Skip], **cursor_changes: object) -> Reading:
        """All since the last reading. The `provisional` skips count only until the next."""
        self._channel.settle_wrapped()
        extractor, partial = self._extractor, self._channel.partial_start
        calls, skips = extractor.calls, extractor.skips
        extractor.calls, extractor.skips = [], []
        has_skips = bool(skips or provisional or self.source.skipped)
        warn_if_unread(extractor.context, has_calls=bool(calls or self.source.records), has_skips=has_skips)
        offset = partial.offset if partial else self.position
        source = structs.replace(self.source, offset=offset, lines=self._lines)
        source = with_skips(source, skips, provisional=provisional)
        oldest = min(((place.offset, place.line - 1) for place in self._channel.pending()), default=None)
        replay = oldest if oldest and oldest[0] < offset else None
        source = with_cursor(source, replay=replay, memory=extractor.context.memory, **cursor_changes)
        reading = reading_of(source, extractor.context, calls, skips + provisional)
        self.source, reading.size = reading.source, size
        return reading
