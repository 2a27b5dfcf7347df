import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.follow.logs import NOON_ISO, Tail, append, cloudwatch, cri, docker, journald, record, response

TRICKY = st.text('{}[]",:\\ \né\u2028a', max_size=12)
UNRELATED = st.sampled_from(["", "plain text", "[INFO] ready", "  at Bot.run (bot.js:3)", "if (x) {", '{"a": 1}'])
WRAPPERS = st.sampled_from([lambda line: [line], docker, cri, journald, cloudwatch])


@st.composite
def entries(draw):
    """Some text of a log, and how many calls it holds."""
    body = response(7, anonymous=True, text=draw(TRICKY))
    prefix = draw(st.sampled_from(["", f"{NOON_ISO} INFO ", f"{NOON_ISO} reply:\n"]))
    text = json.dumps(body, indent=draw(st.sampled_from([None, 2])))
    array = json.dumps([body, body], indent=draw(st.sampled_from([None, 2])))
    cut = text[: draw(st.integers(8, len(text) - 1))]
    return draw(st.sampled_from([(prefix + text, 1), (array, 2), (cut + "\nrestarted\n{}", 0), (draw(UNRELATED), 0)]))


def followed(data, cuts=(), restarts=False):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "app.log")
        log.touch()
        tail = Tail(log, live=False, restarts=restarts)
        ends = sorted(cut % (len(data) + 1) for cut in cuts)
        for start, end in zip([0, *ends], [*ends, len(data)], strict=True):
            append(log, data[start:end])
            tail.poll()
        return tail


@pytest.mark.slow
@given(st.lists(entries(), max_size=6), WRAPPERS, st.lists(st.integers(0, 10**5), max_size=12), st.booleans())
def test_it_makes_no_difference_how_the_bytes_arrive(log_entries, wrap, cuts, restarts):
    lines = [piece for text, _ in log_entries for line in text.split("\n") for piece in wrap(line)]
    data = "".join(line + "\n" for line in lines).encode()
    whole, piecemeal = followed(data), followed(data, cuts, restarts)
    assert whole.handed_over == sum(calls for _, calls in log_entries)
    assert (piecemeal.calls, piecemeal.skips) == (whole.calls, whole.skips)


FRAGMENTS = [
    b"{",
    b"}",
    b"[",
    b"]",
    b'"',
    b"\\",
    b":",
    b",",
    b" ",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"1",
    b'"a"',
]
FRAGMENTS += [
    b'{"log":',
    b'"stream":"stdout"',
    b'{"MESSAGE":',
    b'{"events":',
    b'"usage":',
    cri("{", 1)[0].encode(),
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30), st.lists(st.integers(0, 10**5), max_size=3))
def test_no_garbage_hides_the_lines_after_it(fragments, cuts):
    data = b"x\n" + b"".join(fragments) + f"\n{record(1)}\n{record(2)}\n".encode()
    assert followed(data, cuts, restarts=True).numbers == [1, 2]
