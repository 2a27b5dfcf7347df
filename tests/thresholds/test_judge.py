"""Each threshold by which a call is set against an earlier one, with one input just on each side of it."""

import pytest
from msgspec.structs import replace

from cachetop.domain.judge.choice import related_requests
from cachetop.domain.judge.shadow import Memory
from cachetop.domain.prompts.rules import rules_for
from tests.thresholds.exact_calls import (
    GEMINI,
    GPT,
    LOCAL,
    SONNET,
    block,
    cause_of,
    counted,
    marked,
    outcome_of,
    sent,
    stop_of,
    talk,
    verdict_of,
)

OTHER_GPT = ("openai", "gpt-4.1")
AGENT = {"threads": ("main",)}


# An agent's thread, which holds one conversation.


@pytest.mark.parametrize(("on", "edge"), [(SONNET, 2000), (LOCAL, 2032), (GPT, 2256), (GEMINI, 6096)])
def test_counts_show_a_miss_from_2000_tokens_and_the_caches_slack(on, edge):
    def outcome(lost):
        return outcome_of(counted(1001 + lost, on=on, **AGENT), counted(9000, 1001, on=on, **AGENT))

    assert (outcome(edge - 1), outcome(edge)) == ("hit", "miss")


@pytest.mark.parametrize(("read", "outcome"), [(95_000, "hit"), (94_999, "miss")])
def test_counts_show_a_miss_only_of_over_a_twentieth_of_the_prompt(read, outcome):
    assert outcome_of(counted(100_000, **AGENT), counted(101_000, read, **AGENT)) == outcome


@pytest.mark.parametrize(("tokens", "outcome"), [(9999, "cold"), (10_000, "miss")])
def test_a_prompt_of_under_half_the_last_may_be_another_conversation(tokens, outcome):
    assert outcome_of(counted(20_000, **AGENT), counted(tokens, **AGENT)) == outcome


@pytest.mark.parametrize(("tokens", "outcome"), [(1999, "hit"), (2000, "miss")])
def test_a_breakpoint_is_stuck_once_2000_tokens_lie_after_it(tokens, outcome):
    tails = (500, 1000, 1500, tokens, 2500)
    assert outcome_of(*(counted(3000 + tail, 3000, 0, on=SONNET, **AGENT) for tail in tails)) == outcome


@pytest.mark.parametrize(("turns", "cause"), [(4, None), (5, "breakpoint_stuck")])
def test_counts_show_a_stuck_breakpoint_at_the_fifth_turn(turns, cause):
    assert cause_of(*(counted(4000 + turn * 1000, 3000, 0, on=SONNET, **AGENT) for turn in range(turns))) == cause


# A session, which may hold several prompts, or requests with no history.


@pytest.mark.parametrize(
    ("tokens", "gap", "outcome"), [(1999, 300, "cold"), (2000, 300, "unjudged"), (2000, 301, "cold")]
)
def test_a_new_session_of_2000_tokens_may_have_lost_what_another_left_within_five_minutes(tokens, gap, outcome):
    assert outcome_of(counted(5000, session="other", ts=100), counted(tokens, ts=100 + gap)) == outcome


@pytest.mark.parametrize(("read", "outcome"), [(3001, "hit"), (3000, "unjudged")])
def test_a_call_with_no_session_may_have_missed_if_2000_tokens_went_unread(read, outcome):
    assert outcome_of(counted(5000, session=None), counted(5000, read, session=None)) == outcome


@pytest.mark.parametrize(
    ("tokens", "outcome"), [(9949, "cold"), (9950, "miss"), (10_050, "miss"), (10_051, "unjudged")]
)
def test_a_prefix_is_written_again_if_its_size_is_within_half_a_percent(tokens, outcome):
    assert outcome_of(counted(10_000, on=SONNET), counted(tokens, on=SONNET)) == outcome


@pytest.mark.parametrize(
    ("short", "long", "outcome"), [(0, 500, "miss"), (0, 501, "cold"), (200, 1300, "miss"), (200, 1301, "cold")]
)
def test_one_prompts_unmarked_tails_differ_by_at_most_four_times_and_500_tokens(short, long, outcome):
    assert outcome_of(*(counted(10_000 + tail, 0, 10_000, on=SONNET) for tail in (short, long))) == outcome


@pytest.mark.parametrize(("tokens", "outcome"), [(19_999, "unjudged"), (20_000, "miss")])
def test_a_second_call_that_reads_nothing_is_a_miss_from_20000_tokens(tokens, outcome):
    assert outcome_of(counted(15_000), counted(tokens)) == outcome


@pytest.mark.parametrize(("tokens", "outcome"), [(30_000, "miss"), (30_001, "cold")])
def test_a_second_turn_is_at_most_twice_as_long_as_the_first(tokens, outcome):
    assert outcome_of(counted(15_000), counted(tokens)) == outcome


@pytest.mark.parametrize(("tokens", "outcome"), [(11_000, "miss"), (11_001, "unjudged")])
def test_before_any_read_a_call_over_a_tenth_longer_may_be_another_prompt(tokens, outcome):
    assert outcome_of(counted(9000), counted(10_000), counted(tokens)) == outcome


@pytest.mark.parametrize(("calls", "outcome"), [(4, "unjudged"), (5, "miss")])
def test_five_ever_longer_calls_are_one_conversation(calls, outcome):
    assert outcome_of(*(counted(5000 + turn * 2000) for turn in range(calls))) == outcome


@pytest.mark.parametrize(("tokens", "outcome"), [(8999, "unjudged"), (9000, "miss")])
def test_under_half_as_much_after_the_head_may_be_a_cleared_history(tokens, outcome):
    assert outcome_of(counted(10_000), counted(14_000, 10_000), counted(tokens, 4000)) == outcome


@pytest.mark.parametrize(("after_head", "outcome"), [(5399, "hit"), (5400, "miss")])
def test_what_follows_a_head_is_a_history_once_it_has_grown_by_four_fifths(after_head, outcome):
    assert outcome_of(counted(8000, 5000), counted(5000 + after_head, 5000)) == outcome


@pytest.mark.parametrize("first_read", [5000, 1024])
@pytest.mark.parametrize(("after_head", "outcome"), [(19_999, "hit"), (20_000, "miss")])
def test_what_follows_a_head_is_a_history_from_20000_tokens(first_read, after_head, outcome):
    assert outcome_of(counted(5000 + after_head, first_read), counted(26_000, 5000)) == outcome


@pytest.mark.parametrize(("calls", "outcome"), [(4, "hit"), (5, "miss"), (6, "miss")])
def test_what_follows_a_head_is_a_history_once_it_has_grown_four_times_in_a_row(calls, outcome):
    assert outcome_of(*(counted(10_000 + turn * 100, 5000) for turn in range(calls))) == outcome


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        (19_999, 21_000, None),
        (20_000, 13_999, None),
        (20_000, 14_000, "model_changed"),
        (20_000, 32_000, "model_changed"),
        (20_000, 32_001, None),
    ],
)
def test_a_prompt_of_20000_tokens_has_from_70_to_160_percent_as_many_on_another_model(before, after, cause):
    assert cause_of(counted(before), counted(after, on=OTHER_GPT)) == cause


@pytest.mark.parametrize(("tokens", "outcome"), [(6999, "cold"), (7000, "miss")])
def test_a_conversation_that_moved_to_another_model_kept_70_percent_of_its_tokens(tokens, outcome):
    assert outcome_of(counted(10_000), counted(tokens, on=OTHER_GPT), counted(7300, on=OTHER_GPT)) == outcome


@pytest.mark.parametrize(("tokens", "against"), [(15_990, "1"), (16_010, "0")])
def test_prompts_that_take_turns_are_told_apart_where_one_is_60_percent_longer(tokens, against):
    assert verdict_of(*(counted(size, on=SONNET) for size in (10_000, tokens, 10_100))).against == against


# The choice among requests with bodies.


def variant(seed, percent_same):
    """A system prompt of 10,000 tokens, of which one part in the middle is its own."""
    same = round(percent_same * 100)
    return [block("rules", same - 500), block(seed, 10_000 - same), marked(block("examples", 500))]


def with_own_lines(seed, count):
    """A system prompt of 100 lines, of which so many after the first are its own."""
    *lines, last = (block((seed if 0 < at <= count else "common", at), 100) for at in range(100))
    return [*lines, marked(last)]


@pytest.mark.parametrize(("lines", "against"), [(14, "1"), (16, "0")])
def test_the_newest_baseline_wins_among_those_as_alike_to_one_decimal(lines, against):
    systems = with_own_lines("a", 6), with_own_lines("b", lines), with_own_lines("c", 1)
    assert verdict_of(*(sent(system, block(at, 20)) for at, system in enumerate(systems))).against == against


@pytest.mark.parametrize(("lines", "question", "compared"), [(4, 999, 1), (5, 999, 2), (4, 1000, 2)])
def test_only_the_newest_is_compared_of_preambles_95_percent_alike_before_a_short_question(lines, question, compared):
    memory = Memory()
    *earlier, call = (sent(with_own_lines(at, lines), block(at, question / 4)) for at in range(3))
    for at, other in enumerate(earlier):
        memory.file(replace(other, id=str(at), order=(at, 0)))
    assert len(related_requests(call, call.prompt, memory.earlier, rules_for(*SONNET))) == compared


@pytest.mark.parametrize(("lines", "against"), [(50, "1"), (51, "0")])
def test_a_turn_under_another_system_prompt_is_of_this_conversation_if_half_of_that_is_the_same(lines, against):
    usual, other, history = with_own_lines("usual", 0), with_own_lines("other", lines), talk(5, 1000)
    turns = ((usual, 0, 0), (other, 2, 0), (usual, 4, 11_000))
    calls = (sent(system, *history[:at], marked(history[at]), read=read) for system, at, read in turns)
    assert verdict_of(*calls).against == against


# Where a read stopped.


@pytest.mark.parametrize(
    ("on", "read", "held"),
    [(SONNET, 0, "nothing"), (SONNET, 1, "part"), (GPT, 64, "nothing"), (GPT, 65, "part")],
)
def test_only_a_longest_prefix_cache_reads_a_template_when_nothing_matches(on, read, held):
    assert stop_of(counted(5000, read, on=on)).held == held


@pytest.mark.parametrize(("read", "held"), [(1999, "part"), (2001, "preamble")])
def test_a_read_holds_a_block_whose_estimated_end_is_within_15_percent_of_it(read, held):
    assert stop_of(sent([block("system", 2300)], block("question", 1000), on=GPT, read=read)).held == held
