"""Joins chunks of one output into lines, and sends wrapped output on to a channel of its own."""

import re
import weakref
from collections.abc import Iterator
from functools import partial

from cachetop.collectors.follow.framing.brackets import MAX_BYTES, end_of_whole_objects
from cachetop.collectors.follow.framing.extractor import Extractor, Place
from cachetop.collectors.follow.framing.json_records import HALF_WRITTEN, TOO_LONG, Framer
from cachetop.collectors.follow.framing.wrappers import (
    DOCKER_PIECE_BYTES,
    Piece,
    unwrap,
    unwrap_cri,
    without_inner_stamps,
)
from cachetop.collectors.formats.common.base import BrokenRecord
from cachetop.domain.calls.sources import Skip

_MAX_WRAPPERS = 4
_MAX_CHANNELS = 1000
_LONG_LINE = 4 * 2**20
_ARRAY_ITEMS = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[,]")
_RETURN, _YEAR = b"\r2"


class Channel:
    """One output of a program, such as a file, or the standard error of a container within a file."""

    def __init__(self, extractor: Extractor, wrappers: int = 0) -> None:
        self._extractor = extractor
        self._wrappers = wrappers
        # By a weak link, since a long load runs with the cycle collector off.
        self._framer = Framer(extractor, partial(Channel._take, weakref.proxy(self)))
        self._inner: dict[str, Channel] = {}
        self._partial = bytearray()
        self._next_split = _LONG_LINE
        self._is_too_long = False
        self.partial_start: Place | None = None
        """Where the line began whose end has not come yet."""

    @property
    def is_between_records(self) -> bool:
        return self.partial_start is None and self._framer.pending is None

    def add(self, text: memoryview, place: Place) -> None:
        """Take part of a line."""
        if self.partial_start is None:
            self.partial_start = place
        if self._is_too_long:
            return
        self._partial += text
        if len(self._partial) > self._next_split:
            self._split_array(self.partial_start)
        if len(self._partial) > MAX_BYTES:
            self._partial, self._is_too_long = bytearray(), True

    def end_line(self, text: memoryview, place: Place) -> None:
        """Take a line, or the last part of one."""
        if self.partial_start is not None:
            self.add(text, place)
            text, place, was_too_long = memoryview(bytes(self._partial)), self.partial_start, self._is_too_long
            self._partial, self.partial_start, self._is_too_long = bytearray(), None, False
            self._next_split = _LONG_LINE
            if was_too_long:
                self._extractor.skip(place, TOO_LONG)
                return
        if text:
            if text[-1] == _RETURN:
                text = text[:-1]
            if text and text[0] == _YEAR and (pieces := unwrap_cri(text)) and self._pass_on(pieces, place):
                return
            if len(text) > DOCKER_PIECE_BYTES:
                text = without_inner_stamps(text)
        self._framer.line(text, place)

    def settle(self) -> None:
        """Take what is whole of a last line that has no newline."""
        if self.partial_start and not self._is_too_long:
            if self._is_whole(bytes(self._partial)):
                self.end_line(memoryview(b""), self.partial_start)
            else:
                self._split_array(self.partial_start)
        self.settle_wrapped()

    def settle_wrapped(self) -> None:
        """The same for the channels within this one."""
        for channel in self._inner.values():
            channel.settle()

    def pending(self) -> Iterator[Place]:
        """The beginnings of all that later lines may add to."""
        yield from filter(None, (self.partial_start, self._framer.pending))
        for channel in self._inner.values():
            yield from channel.pending()

    def loose_ends(self) -> list[Skip]:
        """What is lost if nothing more comes."""
        inner = [skip for channel in self._inner.values() for skip in channel.loose_ends()]
        if start := self._framer.unfinished:
            return [Skip(start.line, HALF_WRITTEN), *inner]
        if self.partial_start and not inner:
            fault = TOO_LONG if self._is_too_long else self._framer.fault_of_last_line(bytes(self._partial))
            return [Skip(self.partial_start.line, fault)] if fault else []
        return inner

    def _is_whole(self, text: bytes) -> bool:
        pieces = unwrap_cri(memoryview(text))
        if not pieces:
            return self._framer.is_whole(bytes(without_inner_stamps(memoryview(text))))
        if len(pieces) > 1 and text[-1] == _RETURN:
            return True
        piece = pieces[-1]
        inner = self._inner.get(piece.channel) or Channel(self._extractor)
        return piece.text.endswith(b"\n") and inner._framer.is_whole(bytes(inner._partial) + piece.text[:-1])

    def _split_array(self, start: Place) -> None:
        """An array on one line may be of any length: read the items that have come."""
        if _ARRAY_ITEMS.match(self._partial) and (end := end_of_whole_objects(self._partial)):
            self._framer.line(memoryview(bytes(self._partial[:end])), start)
            del self._partial[:end]
            offset = start.offset if self._wrappers else start.offset + end
            self.partial_start = Place(offset, start.line, start.ts, start.service)
        self._next_split = min(MAX_BYTES, max(_LONG_LINE, 2 * len(self._partial)))

    def _take(self, record: memoryview, place: Place) -> None:
        try:
            pieces = unwrap(record)
        except BrokenRecord as error:
            self._extractor.skip(place, str(error))
            return
        if not (pieces and self._pass_on(pieces, place)):
            self._extractor.record(record, place)

    def _pass_on(self, pieces: list[Piece], outer: Place) -> bool:
        if self._wrappers == _MAX_WRAPPERS:
            return False
        for piece in pieces:
            channel = self._inner.pop(piece.channel, None) or Channel(self._extractor, self._wrappers + 1)
            place = Place(outer.offset, outer.line, piece.ts or outer.ts, piece.service or outer.service)
            *lines, rest = piece.text.split(b"\n")
            for line in lines:
                channel.end_line(memoryview(line), place)
            if rest:
                channel.add(memoryview(rest), place)
            if any(channel.pending()):
                self._inner[piece.channel] = channel
            if len(self._inner) > _MAX_CHANNELS:
                self._extractor.skips += self._inner.pop(next(iter(self._inner))).loose_ends()
        return True
