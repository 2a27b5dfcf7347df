"""`whatif` on a trace in Mooncake's format."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.collectors.block_traces import is_trace, read_trace
from cachetop.errors import CachetopError
from tests.core.traffic import cachetop

PROMPTS = [(1000, [0, 1]), (1500, [0, 2, 3]), (1100, [0, 4, 5]), (1000, [0, 1])]


def text_of(prompts=PROMPTS, scale=1):
    lines = (
        {"timestamp": at, "input_length": tokens // scale, "output_length": 9, "hash_ids": ids}
        for at, (tokens, ids) in enumerate(prompts)
    )
    return "".join(json.dumps(each) + "\n" for each in lines)


def trace_in(tmp_path, data):
    path = tmp_path / "trace"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return str(path)


@pytest.mark.slow
def test_its_curve_and_its_options(tmp_path):
    path = trace_in(tmp_path, text_of())
    found = json.loads(cachetop("whatif", path, "--capacity", 2560, "--json").stdout)
    assert [(each["change"], each["capacity_tokens"], each["hit_ratio"]) for each in found["options"]] == [
        ("capacity", 2560, 1536 / 4600),
        ("capacity", None, 2024 / 4600),
    ]
    assert (found["baseline"]["hit_ratio"], found["servers"][0]["curve"][-1]["hit_ratio"]) == (None, 0.44)
    assert "~44.0%  no limit" in cachetop("whatif", path).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "said"), [("report", "`cachetop whatif FILE`"), ("whatif --service a", "is replayed alone")]
)
def test_what_a_trace_cannot_answer_is_refused(tmp_path, command, said):
    done = cachetop(*command.split(), trace_in(tmp_path, text_of()))
    assert (done.returncode, said in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(text_of().encode()),
        "\ufeffMy trace\r\n\r\n" + text_of().replace("\n", "\r\n\r\n"),
        "".join(reversed(text_of().splitlines(keepends=True))).rstrip(),
    ],
    ids=["gzip", "as saved on Windows", "out of order"],
)
def test_other_ways_to_save_it(tmp_path, data):
    assert is_trace(path := trace_in(tmp_path, data))
    assert read_trace([path]) == (PROMPTS, 512)


@pytest.mark.parametrize(("scale", "block"), [(8, 64), (32, 16)])
def test_the_size_of_a_block_follows_from_the_lengths(tmp_path, scale, block):
    assert read_trace([trace_in(tmp_path, text_of(scale=scale))]).block == block


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (text_of() + '{"input_length": -1, "hash_ids": []}', "trace:5: .*input_length"),
        (text_of()[:-9], "trace:4: "),
        (text_of([*PROMPTS, (90_000, [7])]), "no one size of block"),
        (gzip.compress(text_of().encode())[:-9], "cut short"),
    ],
    ids=["a wrong count", "half a line", "two sizes", "half a file"],
)
def test_a_broken_trace_is_named(tmp_path, data, said):
    with pytest.raises(CachetopError, match=said):
        read_trace([trace_in(tmp_path, data)])


def test_a_log_that_only_holds_such_members_is_no_trace(tmp_path):
    assert not is_trace(trace_in(tmp_path, json.dumps({"request": json.loads(text_of(PROMPTS[:1]))})))


@given(st.binary(max_size=40), st.integers(0, 300))
def test_any_damage_gives_a_trace_or_one_line(tmp_path, junk, at):
    whole = text_of().encode()
    path = trace_in(tmp_path, whole[:at] + junk + whole[at:])
    try:
        assert not is_trace(path) or read_trace([path]).block > 0
    except CachetopError as error:
        assert "trace" in str(error)
