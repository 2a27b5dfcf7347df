"""What is asked of coding agents' sessions has the same answer on each engine."""

import os
from contextlib import closing

import pytest

from cachetop.explain.context.all_sessions import spend_by_group
from cachetop.explain.warmth import warm_prefixes
from cachetop.history.opening import History
from cachetop.history.reading.filters import Filter
from tests.core.traffic import START
from tests.reports.support import run, run_json
from tests.sessions.transcripts import Transcript, usage
from tests.sessions.week import work

pytestmark = pytest.mark.slow


def test_parts_plans_titles_and_warm_prefixes(db, monkeypatch):
    monkeypatch.setenv("CACHETOP_SHARE_AGENT_TEXT", "1")
    folder, end = os.environ["CLAUDE_CONFIG_DIR"], START + 3 * 86_400
    work(folder, days=2)
    thrashing = Transcript("thrashing", end).say("Fix it").turn(90_000)
    for _ in range(3):
        thrashing.compact().turn(30_000, read=20_000)
    thrashing.compact()
    Transcript("kept warm", end - 3000, "blog").turn(40_000).wait(2900).side_call(usage(40_000, 0))
    Transcript("new", end + 60, "docs").command("clear").turn(20_000)
    run("ingest", folder, "--db", db)

    for command in ("context --all", "context --session thrashing", "whatif", "report --by session"):
        stored, direct = (run(*command.split(), *source) for source in (("--db", db), (folder,)))
        assert stored == direct
    assert "thrashes" in run_json("report", "--db", db)["warnings"][0]
    with closing(History(db, writable=False)) as history:
        assert [each.session for each in warm_prefixes(history.queries, Filter(), end + 1000)] == ["kept warm", "new"]
        steps, _ = spend_by_group(history.queries, Filter(of_agents=True), 3600)
        assert sum(map(sum, steps.values())) == pytest.approx(history.queries.totals(Filter()).spend)
