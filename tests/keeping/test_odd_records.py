"""A record that cannot be stored never stops the records after it."""

import json
import os
from unittest.mock import patch

import pytest

from cachetop.collectors.capture.exchanges.exchange import Exchange
from cachetop.collectors.capture.spool.recorder import Recorder
from cachetop.collectors.formats.http import exchange
from cachetop.domain.prompts.limits import DEEPEST_BLOCK, LONGEST_NAME, is_too_deep, shortened
from cachetop.ingest import writer
from tests.core.traffic import MARK, Log, cachetop, export, prose, report, request, text, write_lines
from tests.formats.logs import message
from tests.history.servers import sql, stored_count
from tests.history.traffic import collect, contents, contents_of_one_file, fleet_lines
from tests.keeping.support import lines, sender_to, spool

pytestmark = pytest.mark.slow


def nested(depth, leaf):
    return json.loads('{"a":' * depth + json.dumps(leaf) + "}" * depth)


def log_with_arguments(*arguments):
    """Each call is a miss, for a change in a tool's arguments."""
    log = Log()
    for each in arguments:
        use = {"type": "tool_use", "id": "t", "name": "look", "input": len(log.lines)}
        turns = [("user", text("Hi")), ("assistant", use), ("user", text(prose("long", 4000), MARK))]
        line = log.send(request([{"role": role, "content": [block]} for role, block in turns], mark=None))
        line["request"]["messages"][1]["content"][0]["input"] = each
    return "".join(json.dumps(line) + "\n" for line in log.lines)


@pytest.mark.parametrize("keep_text", "10")
def test_deep_arguments_in_the_spool_stop_no_command(keep_text, monkeypatch):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", keep_text)
    spool(log_with_arguments(nested(500, 1), nested(500, 2)) + lines("after", 1))
    done = [cachetop(command) for command in ("report", "doctor", "status", "prune")]
    assert [each.returncode for each in done] == [0] * 4
    assert (f"nested over {DEEPEST_BLOCK} levels" in done[1].stdout, len(export())) == (True, 3)


def test_arguments_at_the_limit_are_compared_to_the_byte(tmp_path):
    (path := tmp_path / "log.jsonl").write_text(log_with_arguments(*(nested(DEEPEST_BLOCK - 1, each) for each in "xy")))
    assert export(path)[1]["path"].endswith(".input" + ".a" * (DEEPEST_BLOCK - 1))
    assert [cachetop(command, path).returncode for command in ("why", "whatif", "context")] == [0] * 3
    assert (is_too_deep(nested(DEEPEST_BLOCK, 1)), is_too_deep(nested(DEEPEST_BLOCK + 1, 1))) == (False, True)


def test_the_hook_records_the_bill_of_a_request_that_is_too_deep_to_hash(monkeypatch):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", "0")
    body = json.dumps({"model": "m", "messages": [nested(600, 1)]}).encode()
    Recorder.of_host().record(
        Exchange(url="http://a/v1/messages", request=body, response=json.dumps(message()).encode())
    )
    assert [record["read_tokens"] for record in export()] == [2000]


def test_long_keys_and_names_fit_the_servers_indexes_and_listen_goes_on(tail, url):
    key, running = os.urandom(1400).hex(), tail("--listen", 0, "--db", url)
    names = {name: os.urandom(3000).hex() for name in ("service", "session", "tenant")}
    send = sender_to(running)
    assert send(log_with_arguments({key: 1}, {key: 2})) == send(log_with_arguments(nested(500, 1))) == 200
    assert send(json.dumps(json.loads(lines("long", 1)) | names)) == send(lines("after", 1)) == 200
    assert (running.stop(), running.warnings[1:2] != [], stored_count(url)) == (0, True, 5)
    assert [key in each["path"] for each in report("--db", url)["problems"]] == [True]


@pytest.mark.parametrize("sign", "a東")
def test_a_name_is_shortened_only_past_its_limit_and_stays_distinct(sign):
    longest = sign * (LONGEST_NAME // len(sign.encode()))
    assert shortened(longest) == longest
    cut = {shortened(longest + more) for more in ("xx", "xy")}
    assert (len(cut), max(len(each.encode()) for each in cut) <= LONGEST_NAME) == (2, True)


def test_a_record_that_the_server_refuses_is_set_aside_and_counted_once(url, tmp_path):
    cachetop("ingest", "--db", url)
    sql(url, "ALTER TABLE cachetop.calls ADD CHECK (id != 'a7')")
    (path := tmp_path / "log.jsonl").write_text(lines("a", 20))
    first, second = (cachetop("ingest", path, "--db", url) for _ in range(2))
    assert (first.returncode, "a7 cannot be stored, and was set aside" in first.stderr, second.stderr) == (0, True, "")
    assert stored_count(url) == 19
    assert any("1 record could not be stored" in warning for warning in report("--db", url)["warnings"])


def test_the_records_round_a_fault_of_ours_are_stored_as_if_it_were_not_there(db, tmp_path):
    good = fleet_lines(usage=40)
    with_body = next(line for line in good if "request" in line)
    odd = [with_body | {"response": with_body["response"] | {"id": "odd"}, "ts": 5e8}]
    judged = writer.judged

    def faulty(call, *more):
        return 1 / 0 if call.id == "odd" else judged(call, *more)

    with patch.object(writer, "judged", faulty):
        collect(db, write_lines(tmp_path / "log.jsonl", [*good[:30], *odd, *good[30:]]))
    assert contents(db) == contents_of_one_file(tmp_path, good)


def test_a_call_whose_prompt_cannot_be_judged_keeps_its_bill(db, tmp_path, capsys):
    judged = writer.judged
    with patch.object(writer, "judged", lambda call, *more: 1 / 0 if call.prompt else judged(call, *more)):
        (path := tmp_path / "log.jsonl").write_text(log_with_arguments(1, 2))
        collect(db, path)
    assert (capsys.readouterr().err.count("was stored without its prompt"), len(export("--db", db))) == (2, 2)


def test_a_fault_of_a_reader_skips_one_line(tmp_path, capsys):
    (path := tmp_path / "log.jsonl").write_text(lines("a", 3))
    response_of = exchange.response_of
    with patch.object(
        exchange, "response_of", lambda body, *more: [][0] if "a1" in str(body) else response_of(body, *more)
    ):
        collect(db := tmp_path / "new.db", path)
    assert ("log.jsonl:2: skipped: internal error (IndexError" in capsys.readouterr().err, len(export("--db", db))) == (
        True,
        2,
    )


def test_a_files_name_or_a_label_that_is_not_utf8_stops_nothing(log, db):
    log.write_text(lines("a", 2))
    log.with_name(os.fsdecode(b"caf\xe9.log")).write_text(lines("b", 2))
    for _ in range(2):
        done = cachetop("ingest", log.parent, "--db", db, "--label", os.fsdecode(b"city=Z\xfcrich"))
        assert (done.returncode, "caf?.log:1: skipped: its name is not UTF-8" in done.stderr) == (0, True)
    assert [record["labels"] for record in export("--db", db)] == [{"city": "Z?rich"}] * 2
    assert report("--db", db)["skipped_lines"] == 1
