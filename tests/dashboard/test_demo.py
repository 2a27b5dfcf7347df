import pytest

from cachetop.app.demo import log as demo_log
from cachetop.app.demo.log import DemoLog
from cachetop.app.options import Selection
from cachetop.app.traffic import open_traffic
from cachetop.explain.caveats import service_warnings
from cachetop.explain.problems.finding import find_problems
from cachetop.history.reading.filters import Filter
from screenshots.stage import OPENING


@pytest.mark.slow
def test_each_service_shows_the_fault_that_it_was_written_with_and_no_other(demo_db):
    with open_traffic(Selection(db=demo_db)) as traffic:
        found = {(each.key.service, each.key.cause, each.key.kind) for each in find_problems(traffic.queries, Filter())}
        warnings = service_warnings(traffic.queries, Filter())
        fresh = traffic.queries.newest(Filter(since=OPENING, until=OPENING + 3, misses=True), 5)
    assert found == {
        ("support-bot", "system_changed", "timestamp"),
        ("ops-copilot", "tools_changed", "reordered"),
        ("ops-copilot", "ttl_expired", None),
        ("contracts", "ttl_expired", None),
        ("storefront", "unexplained", None),
        ("eval-runner", "concurrent_write", None),
        ("handbook-chat", "evicted", None),
    }
    assert [warning.partition(":")[0] for warning in warnings] == ["mail-digest"]
    assert fresh


def test_a_long_demo_keeps_only_its_latest_files(tmp_path, monkeypatch):
    monkeypatch.setattr(demo_log, "_FILE_BYTES", 2**20)
    log = DemoLog(tmp_path, OPENING)
    for seconds in range(-3600, -2400, 10):
        log.write_until(OPENING + seconds)
    assert len(list(tmp_path.glob("*.jsonl"))) == 2
    assert not (tmp_path / "demo-0.jsonl").exists()
