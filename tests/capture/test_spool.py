import fcntl
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from cachetop.collectors.capture.spool import folder as spool
from cachetop.collectors.capture.spool.folder import Spool, size_of
from cachetop.collectors.keeping import reclaiming
from cachetop.settings import home, spool_path
from tests.capture.support import ASK, KEY, PATIENCE, spooled

HOST = f"""
import os, sys, anthropic, cachetop
client = cachetop.watch(anthropic.Anthropic(base_url=sys.argv[1], api_key={KEY!r}))
def ask(system="", **options):
    return client.messages.create(**{ASK!r}, system=system, **options)
"""


def host(upstream, code):
    arguments = [sys.executable, "-c", HOST + code, upstream.url]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=PATIENCE, check=True)


def reclaim(offsets, cap=2**29):
    committed = {Path(path).name: reclaiming.Committed(offset, 0) for path, offset in offsets.items()}
    reclaiming.reclaim(spool_path(), committed, 0, cap)


def spool_size():
    return size_of(spool_path())


def sizes():
    return {str(path): path.stat().st_size for path in spool_path().iterdir()}


@pytest.mark.slow
def test_eight_forked_workers_lose_nothing_and_repeat_nothing(upstream):
    workers = """
with anthropic.Anthropic(base_url=sys.argv[1], api_key="none") as loads_the_sdk:
    loads_the_sdk.messages.create(model="any", max_tokens=1, messages=[])
left_open = ask("parent", stream=True)
next(left_open)
for worker in range(8):
    if not os.fork():
        for call in range(10):
            ask(f"{worker} {call} " + "x" * 100_000)
        (os._exit if worker else sys.exit)(0)
assert [os.wait()[1] for _ in range(8)] == [0] * 8
"""
    host(upstream, workers)
    asked = sorted(record["request"]["system"].rstrip("x") for record in spooled())
    assert asked == [*(f"{worker} {call} " for worker in range(8) for call in range(10)), "parent"]
    assert len(sizes()) == 9


@pytest.mark.slow
def test_on_a_full_disk_the_host_carries_on_and_no_half_line_is_left(upstream):
    filling = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, -1))
print([ask("x" * size).id for size in (10, 9000, 9000, 10)])
"""
    ran = host(upstream, filling)
    assert ran.stdout == "['msg_1', 'msg_2', 'msg_3', 'msg_4']\n"
    assert ran.stderr == f"cachetop: cannot record to {spool_path()}: No space left on device\n"
    assert [record["response"]["id"] for record in spooled()] == ["msg_1", "msg_4"]


def test_in_a_home_that_cannot_be_written_the_host_carries_on_until_it_can(client, capsys):
    home().write_text("A file in the way stops root too, which permissions would not.")
    assert [client.messages.create(**ASK).id for _ in range(2)] == ["msg_1", "msg_2"]
    assert capsys.readouterr().err == f"cachetop: cannot record to {spool_path()}: File exists\n"
    home().unlink()
    client.messages.create(**ASK)
    assert len(spooled()) == 1


def test_the_hook_imports_nothing_but_the_standard_library():
    code = """
import sys
before = set(sys.modules)
import cachetop
cachetop.watch, cachetop.tag
print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'cachetop'}\n"


def test_only_finished_files_that_are_wholly_read_are_reclaimed():
    Spool(spool_path()).write([b"{}\n"])
    [live] = sizes()
    contents = {"read": "{}\n", "unread": "{}\n{}\n", "torn": '{}\n{"v', "unknown": "{}\n", "locked": "{}\n"}
    paths = {name: spool_path() / f"{name}.jsonl" for name in contents}
    for name, text in contents.items():
        paths[name].write_text(text)

    with paths["locked"].open() as writer:
        fcntl.flock(writer, fcntl.LOCK_SH)
        reclaim(dict.fromkeys({*sizes()} - {str(paths["unknown"])}, 3))
    assert set(sizes()) == {live, *(str(paths[name]) for name in ("unread", "unknown", "locked"))}
    assert spool_size() == 15


def test_a_writer_whose_idle_file_was_reclaimed_starts_another():
    writer = Spool(spool_path())
    writer.write([b"1\n"])
    [first] = sizes()
    os.utime(first, (0, 0))
    reclaim(sizes())
    writer.write([b"2\n"])
    assert (spooled(), first in sizes()) == ([2], False)


def test_near_the_cap_a_busy_writers_file_is_reclaimed_too():
    Spool(spool_path()).write([b"1" * 999, b"\n"])
    reclaim(sizes(), cap=2000)
    assert spool_size() == 1000
    reclaim(sizes(), cap=1999)
    assert spool_size() == 0


@pytest.mark.parametrize(("setting", "value"), [("ROLL_BYTES", 50), ("IDLE_SECONDS", -1)])
def test_reclaiming_beside_busy_writers_loses_nothing(monkeypatch, setting, value):
    for module in (spool, reclaiming):
        monkeypatch.setattr(module, setting, value, raising=False)
    writer, offsets, read = Spool(spool_path()), {}, []

    def write(start):
        for number in range(start, start + 300):
            writer.write([b"%d" % number, b"\n"])

    def read_and_reclaim():
        for path in spool_path().glob("*.jsonl"):
            fresh = path.read_bytes()[offsets.setdefault(str(path), 0) :]
            fresh = fresh[: fresh.rfind(b"\n") + 1]
            read.extend(map(int, fresh.split()))
            offsets[str(path)] += len(fresh)
        reclaim(offsets)

    threads = [threading.Thread(target=write, args=(start,)) for start in range(0, 1200, 300)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        read_and_reclaim()
    read_and_reclaim()
    assert sorted(read) == list(range(1200))
    assert spool_size() < len(b"".join(b"%d\n" % number for number in read))
