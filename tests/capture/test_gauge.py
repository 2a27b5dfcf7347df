"""A spool's writers share one figure for its size, and list a large folder only when that figure is in doubt."""

import fcntl
import os
import subprocess
import sys
import time
from unittest.mock import patch

import anthropic
import pytest

import cachetop
from cachetop.collectors.capture.spool import gauge
from cachetop.collectors.capture.spool.folder import Spool, gauge_of, size_of
from cachetop.settings import home, spool_path
from tests.capture.support import ASK
from tests.core.traffic import cachetop as command

MANY = gauge.FEW_FILES + 1


def pass_by(files, size=3):
    """As an earlier release writes."""
    spool_path().mkdir(parents=True, exist_ok=True)
    for _ in range(files):
        (spool_path() / f"1-{os.urandom(4).hex()}-1.jsonl").write_bytes(b"{}".ljust(size - 1) + b"\n")
    changed = spool_path().stat().st_mtime_ns + 1  # A file system's clock ticks only every few milliseconds.
    os.utime(spool_path(), ns=(changed, changed))


def first_look(after=0):
    """The size that a new process finds so many seconds from now, and whether it lists the folder."""
    with patch("time.time", return_value=time.time() + after), patch("os.scandir", wraps=os.scandir) as listing:
        return gauge_of(spool_path()).size(), listing.called


def test_a_large_spool_of_an_earlier_release_is_counted_once_for_all_later_processes():
    pass_by(MANY)
    assert first_look() == (3 * MANY, True)
    for _ in range(5):
        Spool(spool_path()).write([b"{}\n"])
    assert first_look(after=86_400) == (3 * MANY + 15, False)


@pytest.mark.parametrize(
    ("files", "wait"), [(gauge.FEW_FILES, gauge.LOOK_SECONDS), (gauge.FEW_FILES + 1, gauge.DOUBT_SECONDS)]
)
def test_what_passes_the_gauge_by_is_noticed_even_behind_a_later_writers_file(files, wait):
    pass_by(files - 1)
    with patch("time.time", return_value=1000):
        gauge_of(spool_path()).recount()
        pass_by(1, size=500)
        Spool(spool_path()).write([b"{}\n"])
        assert first_look(after=wait) == (3 * files, False)
        assert first_look(after=wait + 0.01) == (3 * files + 500, True)


def test_a_spool_that_was_emptied_by_hand_has_room_again():
    pass_by(MANY)
    first_look()
    for path in spool_path().iterdir():
        path.unlink()
    assert first_look(after=gauge.DOUBT_SECONDS + 1) == (0, True)


def test_a_count_that_was_cut_short_is_made_again():
    pass_by(MANY)
    with patch("os.scandir", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        gauge_of(spool_path()).size()
    assert first_look(after=gauge.DOUBT_SECONDS + 1) == (3 * MANY, True)


def test_a_holder_of_the_lock_that_is_stopped_holds_up_no_call():
    pass_by(MANY)
    first_look()
    writer = Spool(spool_path())
    writer.write([b"{}\n"])
    with (home() / "spool-gauge").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        writer.write([b"{}\n"])
        assert first_look() == (3 * MANY + 3, False)
    writer.write([b"{}\n"])
    assert first_look() == (3 * MANY + 9, False)


@pytest.mark.parametrize("spoil", [lambda path: path.mkdir(), lambda path: path.write_text("torn")])
def test_with_no_usable_gauge_a_process_counts_by_itself(spoil):
    pass_by(MANY)
    spoil(home() / "spool-gauge")
    assert first_look() == (3 * MANY, True)


def test_the_cap_holds_in_a_large_spool_until_a_collector_makes_room(options, monkeypatch):
    monkeypatch.setenv("CACHETOP_SPOOL_MEGABYTES", "1")
    pass_by(MANY, size=(2**20 - 3000) // MANY)
    client = cachetop.watch(anthropic.Anthropic(**options))
    for _ in range(12):
        client.messages.create(**ASK)
    assert 2**20 - 1000 < size_of(spool_path()) == first_look()[0] <= 2**20
    command("doctor")
    assert first_look()[0] == size_of(spool_path()) < 2**19


@pytest.mark.slow
def test_processes_that_write_at_once_share_one_cap():
    program = """
from cachetop.collectors.capture.spool.folder import Spool
from cachetop.settings import spool_path
spool = Spool(spool_path())
while spool.gauge.size() + 1000 <= 2_000_000:
    spool.write([b"{}".ljust(999), b"\\n"])
"""
    pass_by(MANY)
    first_look()
    writers = [subprocess.Popen([sys.executable, "-c", program]) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    # A writer that finds the lock taken shares its bytes with its next line.
    assert 2_000_000 - 1000 < size_of(spool_path()) < 2_200_000
