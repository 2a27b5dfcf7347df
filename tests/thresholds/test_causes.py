"""Each threshold by which a loss is sized or given a cause, with one input just on each side of it."""

import pytest

from tests.core.traffic import text
from tests.thresholds.exact_calls import (
    GEMINI,
    GPT,
    HAIKU,
    LOCAL,
    SONNET,
    UNLISTED,
    block,
    cause_of,
    counted,
    marked,
    outcome_of,
    sent,
    stop_of,
    talk,
    verdict_of,
    working_of,
)

SYSTEM = marked(block("system", 3000))
REPLY, QUESTION = block("reply", 20), block("question", 20)
SUMMARY = "Summary of the conversation"


def two_questions(system, tokens=20, **bill):
    """Two calls with one system prompt and one bill."""
    return [sent(system, block(asker, tokens), **bill) for asker in ("Ann", "Bob")]


def clock_between(head, tail, *, read=0, on=GPT, question=10):
    """Two calls whose system prompts differ in a time, which has `head` tokens before it and `tail` from it on."""
    mark = marked if on[0] == "anthropic" else dict
    return [
        sent([mark(block("head", head)), mark(block("tail", tail, time))], block(time, question), on=on, read=tokens)
        for time, tokens in (("14:32:07 ", 0), ("15:41:55 ", read))
    ]


def cause_after(history, rewritten):
    """Of a chat's next turn, in which the `history` after its first block has been rewritten."""
    first = block("first", 100)
    before = sent([SYSTEM], [first, *history[:-2]], history[-2], marked(history[-1]))
    return cause_of(before, sent([SYSTEM], [first, *rewritten], REPLY, marked(QUESTION), read=3000))


# How large a loss has to be.


@pytest.mark.parametrize(("tokens", "outcome"), [(1999, "hit"), (2000, "miss")])
def test_after_a_read_a_loss_is_a_miss_from_2000_tokens(tokens, outcome):
    first = block("first", tokens)
    calls = sent([SYSTEM], marked(first)), sent([SYSTEM], first, REPLY, marked(QUESTION), read=3000)
    assert outcome_of(*calls) == outcome


@pytest.mark.parametrize(
    ("on", "tokens", "outcome"),
    [(HAIKU, 1999, "uncached"), (HAIKU, 2000, "miss"), (UNLISTED, 1023, "uncached"), (UNLISTED, 1024, "miss")],
)
def test_with_no_read_a_loss_is_a_miss_from_the_minimum_or_from_2000_tokens(on, tokens, outcome):
    system = block("system", tokens)
    assert outcome_of(*two_questions([marked(system) if on == HAIKU else system], on=on, write=0)) == outcome


@pytest.mark.parametrize(("tokens", "minimum"), [(1023, 1023), (1024, None)])
def test_a_write_of_under_1024_tokens_shows_an_unlisted_models_minimum(tokens, minimum):
    assert working_of(*two_questions([marked(block("system", tokens))], on=UNLISTED)).rules.minimum == minimum


@pytest.mark.parametrize(("on", "edge"), [(LOCAL, 2032), (GPT, 2256), (GEMINI, 6096)])
def test_a_cache_that_works_in_units_may_fall_short_by_its_slack_as_well(on, edge):
    def outcome(lost):
        history = [block("system", 5001)], block("first", lost)
        return outcome_of(sent(*history, on=on), sent(*history, REPLY, QUESTION, on=on, read=5001))

    assert (outcome(edge - 1), outcome(edge)) == ("hit", "miss")


@pytest.mark.parametrize(("tail", "outcome"), [(2002, "hit"), (2003, "miss")])
def test_there_is_no_slack_where_2000_tokens_follow_a_change(tail, outcome):
    """The first few bytes of the tail are the same in both."""
    assert outcome_of(*clock_between(5000, tail, read=4096, on=GEMINI)) == outcome


@pytest.mark.parametrize(("read", "outcome"), [(64, "miss"), (65, "hit")])
def test_a_read_of_up_to_64_tokens_is_only_the_chat_template(read, outcome):
    assert outcome_of(*two_questions([block("system", 1000)], on=LOCAL, read=read)) == outcome


@pytest.mark.parametrize(("read", "outcome"), [(4999, "miss"), (5000, "hit")])
def test_an_estimated_head_is_unread_only_by_over_half_of_it_or_of_what_follows(read, outcome):
    assert outcome_of(*two_questions([block("system", 10_000)], 12_000, on=GPT, read=read)) == outcome


@pytest.mark.parametrize(("size", "outcome"), [(5119, "cold"), (5120, "miss")])
def test_a_head_before_a_file_has_a_token_for_every_five_bytes(size, outcome):
    images = ({"type": "image", "source": {"type": "base64", "data": data * 200}} for data in ("QUJD", "REVG"))
    assert outcome_of(*(sent([block("system", size / 4)], image, on=GPT, tokens=30_000) for image in images)) == outcome


@pytest.mark.parametrize(("read", "outcome"), [(32_768, "hit"), (32_784, "miss"), (4112, "hit"), (4104, "miss")])
def test_a_servers_one_read_is_a_block_if_it_is_pages_of_16_up_to_32768_tokens(read, outcome):
    history = [block("system", 1000)], block("document", read + 2000)
    assert outcome_of(sent(*history, on=LOCAL), sent(*history, REPLY, QUESTION, on=LOCAL, read=read)) == outcome


@pytest.mark.parametrize(("tokens", "lost"), [(13_309, 10_309), (13_310, 10_000)])
def test_on_another_model_the_old_bill_sizes_a_loss_if_within_3_percent_of_the_estimate(tokens, lost):
    first = block("first", 10_000)
    before = sent([SYSTEM], marked(first), on=HAIKU, write=tokens, tokens=tokens)
    assert verdict_of(before, sent([SYSTEM], first, REPLY, marked(block("next", 900)), read=3000)).lost == lost


@pytest.mark.parametrize(("read", "estimated"), [(2608, False), (2609, True)])
def test_a_read_within_the_margin_of_a_changed_preamble_is_of_that_preamble(read, estimated):
    first, longer = block("first", 9000), [block("notes", 1000), SYSTEM]
    calls = sent(longer, marked(first)), sent([SYSTEM], first, REPLY, marked(block("next", 2000)), read=read)
    assert verdict_of(*calls).estimated == estimated


@pytest.mark.parametrize(("back", "is_placed"), [(8, True), (9, False)])
def test_a_read_is_placed_at_most_eight_turns_back(back, is_placed):
    *history, question = talk(23, 500)
    twelfth_turn = sent([], *history, marked(question), read=11_500 - back * 1000)
    assert (stop_of(twelfth_turn).turn == 12 - back) == is_placed


# Breakpoints.


@pytest.mark.parametrize(("tokens", "cause"), [(4095, None), (4096, "breakpoint_ignored")])
def test_any_model_should_cache_4096_marked_tokens(tokens, cause):
    assert cause_of(*[sent([], marked(block("document", tokens)), on=UNLISTED, write=0)] * 2) == cause


@pytest.mark.parametrize(("tokens", "cause"), [(1177, "below_minimum"), (1178, "breakpoint_ignored")])
def test_an_estimated_prefix_is_surely_cacheable_from_15_percent_over_the_minimum(tokens, cause):
    assert cause_of(*two_questions([marked(block("system", tokens))], write=0)) == cause


@pytest.mark.parametrize(("tokens", "cause"), [(1177, "below_minimum"), (1178, None)])
def test_an_uncached_prefix_may_be_below_the_minimum_up_to_15_percent_over_it(tokens, cause):
    system = [marked(block("system", tokens))]
    assert cause_of(sent(system, REPLY, write=0), sent(system, QUESTION, write=0, ts=600)) == cause


@pytest.mark.parametrize(("tokens", "cause"), [(3289, None), (3291, "breakpoint_ignored")])
def test_after_a_read_a_breakpoint_is_ignored_if_2000_tokens_and_two_margins_further_on(tokens, cause):
    call = sent([marked(block("system", 4000))], marked(block("document", tokens)), read=4000, write=0)
    assert cause_of(call, call) == cause


@pytest.mark.parametrize(("tokens", "cause"), [(22_999, None), (23_001, "breakpoint_ignored")])
def test_an_ignored_entry_must_be_15_percent_longer_than_the_read(tokens, cause):
    system = [marked(block("system", 20_000)), marked(block("notes", tokens - 20_000))]
    calls = (sent(system, marked(block(asker, 9000)), read=20_000, write=0) for asker in ("Ann", "Bob"))
    assert cause_of(*calls) == cause


@pytest.mark.parametrize(("tokens", "cause"), [(890, "breakpoint_too_late"), (891, None)])
def test_passages_may_be_shared_by_chance_after_a_head_within_the_margin_of_the_minimum(tokens, cause):
    system, passage = [marked(block("system", tokens))], block("passage", 3000)
    assert cause_of(*(sent(system, [passage, marked(block(asker, 3000))]) for asker in ("Ann", "Bob"))) == cause


@pytest.mark.parametrize(("tokens", "cause"), [(1999, "ttl_expired"), (2000, "breakpoint_stuck")])
def test_a_breakpoint_is_blamed_before_the_clock_if_it_loses_2000_tokens_more(tokens, cause):
    first = block("first", tokens)
    assert cause_of(sent([SYSTEM], first), sent([SYSTEM], first, REPLY, QUESTION, ts=600)) == cause


@pytest.mark.parametrize(("added", "cause"), [(19, "unexplained"), (20, "lookback_exceeded")])
def test_the_lookback_explains_an_unread_entry_from_twenty_blocks_back(added, cause):
    first = block("first", 3000)
    assert cause_of(sent([], marked(first)), sent([], first, talk(added - 1), marked(QUESTION))) == cause


# A read that stopped short of a change.


@pytest.mark.parametrize("on", [SONNET, UNLISTED, GPT, LOCAL])
@pytest.mark.parametrize(("head", "cause"), [(1174, "system_changed"), (1178, "unexplained")])
def test_a_change_is_cleared_by_an_unread_head_of_1024_tokens_and_the_margin(on, head, cause):
    assert cause_of(*clock_between(head, 500, on=on)) == cause


@pytest.mark.parametrize(("tail", "cause"), [(66, "unexplained"), (67, "system_changed")])
def test_what_follows_a_head_may_have_twice_the_tokens_that_its_bytes_suggest(tail, cause):
    assert cause_of(*clock_between(1100, tail, on=SONNET)) == cause


@pytest.mark.parametrize(
    ("head", "read", "cause"),
    [
        (1500, 64, "unexplained"),
        (1500, 65, "system_changed"),
        (3440, 1000, "system_changed"),
        (3450, 1000, "unexplained"),
    ],
)
def test_after_more_than_the_template_the_read_must_stop_2000_tokens_short(head, read, cause):
    assert cause_of(*clock_between(head, 2500, read=read)) == cause


@pytest.mark.parametrize(("tail", "cause"), [(870, "unexplained"), (885, "system_changed")])
def test_a_shortfall_within_the_slack_clears_a_change_that_lost_under_a_quarter_as_much(tail, cause):
    assert cause_of(*clock_between(4000, tail, on=GEMINI)) == cause


@pytest.mark.parametrize(("tokens", "cause"), [(11_755, "unexplained"), (11_757, "params_changed")])
def test_a_parameter_is_harmless_once_it_has_changed_with_a_read_within_the_margin_and_slack(tokens, cause):
    system, history = [block("system", tokens - 100)], talk(5)
    turns = ((1, 0), (3, 10_000), (5, 0))
    calls = (sent(system, *history[:count], on=GPT, read=read, fields={"mode": count}) for count, read in turns)
    assert cause_of(*calls) == cause


# Compaction.


@pytest.mark.parametrize(
    ("held", "kept", "cause"),
    [
        (4, 1, "messages_changed"),
        (5, 1, "compaction"),
        (40, 19, "compaction"),
        (40, 20, "messages_changed"),
    ],
)
def test_one_new_block_is_a_summary_if_it_at_least_halves_a_history_of_five_blocks(held, kept, cause):
    history = [block("long", 5000), *talk(held - 1)]
    assert cause_after(history, [block("new", 100), *history[-kept:]]) == cause


@pytest.mark.parametrize(("tokens", "cause"), [(3499, "compaction"), (3500, "messages_changed")])
def test_an_unannounced_summary_must_more_than_halve_the_bytes_too(tokens, cause):
    history = talk(9, 1000)
    assert cause_after(history, [block("new", tokens), history[-1]]) == cause


@pytest.mark.parametrize(("end", "cause"), [(400, "compaction"), (401, None)])
def test_a_summary_announces_itself_within_400_bytes(end, cause):
    assert cause_after(talk(20), [text(SUMMARY.rjust(end - len('{"text":"')))]) == cause


@pytest.mark.parametrize(("reminders", "cause"), [(1, "compaction"), (2, None)])
def test_a_summary_follows_at_most_one_reminder(reminders, cause):
    assert cause_after(talk(20), [*[text("A reminder.")] * reminders, text(SUMMARY)]) == cause


@pytest.mark.parametrize(("kept", "cause"), [(20, "compaction"), (21, "messages_changed")])
def test_an_announced_summary_keeps_at_most_half_of_the_history(kept, cause):
    history = talk(40)
    assert cause_after(history, [text(SUMMARY), *history[-kept - 1 :]]) == cause


# Time, tenants and triggers.


@pytest.mark.parametrize(("gap", "outcome"), [(5, "cold"), (5.1, "miss")])
def test_a_reader_may_seem_to_start_up_to_five_seconds_before_its_writer(gap, outcome):
    assert outcome_of(counted(5000, 5000, on=SONNET, ts=100), counted(5000, on=SONNET, ts=100 + gap)) == outcome


@pytest.mark.parametrize(("gap", "cause"), [(1.99, "concurrent_write"), (2, "unexplained")])
def test_an_entry_can_be_read_from_its_writers_first_token(gap, cause):
    assert cause_of(sent([SYSTEM], QUESTION, ts=100, ttft_ms=2000), sent([SYSTEM], QUESTION, ts=100 + gap)) == cause


@pytest.mark.parametrize(("read", "source"), [(1213, None), (1215, "0")])
def test_a_read_is_bleed_beyond_the_common_preamble_its_margin_and_the_template(read, source):
    prompt = [block("system", 1000)], block("contract", 3000)
    calls = sent(*prompt, on=LOCAL, tenant="acme"), sent(*prompt, on=LOCAL, tenant="globex", read=read)
    assert verdict_of(*calls).bleed_from == source


def test_a_result_may_name_the_tools_that_it_loads_after_any_text():
    use = {"type": "tool_use", "id": "t1", "name": "search", "input": {}}
    found = [text("x" * 5000), {"type": "tool_reference", "tool_name": "weather"}]
    result = {"type": "tool_result", "tool_use_id": "t1", "content": found}
    assert (
        verdict_of(sent([SYSTEM], QUESTION), sent([SYSTEM], QUESTION, use, result, read=3000)).trigger == "tool_search"
    )
