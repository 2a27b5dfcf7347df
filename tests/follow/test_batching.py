"""How many readings go into one transaction."""

import pytest

from cachetop.collectors import batching
from cachetop.domain.calls.sources import Reading, Source


@pytest.mark.parametrize(("short_by", "sizes"), [(0, [1, 2]), (1, [3])])
def test_the_newest_file_of_a_long_backlog_is_stored_by_itself(monkeypatch, short_by, sizes):
    monkeypatch.setattr(batching, "_LIVE_BATCH_SECONDS", 60)
    readings = [Reading(source=Source(key=name, path=name), calls=[]) for name in "abc"]
    batches = batching.in_batches(readings, live=True, is_shared=False, backlog=batching.LONG_BACKLOG_BYTES - short_by)
    assert [len(batch) for batch in batches] == sizes
