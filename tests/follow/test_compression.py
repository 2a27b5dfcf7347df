"""Compressed logs are read, and what is no log is refused with its reason."""

import bz2
import gzip
import io
import lzma
import random
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.collectors.follow.files.compression import ZSTD, compression_of
from cachetop.domain.calls.sources import Skip
from cachetop.errors import CachetopError
from tests.follow.logs import Tail, append, lines

PACKERS = {
    "gzip": (".gz", gzip.compress),
    "zstd": (".zst", import_module(ZSTD.module).compress),
    "xz": (".xz", lzma.compress),
    "bzip2": (".bz2", bz2.compress),
}
each_compression = pytest.mark.parametrize("name", PACKERS)


@each_compression
def test_a_log_that_is_rotated_and_compressed_is_read_once(log, restarts, name):
    suffix, pack = PACKERS[name]
    append(log, lines(1, 7))
    tail = Tail(log.parent, restarts=restarts)
    assert tail.poll() == [1, 7]
    log.with_name(f"app.log.1{suffix}").write_bytes(pack(lines(1, 7, 2).encode()))
    log.unlink()
    log.write_text(lines(7))
    assert (tail.poll(), tail.poll(), tail.skips) == ([2, 7], [], [])


@each_compression
def test_a_transcript_that_is_compressed_in_place_is_not_read_again(tmp_path, name):
    suffix, pack = PACKERS[name]
    (tmp_path / "rollout.jsonl").write_text(lines(1, 2))
    tail = Tail(tmp_path, restarts=True)
    tail.poll()
    (tmp_path / f"rollout.jsonl{suffix}").write_bytes(pack(lines(1, 2).encode()))
    (tmp_path / "rollout.jsonl").unlink()
    assert (tail.poll(), tail.handed_over, len(tail.sources)) == ([], 2, 1)


def test_rotations_in_several_compressions_are_read_oldest_first(log):
    for number, (suffix, pack) in enumerate(PACKERS.values(), 8):
        log.with_name(f"app.log.{number}{suffix}").write_bytes(pack(lines(number).encode()))
    append(log, lines(1))
    assert Tail(log.parent).poll() == Tail(log.parent, live=False).poll() == [11, 10, 9, 8, 1]


@each_compression
def test_data_that_is_cut_short_or_damaged_is_a_skip(log, name):
    pack = PACKERS[name][1]
    first, second = pack(lines(1).encode()), pack(lines(2).encode())
    log.write_bytes(first + second[:30])
    tail = Tail(log, restarts=True)
    assert (tail.poll(), tail.skips) == ([1], [Skip(2, f"the {name} data is cut short")])
    append(log, second[30:])
    assert (tail.poll(), tail.skips) == ([2], [])

    log.write_bytes(first[:10] + b"\xff" * 200)
    tail = Tail(log)
    assert (tail.poll(), tail.skips) == ([], [Skip(1, f"the {name} data is damaged")])


@given(st.sampled_from(list(PACKERS)), st.lists(st.binary(max_size=50), min_size=1, max_size=3), st.integers(1, 40))
def test_a_stream_unpacks_however_it_arrives(name, texts, size):
    data = b"".join(PACKERS[name][1](text * 50) for text in texts)
    chunks = (chunk for at in range(0, len(data), size) for chunk in (data[at : at + size], b""))
    assert b"".join(compression_of(data).unpacked(b"", chunks)) == b"".join(text * 50 for text in texts)


@pytest.mark.slow
@each_compression
def test_a_stream_unpacks_a_little_at_a_time(name):
    data = PACKERS[name][1](b"x" * 5 * 2**20)
    sizes = [len(chunk) for chunk in compression_of(data).unpacked(data, iter(()))]
    assert (sum(sizes), max(sizes)) == (5 * 2**20, 2**20)


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("app.log", lines(1))


def tarred(path):
    with tarfile.open(path, "w:gz") as archive:
        member = tarfile.TarInfo("app.log")
        member.size = len(lines(1))
        archive.addfile(member, io.BytesIO(lines(1).encode()))


def database(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE notes (text)")


REFUSED = {
    "a zip archive; unpack it": zipped,
    "a tar archive; unpack it": tarred,
    "a SQLite database of no program": database,
    "binary data": lambda path: path.write_bytes(random.Random(1).randbytes(9000)),
    "the text is UTF-16": lambda path: path.write_text(lines(1), encoding="utf-16-le"),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_is_no_log_is_refused_alone_and_skipped_among_logs(log, reason):
    REFUSED[reason](other := log.with_name("other"))
    with pytest.raises(CachetopError, match=f"^cannot read {other}: {reason}"):
        Tail(other)
    append(log, lines(5))
    tail = Tail(log, other)
    assert (tail.poll(), [skip.reason[: len(reason)] for skip in tail.skips]) == ([5], [reason])


def test_in_a_folder_only_what_may_hold_logs_is_worth_a_warning(tmp_path):
    for name in ("old-logs.zip", "app.log.1", "library.jar"):
        zipped(tmp_path / name)
    tail = Tail(tmp_path)
    assert (tail.poll(), tail.skipped) == ([], 2)
    assert not any("library" in source.path for source in tail.sources.values())


@pytest.mark.parametrize("start", [b"started\n" + b"\0" * 5000 + b"\n", b"\x01\0\0\0\0\0\0\xb1"], ids=["hole", "frame"])
def test_zeros_do_not_make_a_log_binary(log, start):
    log.write_bytes(start + lines(1).encode())
    assert Tail(log).poll() == [1]
