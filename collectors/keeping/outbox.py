"""The spool of what came through a pipe or `--listen`, on its way to a PostgreSQL database.

A line holds one reading, compressed. It is made after the records are parsed, so it has no credentials, and no text
that the database would not get.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from cachetop.collectors.capture.spool.folder import Spool, make_private_folder
from cachetop.collectors.capture.spool.gauge import files_in
from cachetop.collectors.keeping.owners import give
from cachetop.collectors.keeping.reclaiming import is_crowded
from cachetop.domain.calls.records import Call
from cachetop.domain.calls.sources import Reading, Skip, Source, Spooled
from cachetop.domain.prompts.prompt import digest_of
from cachetop.errors import CachetopError
from cachetop.history.tables.texts import packer, unpacked
from cachetop.settings import home

OUTBOX_VERSION = 1


class _Line(Struct):
    """A later cachetop reads it, so members may be added but never renamed."""

    v: int
    reading: bytes


def outboxes() -> list[Path]:
    """This home has one for each server that it has collected into."""
    return sorted(home().glob("outboxes/*/spool"))


class Outbox(Spool):
    """For one thread at a time. Several processes may share the folder, each with a file of its own."""

    def __init__(self, address: str, cap: int) -> None:
        super().__init__(home().absolute() / "outboxes" / digest_of(address.encode()).hex() / "spool")
        self._address, self._cap = address, cap
        self._latest_file = self.folder
        self._is_made = False

    @property
    def room(self) -> int:
        """Bytes that it may still take."""
        return max(0, self._cap - self.gauge.size())

    @property
    def is_crowded(self) -> bool:
        return is_crowded(self.gauge.size(), self._cap)

    def put(self, reading: Reading) -> None:
        """Writes it down, and sets its `spooled`. Raises `OSError` where it cannot."""
        if not self._is_made:
            make_private_folder(self.folder.parents[1])
            give(self.folder, self._address)
            self._is_made = True
        members = structs.asdict(reading) | {"calls": list(map(structs.asdict, reading.calls))}
        line = msgspec.json.encode(_Line(OUTBOX_VERSION, packer()(msgspec.msgpack.encode(members))))
        path, end = self.write([line, b"\n"])
        reading.spooled = Spooled(path, end - len(line) - 1, end)
        self._latest_file = Path(path)

    def sync(self) -> None:
        """Makes what was last put outlast a power cut."""
        for path in (self._latest_file, self.folder):
            with suppress(FileNotFoundError):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def after(self, offsets: Mapping[str, int]) -> Iterator[Reading]:
        """The readings past these offsets, which are by file name, oldest first."""
        for name in sorted(files_in(self.folder)):
            with suppress(FileNotFoundError), (self.folder / name).open("rb") as file:
                file.seek(start := offsets.get(name, 0))
                while (line := file.readline()).endswith(b"\n"):
                    reading = _reading_in(line, file.name)
                    reading.spooled = Spooled(file.name, start, start := start + len(line))
                    yield reading


def _reading_in(line: bytes, path: str) -> Reading:
    try:
        parsed = msgspec.json.decode(line, type=_Line)
        if parsed.v > OUTBOX_VERSION:
            raise CachetopError(f"{path} was written by a newer cachetop, and was left as it is: upgrade cachetop")
        members = msgspec.msgpack.decode(unpacked(parsed.reading))
        members["calls"] = list(map(_in_order, members["calls"]))
        return msgspec.convert(members, Reading)
    except CachetopError:
        raise
    except Exception:  # zstd's own error among them.
        damaged = [Skip(1, "a line of the spool is damaged")]
        return Reading(source=Source(key="", path=path), calls=[], skips=damaged, origin="body")


def _in_order(call: Mapping[str, Any]) -> Sequence[Any]:
    """A call is stored by name, so that its fields can move."""
    return [call.get(name, default) for name, default in _DEFAULTS]


_DEFAULTS = list(msgspec.to_builtins(structs.asdict(Call(id="", usage=None))).items())
