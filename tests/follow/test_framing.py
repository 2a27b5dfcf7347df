import gzip
import json
import math
import tracemalloc

import pytest

from cachetop.collectors.follow.framing import json_records as framing
from cachetop.collectors.follow.framing.brackets import MAX_BYTES
from cachetop.domain.calls.sources import Skip
from tests.follow.logs import NOON, NOON_ISO, Tail, append, indented, record, response

THREE = [response(1), response(2), response(3)]
TRACEBACK = """Traceback (most recent call last):
  File "bot.py", line 3, in <module>
    reply = client.messages.create(messages=[{"role": "user",
    payload = {"model": model, "max_tokens": 10}
    headers = {
KeyError: {'type': 'error'}
Error: 529 {"type": "overloaded"}
class Bot {"""


def margin(prefix, text):
    return "\n".join(prefix.format(n=7**n) + line for n, line in enumerate(text.split("\n")))


SHAPES = {
    "lines": "\n".join(map(record, (1, 2, 3))),
    "blank lines": "\n\n \n".join(map(record, (1, 2, 3))),
    "padded": "\n".join(f"  {record(n)}\t" for n in (1, 2, 3)),
    "bom": "\ufeff" + "\n".join(map(record, (1, 2, 3))),
    "crlf": "\n".join(map(indented, (1, 2, 3))).replace("\n", "\r\n"),
    "cr": "\r".join(map(record, (1, 2, 3))),
    "concatenated": "".join(map(record, (1, 2, 3))),
    "concatenated and indented": "".join(map(indented, (1, 2, 3))),
    "prefix": "\n".join(f"[INFO] {{main}} reply: {record(n)}" for n in (1, 2, 3)),
    "quoted name in the prefix": "\n".join(f'reply for "bot": {record(n)}' for n in (1, 2, 3)),
    "context before": "\n".join(f'INFO {{"user": 7}} reply {record(n)} in 2s' for n in (1, 2, 3)),
    "logfmt": "\n".join(f'level=info msg="a reply" body={json.dumps(record(n))}' for n in (1, 2, 3)),
    "colours": "\n".join(f"\x1b[32mINFO\x1b[0m {record(n)}\x1b[0m" for n in (1, 2, 3)),
    "indented": "\n".join(map(indented, (1, 2, 3))),
    "indented with text after": "\n".join(f"reply {indented(n)} in 2s" for n in (1, 2, 3)),
    "tabs": "\n".join(indented(n, "\t") for n in (1, 2, 3)),
    "indent of zero": "\n".join(indented(n, 0) for n in (1, 2, 3)),
    "indented after a prefix": "\n".join(f"INFO        {indented(n)}" for n in (1, 2, 3)),
    "timestamp margin": margin("2026-06-19T12:00:00.{n}Z ", f"INFO {indented(1)}\n{indented(2)}\n{record(3)}"),
    "compose margin": margin("bot-1  | ", json.dumps(THREE, indent=2)),
    "array": json.dumps(THREE),
    "indented array": json.dumps(THREE, indent=4),
    "array of lines": "[" + ",\n".join(map(record, (1, 2, 3))) + "]",
    "array of lines in an object": '{"items": [\n' + ",\n".join(map(record, (1, 2, 3))) + "\n]}",
    "among tracebacks": "\n".join((TRACEBACK, record(1), TRACEBACK, indented(2), TRACEBACK, record(3))),
}


@pytest.mark.parametrize("ending", ["\n", ""])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_of_log_gives_the_same_calls(read, shape, ending):
    tail = read(SHAPES[shape], ending=ending)
    assert (tail.numbers, tail.skips) == ([1, 2, 3], [])


def test_pythons_nan_costs_a_record_only_where_it_stands_for_a_count(read):
    scored = json.dumps({"score": math.nan, "bounds": [-math.inf, math.inf], "reply": response(1, text='" NaN')})
    tail = read(scored, record(math.nan), record(3))
    assert (tail.numbers, [skip.line for skip in tail.skips]) == ([1, 3], [2])


def test_a_lone_surrogate_escape_is_read(read):
    assert read("INFO " + record(1, text="\ud83d"), record(2, text="\ud83d")).numbers == [1, 2]


@pytest.mark.parametrize("text", [f" INFO {record(1)}", f" INFO {indented(1)}", f" reply:\n{indented(1)}"])
def test_a_record_takes_the_time_of_its_line(read, text):
    tail = read("2026-06-19 12:00:00,000" + text, record(2))
    assert [call.ts for call in tail.calls.values()] == [NOON, None]


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", f"{NOON_ISO} INFO "])
@pytest.mark.parametrize("indent", [None, 0, 2])
def test_a_record_cut_anywhere_is_one_skip_and_hides_nothing(read, prefix, indent):
    text = indented(9, indent)
    for size in range(text.index('"') + 1 if prefix else 1, len(text)):
        tail = read(record(1), prefix + text[:size], prefix + record(2), prefix + indented(3))
        assert (tail.numbers, [skip.line for skip in tail.skips]) == ([1, 2, 3], [2]), text[:size]


def test_a_log_that_starts_in_mid_record_yields_no_part_of_it(read):
    text = json.dumps(THREE, indent=2).split("\n")
    for start in range(3, text.index("  },")):
        assert read(*text[start:]).numbers == [2, 3]
    tail = read(record(1)[30:], record(2))
    assert (tail.numbers, tail.skips) == ([2], [Skip(1, framing.HEADLESS)])


def test_text_in_the_middle_of_an_indented_record_yields_no_part_of_it(read):
    first, *rest = indented(1).split("\n", 2)
    tail = read(first, rest[0], "WARNING slow disk", rest[1], indented(2))
    assert (tail.numbers, tail.skips) == ([2], [Skip(1, framing.CUT)])


def test_a_record_glued_to_a_cut_one_is_read(read):
    for size in range(7, len(record(1))):
        tail = read(record(1)[:size] + record(2), record(3))
        assert (tail.numbers, tail.skips) == ([2, 3], [Skip(1, framing.CUT)])


@pytest.mark.parametrize("indent", [None, 2])
def test_a_corrupt_item_costs_only_itself(read, indent):
    tail = read(json.dumps(THREE, indent=indent).replace('"msg_2"', "msg_2"))
    assert (tail.numbers, tail.skipped) == ([1, 3], 1)


def test_a_cut_item_of_an_array_of_lines_costs_only_itself(read):
    tail = read("[", '{"id": "msg_1",', record(2) + ",", record(3), "]")
    assert (tail.numbers, tail.skipped) == ([2, 3], 1)


@pytest.mark.parametrize("ending", ["\n", ""])
@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("{not json", framing.INVALID),
        ('{"usage": oops}', framing.INVALID),
        (f"INFO {response(5)}", framing.PYTHON_REPR),
        ("[" * 100_000, framing.TOO_DEEP),
        ('{"a":' * 500_000 + "1" + "}" * 500_000, framing.TOO_DEEP),
    ],
    ids=["no key", "bad value", "repr", "deep array", "deep object"],
)
def test_a_broken_line_is_skipped_with_its_number(read, line, reason, ending):
    tail = read(record(1), line, record(2), line, ending=ending)
    assert (tail.numbers, tail.skips) == ([1, 2], [Skip(2, reason), Skip(4, reason)])


@pytest.mark.slow
def test_a_line_over_the_limit_is_skipped_in_bounded_memory(log):
    filler = gzip.compress(b"x" * 2**24, compresslevel=1)
    append(log, gzip.compress(b'{"text": "') + filler * 12 + gzip.compress(f'"}}\n{record(1)}\n'.encode()))
    tail = Tail(log)
    tracemalloc.start()
    tail.poll()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (tail.numbers, tail.skips) == ([1], [Skip(1, framing.TOO_LONG)])
    assert peak < 1.5 * MAX_BYTES


@pytest.mark.slow
def test_an_array_on_one_line_may_be_longer_than_the_limit(log):
    items = [record(number, text="x" * 2**20) for number in range(1, 71)]
    log.write_text("[" + ", ".join(items) + "]")
    tail = Tail(log, restarts=True)
    tail.commit(next(tail.follower.poll()))
    assert 0 < len(tail.numbers) < 10
    tail.poll()
    assert (tail.numbers, tail.handed_over, tail.skips) == (list(range(1, 71)), 70, [])


def test_utf16_is_named_as_the_cause(log):
    log.write_text(record(1), encoding="utf-16")
    tail = Tail(log.parent)
    assert tail.poll() == []
    assert "UTF-16" in tail.skips[0].reason


CSV_HEADER = "Date,Model,Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,Output Tokens,Cost"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_csv_rows_are_read_to_the_last(read, newline):
    rows = [f'"{NOON_ISO}","gpt-5",0,5,100,{number},"0.1"' for number in (1, 2)]
    tail = read("\ufeff" + newline.join([CSV_HEADER, *rows]), ending="")
    assert (tail.numbers, tail.skips) == ([1, 2], [])


def test_a_cut_last_csv_row_is_reported(read):
    assert [skip.line for skip in read(CSV_HEADER, f"{NOON_ISO},gpt-5,0", ending="").skips] == [2]


def test_lines_that_end_in_a_lone_carriage_return_keep_their_own_times(read):
    tail = read("\r".join(f"2026-06-19T12:00:0{number}Z INFO {record(number)}" for number in (1, 2, 3)), ending="\r")
    assert [call.ts - NOON for call in tail.calls.values()] == [1, 2, 3]
