"""Each threshold in `domain/matching`, with an input just on either side of it."""

from zlib import crc32

import pytest

from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.matching.index import server_keys
from cachetop.domain.matching.landmarks import are_strangers, preamble_landmarks
from cachetop.domain.matching.small_changes import resumes_after_a_small_change
from tests.core.traffic import request, text
from tests.thresholds.sized import (
    block,
    changed_at,
    dialogue,
    filler,
    last_cause,
    last_verdict,
    marked_last,
    reworded,
    sentences,
    weighing,
)

DOCUMENT = filler("document", 10_000)


def chat_request(*said):
    return request(dialogue(*said), "")


def asking(question, *parts):
    """One message: the parts, with a breakpoint on the last, and then a question."""
    return request([{"role": "user", "content": [*marked_last(*parts), text(question)]}], "", mark=None)


def after_a_head(*parts):
    """One message with no breakpoint, after a cached system prompt of 2,000 tokens."""
    return request(dialogue([*parts]), filler("head", 8000), mark=None)


def repeating(repeat, rest, requests=2):
    """Requests that share `repeat` tokens after the head, and then have `rest` tokens of their own."""
    return [after_a_head(filler("repeat", repeat * 4), filler(seed, rest * 4)) for seed in range(requests)]


def hash_of(sentence):
    return crc32(sentence.replace(" ", "").encode())


def with_middle(seed, pieces):
    """A long block whose middle window has no sentences but these."""
    return block(filler((seed, "head"), 2000) + ".".join(pieces).center(2000, ".") + filler((seed, "tail"), 2000))


@pytest.mark.parametrize(("between", "cause"), [(3, "system_changed"), (4, None)])
def test_a_call_is_found_among_the_latest_four_under_a_key(between, cause):
    systems = [rules := filler("rules", 3000), *(filler(seed, 3000) for seed in range(between)), reworded(rules)]
    bodies = [request(f"Question {at}", system, model="claude-sonnet-5-5") for at, system in enumerate(systems)]
    assert last_cause(*bodies) == cause


@pytest.mark.parametrize(("read", "keys"), [(1, 8), (0, 1)])
def test_a_servers_reader_takes_all_eight_of_its_keys_and_any_other_call_takes_one(read, keys):
    assert len(set(server_keys(Call(id="a", usage=Usage(100, read), provider="self-hosted")))) == keys


@pytest.mark.parametrize(("short", "cause"), [(11, "messages_changed"), (12, None)])
def test_an_edited_chat_that_ends_like_others_is_found_by_a_long_block_among_its_last_twelve(short, cause):
    later = [filler("reply", 400), [*(f"Note {number}" for number in range(short - 1)), "continue"]]
    others = [chat_request(f"Task {number}", "Done.", "continue") for number in range(4)]
    edited = chat_request("Cleared.", *later, "Done.", "Why?")
    assert last_cause(chat_request(DOCUMENT, *later), *others, edited, session=None) == cause


@pytest.mark.parametrize(("missing", "is_found"), [(1, True), (2, False)])
def test_a_chat_that_opens_like_others_is_found_with_one_turn_missing_from_the_log(missing, is_found):
    opening = ["Hi", "Hello.", "Plan my trip"]
    others = [chat_request("Hi", "Hello.", f"Task {number}") for number in range(4)]
    later = [words for turn in range(missing + 1) for words in (f"Reply {turn}", f"Question {turn}")]
    verdict = last_verdict(chat_request(*opening), *others, chat_request(*opening, *later), session=None)
    assert (verdict.against == "0") == is_found


@pytest.mark.parametrize(("weight", "are_told_apart"), [(4609, True), (4608, False)])
def test_texts_are_told_apart_by_windows_once_they_are_longer_than_three_of_1536_bytes(weight, are_told_apart):
    assert are_strangers(block(weighing("a", weight)), block(weighing("b", weight))) == are_told_apart


@pytest.mark.parametrize(("weight", "are_told_apart"), [(9217, False), (9216, True)])
def test_the_inner_window_starts_at_byte_6144_of_a_text_of_over_9216(weight, are_told_apart):
    texts = [filler(seed, 6135) + filler("same", 1536) + weighing(seed * 2, weight - 7671) for seed in "ab"]
    assert are_strangers(*map(block, texts)) == are_told_apart


@pytest.mark.parametrize(
    ("was", "now", "is_resent"),
    [("\n", "\r\n", True), (" ", "", True), ("é", "e\u0301", True), ("\na", "\nb", False)],
)
def test_a_text_that_parts_at_a_letter_is_not_respelled_but_one_that_parts_within_an_escape_may_be(was, now, is_resent):
    paragraphs = [filler(seed, 3000 if seed % 2 else 420) for seed in range(6)]
    assert resumes_after_a_small_change(*([block(gap.join(paragraphs))] for gap in (was, now))) == is_resent


@pytest.mark.parametrize(("dropped", "is_found"), [(2, True), (3, False)])
def test_a_short_text_is_found_by_any_of_its_three_smallest_hashes(dropped, is_found):
    pieces = sorted(sentences("rules", 20), key=hash_of)
    old, new = (set(preamble_landmarks(block(".".join(kept)))) for kept in (pieces, pieces[dropped:]))
    assert bool(old & new) == is_found


@pytest.mark.parametrize(("dropped", "is_found"), [(1, True), (2, False)])
def test_a_long_text_with_new_ends_is_found_by_either_of_the_two_smallest_hashes_in_its_middle(dropped, is_found):
    pieces = sorted(sentences("rules", 20), key=hash_of)
    old, new = with_middle("a", pieces), with_middle("b", pieces[dropped:])
    assert bool({*preamble_landmarks(old)} & {*preamble_landmarks(new)}) == is_found


@pytest.mark.parametrize(("count", "letters", "is_landmark"), [(3, 13, True), (3, 12, False), (2, 13, False)])
def test_a_window_is_named_by_a_sentence_where_it_has_three_of_over_twelve_letters(count, letters, is_landmark):
    pieces = [sentence.replace(" ", "")[:letters] for sentence in sentences("rules", count)]
    assert (min(map(hash_of, pieces)) in preamble_landmarks(with_middle("a", pieces))) == is_landmark


@pytest.mark.parametrize(("shared", "cause"), [(10_001, "breakpoint_too_late"), (10_000, None)])
def test_a_text_is_a_document_before_a_question_where_over_half_of_it_is_shared(shared, cause):
    asked = [filler("document", shared) + filler(seed, 20_000 - shared).upper() for seed in "ab"]
    assert last_cause(*(request(words, "") for words in asked)) == cause


@pytest.mark.parametrize(("notes", "cause"), [(3, "messages_changed"), (4, None)])
def test_turns_in_common_are_a_history_where_the_old_question_is_among_the_users_last_four_blocks(notes, cause):
    dropped, kept = [filler(turn, 300) for turn in range(6)], [DOCUMENT, filler("reply", 300)]
    question, last = filler("question", 300), [*(f"Note {number}" for number in range(notes)), "Why?"]
    old, new = chat_request(*dropped, *kept, question), chat_request(*kept, f"{question}?", "Yes.", last)
    assert last_cause(old, new) == cause


@pytest.mark.parametrize(("shared", "cause"), [(10_500, "breakpoint_too_late"), (9500, None)])
def test_that_half_is_of_characters_though_the_rest_has_three_bytes_to_each(shared, cause):
    asked = [filler("document", shared) + sign * (20_000 - shared) for sign in "東京"]
    assert last_cause(*(request(words, "") for words in asked)) == cause


@pytest.mark.parametrize(("question", "cause"), [("Who?", "messages_changed"), ("Why?", None)])
def test_two_of_the_users_blocks_in_common_are_a_history_and_a_closing_note_alone_is_not(question, cause):
    note = filler("note", 300)
    old, new = chat_request(DOCUMENT, "Yes.", ["Who?", note]), chat_request("Cleared.", "No.", [question, note])
    assert last_cause(old, new) == cause


@pytest.mark.parametrize(("common", "cause"), [(294, "no_breakpoint"), (306, None)])
def test_a_repeat_is_retrieved_where_a_third_request_has_over_a_tenth_of_its_first_block(common, cause):
    passages = filler("passages", 3000)
    third = after_a_head(passages[:common] + filler("other", 3000 - common), "How?")
    assert last_cause(third, *(after_a_head(passages, DOCUMENT, question) for question in ("Who?", "Why?"))) == cause


@pytest.mark.parametrize(("requests", "cause"), [(3, "no_breakpoint"), (2, None)])
def test_a_repeat_before_much_else_is_meant_once_two_earlier_requests_have_it(requests, cause):
    assert last_cause(*repeating(5000, 3000, requests)) == cause


@pytest.mark.parametrize(("rest", "cause"), [(285, "no_breakpoint"), (305, None)])
def test_what_follows_a_repeat_is_a_question_where_it_is_under_a_tenth_as_long(rest, cause):
    assert last_cause(*repeating(3000, rest)) == cause


@pytest.mark.parametrize(("rest", "cause"), [(1220, "no_breakpoint"), (1270, None)])
def test_a_repeat_is_meant_where_it_is_four_times_as_long_as_what_follows(rest, cause):
    assert last_cause(*repeating(5000, rest)) == cause


@pytest.mark.parametrize(("repeat", "cause"), [(4100, "no_breakpoint"), (3900, None)])
def test_a_repeat_before_more_than_a_question_counts_from_twice_the_cached_head(repeat, cause):
    assert last_cause(*repeating(repeat, 800)) == cause


@pytest.mark.parametrize(("title", "cause"), [(400, "messages_changed"), (401, None)])
def test_a_document_is_lost_to_a_change_of_up_to_400_bytes_before_it(title, cause):
    assert last_cause(asking("Who?", "A" * title + DOCUMENT), asking("Why?", "B" * title + DOCUMENT)) == cause


@pytest.mark.parametrize(("equal", "cause"), [(64, "messages_changed"), (63, None)])
def test_a_document_resumes_where_64_bytes_agree_after_the_room_for_a_small_change(equal, cause):
    edited = changed_at(DOCUMENT, 8500, 8900 + equal)
    assert last_cause(asking("Who?", DOCUMENT), asking("Why?", edited)) == cause


@pytest.mark.parametrize(("run", "cause"), [(8100, "messages_changed"), (7900, None)])
def test_a_document_is_the_same_one_where_four_fifths_of_it_follow_the_change(run, cause):
    assert last_cause(asking("Who?", DOCUMENT), asking("Why?", changed_at(DOCUMENT, 0, run))) == cause


@pytest.mark.parametrize(("digits", "cause"), [(8, "messages_changed"), (7, None)])
def test_a_value_of_eight_characters_before_a_document_is_an_id_and_a_shorter_one_is_the_task(digits, cause):
    assert last_cause(*(chat_request([f"Ticket {digit * digits}", DOCUMENT]) for digit in "47")) == cause


@pytest.mark.parametrize(("notes", "cause"), [(2, "messages_changed"), (3, None)])
def test_a_document_is_looked_for_in_four_blocks_from_the_change_on(notes, cause):
    parts = [*(f"Note {number}" for number in range(notes)), DOCUMENT]
    assert last_cause(asking("Who?", "It is 14:32.", *parts), asking("Why?", "It is 14:33.", *parts)) == cause
