"""Each threshold in `domain/diff`, with an input just on either side of it."""

import pytest

from cachetop.domain.diff.difference import differences
from cachetop.domain.diff.likeness import block_likeness
from cachetop.domain.diff.spans import classify, volatile_spans
from tests.core.traffic import request, tool
from tests.thresholds.sized import (
    block,
    changed_at,
    dialogue,
    filler,
    last_cause,
    last_verdict,
    marked_last,
    reworded,
    system_prompt,
    weighing,
)

RULES = filler("rules", 6000)


def under_systems(*systems, **fields):
    """A new question under each system prompt, which is given as its blocks."""
    return [request(f"Question {at}", marked_last(*parts), mark=None, **fields) for at, parts in enumerate(systems)]


def first_difference(old, new, **options):
    return next(differences(system_prompt(*old), system_prompt(*new), **options))


@pytest.mark.parametrize(("kept", "cause"), [(5100, "system_changed"), (4900, None)])
def test_a_system_prompt_is_the_same_one_while_half_of_it_comes_again(kept, cause):
    systems = [(weighing(seed, 10_000 - kept), weighing("kept", kept)) for seed in "ab"]
    assert last_cause(*under_systems(*systems)) == cause


@pytest.mark.parametrize(("kept", "cause"), [(2730, "messages_changed"), (2670, None)])
def test_a_first_question_is_the_same_one_while_nine_tenths_of_it_come_again(kept, cause):
    asked, in_history = (filler("kept", kept) + filler(seed, 3000 - kept) for seed in "ab")
    assert last_cause(request(asked), request(dialogue(in_history, "Yes.", "Why?"))) == cause


@pytest.mark.parametrize(("weight", "cause"), [(1000, "tools_changed"), (999, None)])
def test_a_system_prompt_of_1000_bytes_ties_two_requests_with_other_tools(weight, cause):
    tools = [{**tool(name), "description": filler(name, 6000)} for name in ("search", "book")]
    assert last_cause(*(request("Why?", weighing("rules", weight), tools=[one]) for one in tools)) == cause


@pytest.mark.parametrize(("closing", "cause"), [(200, "breakpoint_too_late"), (201, None)])
def test_a_stock_phrase_of_200_bytes_may_follow_the_question_on_a_document(closing, cause):
    asked = [f"{filler('document', 12_000)} {question}{filler('closing', closing)}" for question in ("Who", "When")]
    assert last_cause(*(request(words, "") for words in asked)) == cause


@pytest.mark.parametrize(("notes", "cause"), [(3, "system_changed"), (4, None)])
def test_a_changed_block_is_looked_for_among_the_first_four_new_ones(notes, cause):
    new = [*(f"Note {number}" for number in range(notes)), f"Tuesday. {RULES}"]
    assert last_cause(*under_systems([f"Monday. {RULES}"], new)) == cause


@pytest.mark.parametrize(("weight", "cause"), [(4000, "system_changed"), (4001, None)])
def test_a_block_of_up_to_4000_bytes_is_known_again_with_every_sentence_touched(weight, cause):
    longer = reworded(rules := filler("rules", 3700))
    longer += "!" * (weight - block(longer).weight)
    assert last_cause(*under_systems([rules], [longer], model="claude-sonnet-5-5")) == cause


@pytest.mark.parametrize(("run", "is_alike"), [(3, True), (2, False)])
def test_words_count_as_shared_in_runs_of_three(run, is_alike):
    words = filler("words", 600).replace(".", " ").split()
    backwards = [word for at in reversed(range(0, len(words), run)) for word in words[at : at + run]]
    assert (block_likeness(block(" ".join(words)), block(" ".join(backwards))) > 0.3) == is_alike


@pytest.mark.parametrize(("length", "is_alike"), [(120, True), (121, False)])
def test_a_system_block_of_120_characters_with_a_new_time_is_the_same_template(length, is_alike):
    old, new = (block(f"At {time} {filler(time, length - 9)}") for time in ("14:32", "15:07"))
    assert (block_likeness(old, new) >= 0.5) == is_alike


@pytest.mark.parametrize(("place", "likeness"), [(190, 0.98), (191, 0.9999)])
def test_a_change_in_the_first_fiftieth_of_a_long_block_is_not_measured(place, likeness):
    rules = weighing("rules", 10_000)  # The text starts at the block's tenth byte.
    assert block_likeness(block(rules), block(changed_at(rules, place))) == likeness


@pytest.mark.parametrize(("length", "kind"), [(240, "timestamp"), (241, "edited")])
def test_an_inserted_line_of_240_characters_is_named_for_the_time_in_it(length, kind):
    line = f"A{filler('line', length - 11)} at 14:32\n"
    assert last_verdict(*under_systems([RULES], [line + RULES])).findings[0].kind == kind


@pytest.mark.parametrize(("weight", "kind"), [(240, "timestamp"), (241, "added")])
def test_an_inserted_block_of_240_bytes_is_named_for_the_time_in_it(weight, kind):
    line = f"{weighing('line', weight - 9)} at 14:32"
    assert last_verdict(*under_systems([RULES], [line, RULES])).findings[0].kind == kind


@pytest.mark.parametrize(("equal", "kind"), [(60, "whitespace"), (59, "edited")])
def test_a_change_of_spacing_is_named_where_60_characters_then_agree(equal, kind):
    assert classify(f"{'x' * equal}yes", f" {'x' * equal}no") == kind


@pytest.mark.parametrize(("equal", "kind"), [(52, "whitespace"), (51, "edited")])
def test_eight_characters_before_a_change_of_spacing_count_as_agreeing(equal, kind):
    assert classify(f"Instructions:{'x' * equal}yes", f"Instructions: {'x' * equal}no") == kind


@pytest.mark.parametrize(("spaces", "kind"), [(420, "whitespace"), (421, "edited")])
def test_a_change_of_spacing_is_followed_for_480_characters(spaces, kind):
    assert classify(f"{'x' * 100}yes", f"{' ' * spaces}{'x' * 100}no") == kind


@pytest.mark.parametrize(("start", "is_found"), [(140, True), (139, False), (315, True), (316, False)])
def test_a_time_is_looked_for_from_60_characters_before_a_change_to_120_after(start, is_found):
    assert ((start, start + 5) in volatile_spans(f"{' ' * start}14:32{' ' * 200}", 200)) == is_found


@pytest.mark.parametrize(("fraction", "kind"), [("1234567", "timestamp"), ("12345678", "identifier")])
def test_a_clock_with_no_date_is_known_up_to_16_characters_before_the_digit_that_changed(fraction, kind):
    assert classify(f"At T14:32:05.{fraction}1", f"At T14:32:05.{fraction}2") == kind


@pytest.mark.parametrize(("ending", "kind"), [(38, "key_order"), (39, "reordered")])
def test_moved_words_are_keys_where_a_quote_and_a_colon_follow_within_40_characters(ending, kind):
    rest = " of".ljust(ending, "f")
    assert classify(f'{{"north west{rest}": 1}}', f'{{"west north{rest}": 1}}') == kind


@pytest.mark.parametrize(("length", "kind"), [(200_000, "reordered"), (200_001, "edited")])
def test_words_are_seen_to_have_moved_over_200_000_characters(length, kind):
    between = filler("between", length - 11)
    assert classify(f"north {between} west", f"west {between} north") == kind


@pytest.mark.parametrize(("dropped", "kind"), [(1999, "removed"), (2000, "edited")])
def test_two_prompts_may_meet_again_within_2000_blocks(dropped, kind):
    assert first_difference([*(f"Fact {number}" for number in range(dropped)), "Rules"], ["Rules"]).kind == kind


@pytest.mark.parametrize(("copies", "removed"), [(20, 39), (21, 1)])
def test_twenty_copies_of_a_block_are_tried_as_the_place_where_two_prompts_meet(copies, removed):
    steps = [words for number in range(copies) for words in (f"Step {number}", "continue")]
    assert len(first_difference([*steps, "Done"], ["continue", "Done", "Thanks"]).old) == removed


@pytest.mark.parametrize(("rest", "kind"), [(["Be brief.", "Be kind."], "edited"), (["Be brief."], "added")])
def test_a_block_is_edited_in_place_where_two_or_more_follow_it_unchanged(rest, kind):
    assert first_difference(["Sell shoes.", *rest], ["Book trips.", *rest, "Sell shoes.", *rest]).kind == kind


def decoded(old, new):
    """How much of the old text a brief difference holds."""
    return len(first_difference([old], [new], brief=True).was)


SPACED = f"{'x' * 2039} {filler('rest', 4000)}"
"""Its first space is at byte 2048 of its block."""


@pytest.mark.parametrize(("length", "kept"), [(4072, 2039), (4071, 4071)])
def test_a_text_is_cut_after_2048_bytes_where_more_than_as_many_follow(length, kept):
    assert decoded(SPACED[:length], changed_at(SPACED[:length], 0)) == kept


@pytest.mark.parametrize(("place", "kept"), [(1526, 2039), (1527, 6040)])
def test_a_text_is_cut_only_512_bytes_or_more_after_its_last_change(place, kept):
    assert decoded(SPACED, changed_at(SPACED, place)) == kept


@pytest.mark.parametrize(("dropped", "kept"), [(1024, 2039), (1025, 6040)])
def test_a_text_is_cut_only_where_1024_bytes_of_the_new_one_remain(dropped, kept):
    assert decoded(SPACED, SPACED[dropped:]) == kept
