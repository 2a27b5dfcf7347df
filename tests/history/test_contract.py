"""What every engine must do. Each test runs on SQLite and on PostgreSQL."""

import random
import threading
import time
from collections import Counter
from contextlib import closing
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from cachetop.domain.calls.records import Call, SessionNames, Usage
from cachetop.domain.calls.sources import Reading, Source
from cachetop.domain.problems.problem import ProblemKey
from cachetop.domain.problems.totals import EXTREMES, added
from cachetop.domain.prompts.blocks import text_of
from cachetop.errors import CachetopError, QueryInterrupted
from cachetop.history.engine import columns_of, many
from cachetop.history.opening import History
from cachetop.history.reading import word_search
from cachetop.history.reading.filters import Filter
from cachetop.history.tables import rollups
from cachetop.history.tables.call_rows import CallRow, Judgement
from cachetop.history.tables.prompts import LinkRow
from cachetop.history.tables.session_names import NamesRow
from cachetop.history.tables.sources import SourceRow
from cachetop.history.tables.texts import BlockRow
from cachetop.ingest.writer import Writer
from tests.core.traffic import START, Log, prose, request, timestamped_log, turns, write_lines
from tests.history.servers import until
from tests.history.traffic import collect, contents, contents_of_one_file, figures, fleet_lines, write_by_host

pytestmark = pytest.mark.slow

LINES = fleet_lines()


@pytest.fixture
def history(db):
    with closing(History(db, writable=True)) as opened:
        opened.queries.last_arrival()  # A server's tables are made at its first use.
        yield opened


@pytest.fixture
def queries(db, tmp_path):
    collect(db, *write_by_host(tmp_path, LINES))
    with closing(History(db, writable=False)) as opened:
        yield opened.queries


def test_a_transaction_is_all_or_nothing(history):
    with pytest.raises(ZeroDivisionError), history.store.writing():
        history.store.write_note("tried", 1)
        raise ZeroDivisionError
    with history.store.writing():
        history.store.write_note("done", 2**62)
    assert history.store.notes("tried", "done") == [None, 2**62]


def test_values_come_back_as_they_went_in(history):
    engine, names = history.queries._engine, [f"'?\"{number}\\東京%s\t\n" for number in range(70)]
    rows = [(name, -(2**63) if name < "'?\"4" else None) for name in names]
    with engine.writing():
        engine.insert("notes", ("name", "value"), rows[:10])
        engine.insert("notes", ("name", "value"), rows[5:12], "ON CONFLICT DO NOTHING")
        engine.insert("notes", ("name", "value"), rows, "ON CONFLICT DO NOTHING")
    rows = engine.rows("SELECT name, value FROM notes WHERE name IN TEXTS(?) ORDER BY name", (many(names),))
    assert rows == [(name, -(2**63) if name < "'?\"4" else None) for name in sorted(names)]
    answers = engine.rows_for_each("SELECT count(*) FROM notes WHERE value < ? AND value < ?", [(0, 1), (-(2**63), 0)])
    assert answers == [[(sum(value is not None for _, value in rows),)], [(0,)]]


def test_the_fields_of_each_kind_of_row_are_the_columns_of_its_table(history):
    fields = {
        "calls": columns_of(CallRow) + columns_of(Judgement),
        "links": columns_of(LinkRow),
        "blocks": columns_of(BlockRow),
        "sources": columns_of(SourceRow),
        "session_names": columns_of(NamesRow),
        "rollups": rollups.COLUMNS,
    }
    query = "SELECT name FROM pragma_table_info(?)"
    if history.is_shared:
        query = "SELECT column_name FROM information_schema.columns WHERE table_schema = 'cachetop' AND table_name = ?"
    for table, names in fields.items():
        columns = [name for (name,) in history.queries._engine.rows(query, (table,))]
        assert sorted(name.strip('"') for name in names) == sorted(columns), table


def test_a_reader_cannot_write(history, db):
    with closing(History(db, writable=False)) as reader, pytest.raises(CachetopError, match=r"read.?only"):
        reader.set_bookmark("here", 1)


def test_the_version_changes_with_a_commit_and_only_then(history):
    reader = history.reader()
    before = reader.version()
    assert reader.version() == before
    history.set_bookmark("here", 7)
    until(lambda: reader.version() != before)
    assert history.bookmark("here") == 7


def test_a_query_can_be_interrupted_and_the_next_one_works(history):
    reader, ended = history.reader(), threading.Event()

    def interrupt():
        while not ended.wait(0.05):
            reader.interrupt()

    interrupter = threading.Thread(target=interrupt)
    interrupter.start()
    try:
        with pytest.raises(QueryInterrupted):
            reader._engine.rows("WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT count(*) FROM n")
    finally:
        ended.set()
        interrupter.join()
    assert reader.totals(Filter()).requests == 0


def test_two_transactions_that_claim_one_key_take_turns(history, db):
    events = []

    def second():
        with closing(History(db, writable=True)) as other, other.store.writing():
            other.store.claim([5, 7])
            events.append(other.store.notes("first"))

    with history.store.writing():
        history.store.claim([7, 9])
        (thread := threading.Thread(target=second)).start()
        thread.join(0.5)
        history.store.write_note("first", 1)
    thread.join()
    assert events == [[1]]


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_arrival_gives_the_same_records_and_sums(db, tmp_path, seed):
    chooser = random.Random(seed)
    lines = chooser.sample(LINES, len(LINES)) + chooser.sample(LINES, 20)
    with patch.object(rollups, "BUSY", 10):
        for index in range(0, len(lines), 25):
            collect(db, write_lines(tmp_path / f"{index}.jsonl", lines[index : index + 25]))
    assert contents(db) == contents_of_one_file(tmp_path, LINES)


@pytest.mark.parametrize(
    "chosen",
    [
        Filter(),
        Filter(since=START + 1234, until=START + 15_000),
        Filter(labels=(("host", "b-3"),), since=START + 100),
        Filter(labels=(("host", "b-3"), ("tenant", "t2"))),
        Filter(labels=(("host", "b"),)),
        Filter(without=("host", "b-3"), since=START + 100),
        Filter(without=("absent", "b-3"), services=("bot", None)),
        Filter(without=("host", "b-3"), labels=(("tenant", "t2"),)),
        Filter(without=("host", "b-3"), misses=True),
        Filter(misses=True, service="bot"),
        Filter(problem=ProblemKey("bot", "system_changed", "timestamp", "system[0].text")),
        Filter(session="s1", model="SONNET"),
        Filter(text="API1 miss"),
        Filter(text="s3"),
        Filter(text="_0001 hit"),
        Filter(text="system[0]"),
        Filter(text="nowhere"),
    ],
)
def test_sums_and_lists_agree_with_the_records(queries, chosen):
    def is_covered(record):
        words = [record.service, record.model, record.session, record.id, record.outcome, record.cause, record.kind]
        words = " ".join(filter(None, [*words, record.path])).lower()
        return (
            (chosen.since or 0) <= record.ts < (chosen.until or 2**40)
            and set(chosen.labels) <= set(record.labels.items())
            and chosen.without not in record.labels.items()
            and (not chosen.services or record.service in chosen.services)
            and chosen.service in (None, record.service)
            and chosen.session in (None, record.session)
            and chosen.problem in (None, record.problem)
            and (record.outcome == "miss" or not chosen.misses)
            and all(word in words for word in (chosen.text or "").lower().split())
        )

    records = list(filter(is_covered, queries.in_order(Filter())))
    assert records or chosen.text == "nowhere" or ("host", "b") in chosen.labels
    assert (list(queries.in_order(chosen)), queries.newest(chosen, 5)) == (records, records[::-1][:5])
    assert [call.id for call in queries.calls(chosen)] == [record.id for record in records]
    assert queries.totals(chosen).read == sum(record.read for record in records)
    for by in ("host", "release", "absent", "service", "session"):
        keys = [getattr(record, by) if by in ("service", "session") else record.labels.get(by) for record in records]
        assert {group.key: group.totals.requests for group in queries.groups(chosen, by)} == Counter(keys)
    for period in ("hour", "day", "week", "month"):
        whole = added(group.totals for group in queries.groups(chosen, period))
        if chosen.without:  # Its first and last times are only bounds.
            whole = replace(whole, **{name: getattr(queries.totals(chosen), name) for name in EXTREMES})
        assert figures(whole) == pytest.approx(figures(queries.totals(chosen)))
    sessions = {each.session: each.totals.requests for each in queries.sessions(chosen, 100)}
    assert sessions == Counter(record.session for record in records if record.session)


def test_the_dearest_of_many_values_are_the_first_of_all(db, history, tmp_path):
    log = Log()
    for number in range(40):
        log.usage(1000 * number, 0, after=1000, labels={"user": f"u{number % 25}"} if number != 30 else {})
    collect(db, log.write(tmp_path / "log.jsonl"))
    for chosen in (Filter(), Filter(since=START + 2500)):
        dearest, every = history.queries.groups(chosen, "user", 2), history.queries.groups(chosen, "user")
        assert [(each.key, each.totals.read) for each in dearest] == [
            (each.key, each.totals.read) for each in every[:2]
        ]


def test_a_12_hour_write_and_the_labels_come_back_with_a_call(db, history):
    call = Call(id="a", ts=START, usage=Usage(1, 0, 5000, 2, write_12h=5000), tenant="acme", labels={"k": "v"})
    Writer(history.store, 0, 30).add([Reading(source=Source(key="", path=""), origin="body", calls=[call])])
    assert list(history.reader().calls(Filter())) == [call]


def test_a_word_that_most_ids_hold_is_still_found(queries):
    with patch.object(word_search, "_MOST_MATCHES", 10):
        assert queries.totals(Filter(text="msg_ bot")).requests == queries.totals(Filter(service="bot")).requests > 0


def test_requests_that_lack_a_label_are_a_group_of_their_own(db, tmp_path):
    log = Log()
    for labels in ({"team": "a"}, {"team": 'b","team":"a'}, {}, {}):
        log.usage(1000, 0, labels=labels)
    collect(db, log.write(tmp_path / "log.jsonl"))
    with closing(History(db, writable=False)) as history:
        groups = {group.key: group.totals.read for group in history.queries.groups(Filter(), "team")}
        assert groups == {None: 2000, "a": 1000, 'b","team":"a': 1000}
        assert len(history.queries.newest(Filter(labels=(("team", "a"),)), 9)) == 1
        assert history.queries.label_sizes() == {"team": 2}


@pytest.mark.parametrize(("word", "found"), [("üBER*", {"über*"}), ("ПОИСК", {"поиск"}), ("T_1", {"bot_1"})])
def test_a_word_is_taken_literally_in_any_letter_case(db, history, tmp_path, word, found):
    log = Log()
    for service in ("bot_1", "bot-1", "Über[1]", "über*", "поиск"):
        log.usage(0, 2000, service=service)
    collect(db, log.write(tmp_path / "log.jsonl"))
    assert {record.service for record in history.queries.in_order(Filter(text=word))} == found


def test_a_nul_in_a_name_stops_nothing_and_counts_once(db, history, tmp_path):
    log = Log()
    log.usage(0, 2000, service="a\0b", session="\0", labels={"k": "\0"}, response={"id": "msg_\0"})
    for name in "ab":
        collect(db, log.write(tmp_path / f"{name}.jsonl"))
    assert history.queries.totals(Filter()).requests == 1


def test_rankings_put_unknown_values_last_and_countdowns_fold(db, history, tmp_path):
    log = Log()
    log.usage(0, 9000, model="no-such-model", session="a")
    for count in (1, 2):
        log.send(request(turns(count)), ttft=count)
    collect(db, log.write(tmp_path / "log.jsonl"))
    for by in ("spend", "ttft_ms"):
        assert history.queries.ranked(Filter(), by, 3)[-1].model == "no-such-model"
    assert [each.ts for each in history.queries.warm(Filter(model="sonnet"), log.now)] == [log.now]


def system_prompts(history):
    return [text_of(call.prompt.blocks[0])[:24] for call in history.queries.calls(Filter())]


def test_text_goes_at_its_own_time_and_verdicts_stay(db, history, tmp_path, monkeypatch):
    log = Log()
    for name, days in (("brief", 1), ("lasting", 9)):
        monkeypatch.setenv("CACHETOP_TEXT_DAYS", str(days))
        line = log.send(request("Hello", f"{name} 14:32:07 {prose('system', 9000)}"))
        collect(db, write_lines(tmp_path / f"{name}.jsonl", [line]))
    before = contents(db)
    assert not history.store.retention.expire_text(time.time() + 86_000)
    assert history.store.retention.expire_text(time.time() + 2 * 86_400)
    assert (system_prompts(history), contents(db)) == (["", f"lasting 14:32:07 {prose('system', 9)}"[:24]], before)


@pytest.mark.parametrize("pruned", [False, True])
def test_a_sessions_names_are_filled_in_and_its_title_and_branch_go_as_text_does(history, pruned):
    writer, retention = Writer(history.store, 0, 1), history.store.retention
    for names in (SessionNames(session="s", title="Fix the till"), SessionNames(session="s", branch="main")):
        writer.add([Reading(source=Source(key="", path=""), origin="body", calls=[], sessions=[names])])
    assert history.queries.session_names(["s", "t"]) == {
        "s": SessionNames(session="s", title="Fix the till", branch="main")
    }
    if pruned:
        retention.prune_text(time.time())
    else:
        retention.expire_text(time.time() + 2 * 86_400)
    assert history.queries.session_names(["s"]) == {"s": SessionNames(session="s")}


def test_pruning_deletes_text_or_whole_requests_and_text_can_come_back(db, history, tmp_path):
    lines, retention = timestamped_log(5).lines, history.store.retention
    collect(db, write_lines(tmp_path / "a.jsonl", lines[:4]))
    assert (retention.prune_text(time.time() + 1), system_prompts(history)) == (4, [""] * 4)
    assert retention.prune_history(START + 25) == 2
    assert retention.erase()
    collect(db, write_lines(tmp_path / "b.jsonl", lines[4:]))
    assert history.queries.totals(Filter()).requests == 3
    assert system_prompts(history) == ["", "", "Now: 2026-06-21 14:32:44"]
    assert history.size() > 0
