"""Random writes, rotations, restarts, kills, outages and a failover, against a model: each call is stored once."""

import random
import signal
from collections import Counter
from contextlib import ExitStack

import pytest

from cachetop.collectors.capture.spool.folder import Spool
from cachetop.collectors.keeping.outbox import Outbox
from cachetop.settings import spool_path
from tests.core.traffic import cachetop, export
from tests.history.servers import stored_count, until
from tests.keeping.support import Pair, sender_to
from tests.server.support import START, append, usage_line

STEPS = 60


class Model:
    """Each call has a number of its own, as its output count. Every other one has no id."""

    def __init__(self, chooser, tail, log, db, pair):
        self.chooser, self.log, self.db, self.pair = chooser, log, db, pair
        self.written, self.rotations, self.is_away = 0, 0, False
        self._tail, self._hook = tail, Spool(spool_path())
        self.start()

    def start(self):
        self.running = self._tail(self.log.parent, spool_path(), "-", "--listen", 0, "--db", self.db)
        self.send, self.may_hold_piped_calls = sender_to(self.running), False

    def calls(self):
        first, self.written = self.written, self.written + self.chooser.randint(1, 40)
        usages = (
            {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": at + 1}
            for at in range(first, self.written)
        )
        return "".join(
            usage_line(f"m{at}" if at % 2 else None, each, ts=START + at) for at, each in enumerate(usages, first)
        )

    def write_log(self):
        append(self.log, self.calls())

    def write_spool(self):
        self._hook.write([self.calls().encode()])

    def write_pipe(self):
        self.running.send(self.calls())
        self.may_hold_piped_calls = True

    def post(self):
        """A sender tries again until it is answered with 200, and now and then once more."""
        body = self.calls()
        for _ in range(self.chooser.choice((1, 1, 2))):
            until(lambda: self.send(body) == 200)

    def rotate(self):
        self.rotations += 1
        self.log.rename(self.log.with_name(f"{self.log.name}-2026-01-{self.rotations:02}"))
        self.log.touch()

    def restart(self):
        """In an outage a signal would wait for the server, which only slows the test."""
        if self.is_away:
            return self.kill()
        assert self.running.stop() == 0, self.running.warnings
        return self.start()

    def kill(self):
        """What is still in a pipe dies with its reader, so the pipe is first known to be empty."""
        if self.may_hold_piped_calls:
            self.write_pipe()
            until(self._has_last_piped_call)
        self.running.stop(signal.SIGKILL)
        self.start()

    def look_locally(self):
        assert cachetop(self.chooser.choice(("doctor", "status", "prune"))).returncode == 0

    def toggle_outage(self):
        if self.pair:
            (self.pair.primary.start if self.is_away else self.pair.primary.crash)()
            self.is_away = not self.is_away

    def _has_last_piped_call(self):
        if self.pair:
            readings = Outbox(self.db.replace("admin@", ""), 0).after({})
            return any(call.usage.output == self.written for reading in readings for call in reading.calls)
        return any(record["output_tokens"] == self.written for record in export("--db", self.db))


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "seed"), [("sqlite", 1), ("postgresql", 2), ("postgresql", 3)])
def test_each_call_is_stored_once(tail, log, tmp_path, engine, seed):
    chooser = random.Random(seed)
    with ExitStack() as stack:
        pair = stack.enter_context(Pair()) if engine == "postgresql" else None
        model = Model(chooser, tail, log, pair.url if pair else str(tmp_path / "model.db"), pair)
        model.post()
        if pair:
            pair.cut_off_replica_at(model.written)
        writes = (model.write_log, model.write_spool, model.write_pipe, model.post)
        faults = (model.rotate, model.restart, model.kill, model.look_locally, model.toggle_outage)
        for _ in range(STEPS):
            chooser.choice(faults if chooser.random() < 0.35 else writes)()
        if model.is_away:
            model.toggle_outage()
        if pair:
            pair.fail_over_at(model.written)
            until(lambda: stored_count(model.db) >= model.written)
        assert model.running.stop() == 0, model.running.warnings
        stored = Counter(record["output_tokens"] for record in export("--db", model.db))
    assert stored == Counter(range(1, model.written + 1))
