"""A long conversation's turns share their messages, and are judged just as if each held a copy."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks.chain import turns
from cachetop.app.options import Selection
from cachetop.app.traffic import open_traffic
from cachetop.domain.prompts import long_prompts
from cachetop.domain.prompts.blocks import make_block
from cachetop.domain.prompts.long_prompts import STRETCH, Messages
from cachetop.domain.prompts.prompt import MESSAGES, SYSTEM, Prompt, shared_blocks
from cachetop.history.reading.filters import Filter
from cachetop.history.tables import prompts
from tests.core.traffic import records_of, write_lines

BLOCKS = [
    make_block(f"{at} " * (1 + at * 7 % 31), MESSAGES, "input[0]", ("user", "assistant")[at % 2])
    for at in range(3 * STRETCH + 2)
]
HEAD = tuple(make_block(words, SYSTEM, "instructions", "") for words in ("Be brief.", "Be kind."))
NEAR_AN_EDGE = st.builds(lambda whole, off: max(0, whole * STRETCH + off), st.integers(0, 3), st.integers(-2, 3))


def prompt_of(head, messages):
    blocks, digests = messages.after(head)
    return Prompt(blocks=blocks, digests=digests, system_start=0, messages_start=len(head))


def copy_of(head, blocks):
    whole = (*head, *blocks)
    digests = b"".join(block.digest for block in whole)
    return Prompt(blocks=whole, digests=digests, system_start=0, messages_start=len(head))


def test_messages_are_shared_from_one_stretch_on():
    shorter = Messages().then(BLOCKS[: STRETCH - 1])
    assert isinstance(prompt_of(HEAD, shorter).blocks, tuple)
    whole = shorter.then(BLOCKS[:1])
    assert not isinstance(prompt_of(HEAD, whole).blocks, tuple)
    assert whole.then(BLOCKS).stretches[0] is whole.stretches[0]


@given(st.integers(0, 2), NEAR_AN_EDGE, NEAR_AN_EDGE, st.lists(st.tuples(NEAR_AN_EDGE, NEAR_AN_EDGE), min_size=6))
def test_a_long_prompt_answers_as_a_copy_does(head, first, second, runs):
    blocks = BLOCKS[:first] + BLOCKS[:second]
    long = prompt_of(HEAD[:head], Messages().then(blocks[:first]).then(blocks[first:]))
    copy = copy_of(HEAD[:head], blocks)
    assert long == copy
    assert [long.blocks[at] for at in range(-len(copy.blocks), len(copy.blocks))] == [*copy.blocks] * 2
    assert long.blocks[::-1] == tuple(reversed(long.blocks)) == copy.blocks[::-1]
    assert long.heaviest_message() is copy.heaviest_message()
    for start, end in runs:
        assert long.blocks[start:end] == copy.blocks[start:end]
        assert (long.weight(start, end), long.weight(start)) == (copy.weight(start, end), copy.weight(start))
        assert long.prefix(end, start) == copy.prefix(end, start)
        for label, since in ((b"a", 0), (b"b", 0), (b"a", head), (b"a", start)):
            assert long.key(label, end, since) == copy.key(label, end, since)


@given(st.integers(1, 2), NEAR_AN_EDGE, NEAR_AN_EDGE, NEAR_AN_EDGE)
def test_two_long_prompts_part_where_their_copies_do(head, common, old_more, new_more):
    sides = (HEAD, BLOCKS[:common] + BLOCKS[:old_more]), (HEAD[:head], BLOCKS[:common] + BLOCKS[1:new_more])
    old, new = ((copy_of(opening, blocks), prompt_of(opening, Messages().then(blocks))) for opening, blocks in sides)
    assert len({shared_blocks(one.digests, other.digests) for one in old for other in new}) == 1


@pytest.mark.parametrize("at", [0, 2, STRETCH + 2, 3 * STRETCH + 3])
def test_a_long_prompt_is_pruned_if_any_block_is(at):
    blocks = [*HEAD, *BLOCKS]
    assert not prompt_of(HEAD, Messages().then(BLOCKS)).is_pruned
    blocks[at] = replace(blocks[at], data=None)
    assert prompt_of(tuple(blocks[:2]), Messages().then(blocks[2:])).is_pruned


def chain_with_changes(model):
    """Some turns have other instructions, and some go back to an earlier response."""
    lines = list(turns(120, model))
    for turn in range(7, 120, 17):
        request, usage = lines[turn]["request"], lines[turn]["response"]["usage"]
        request["instructions"] = f"It is 12:{turn % 60:02}:00. {request['instructions']}"
        usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": usage["input_tokens"]}
        lines[turn + 4]["request"]["previous_response_id"] = f"resp_{turn - 3}"
    return lines


@pytest.mark.parametrize("model", ["gpt-5", "gpt-5.6"])
def test_a_chain_has_the_same_verdicts_when_shared_and_in_any_order(model, monkeypatch):
    lines = chain_with_changes(model)
    expected = records_of(lines)
    assert {"system_changed", "unexplained"} <= {record["cause"] for record in expected}
    for module in (long_prompts, prompts):
        monkeypatch.setattr(module, "STRETCH", 5)
    assert records_of(lines) == expected
    random.Random(1).shuffle(lines)
    assert records_of(lines[:40], lines[40:80], lines[80:]) == expected


def test_the_turns_of_a_stored_chain_share_their_messages(tmp_path):
    log = write_lines(tmp_path / "log.jsonl", turns(STRETCH + 2, "gpt-5.6"))
    with open_traffic(Selection((str(log),), None)) as traffic:
        traffic.catch_up()
        before, last = (call.prompt.blocks.messages for call in list(traffic.queries.calls(Filter()))[-2:])
    assert len(last.stretches) == 2
    assert before.stretches == last.stretches
