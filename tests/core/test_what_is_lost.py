"""Lost means that it could have been read: traffic that only looks wasteful, and waste that is easy to overlook."""

import copy
import random

import pytest

from tests.core.traffic import MARK, Log, chat, prose, request, text, tool, turns, verdict

SYSTEM = prose("system", 3000)
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD" * 400}}


def user(*blocks):
    return {"role": "user", "content": [text(each) if isinstance(each, str) else each for each in blocks]}


def reply(words="Done."):
    return {"role": "assistant", "content": [text(words)]}


def misses(log):
    return [(index, record["cause"]) for index, record in enumerate(log.records()) if record["outcome"] == "miss"]


LAYOUTS = {
    "one block": lambda found, question: request("\n\n".join([*found, question])),
    "a block each": lambda found, question: request([user(*found, question)]),
    "question first": lambda found, question: request([user(question, *found)]),
    "marked passages": lambda found, question: request([user(*found[:-1], text(found[-1], MARK), question)], mark=None),
    "in the system prompt": lambda found, question: request(
        question, [text(SYSTEM, MARK), text("\n".join(found), MARK)]
    ),
    "after examples": lambda found, question: request([user("One?"), reply(), user("\n".join([*found, question]))]),
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("chosen", "pool", "tokens"), [(4, 8, 700), (5, 7, 600), (10, 14, 300), (3, 12, 1200)])
def test_retrieved_passages_that_overlap(layout, chosen, pool, tokens):
    log, chooser, sent = Log(), random.Random(1), []
    while len(sent) < 14:
        # The very same passages in the same order are a document, which is worth a breakpoint.
        if (numbers := chooser.sample(range(pool), chosen)) not in sent:
            sent.append(numbers)
            log.send(LAYOUTS[layout]([prose(("passage", n), tokens) for n in numbers], prose(len(sent), 15)))
    assert misses(log) == []


def test_retrieved_passages_on_a_longest_prefix_cache():
    log, chooser = Log(), random.Random(2)
    for index in range(12):
        found = [prose(("passage", n), 900) for n in (index % 8, *chooser.sample(range(8, 13), 4))]
        log.openai(chat("\n".join([SYSTEM, *found]), prose(index, 15)), 7540, 2944 * bool(index))
    assert misses(log) == []


@pytest.mark.parametrize(
    "tasks", [[prose(n, 20) for n in range(3)], ["Task 1", "Task 2", "Task 3"], [prose(n, 300) for n in range(3)]]
)
@pytest.mark.parametrize(
    "opening",
    [
        lambda task: [user(prose("notes", 2000), task, prose("closing", 2500))],
        lambda task: [user(task), user(prose("closing", 4000))],
        lambda task: [user(f"{prose('notes', 2000)}\n{task}\n{prose('closing', 2500)}")],
    ],
    ids=["blocks", "messages", "one block"],
)
def test_siblings_with_a_task_of_their_own(tasks, opening):
    log = Log()
    for more in ([], [reply(), user("Go on.")]):
        for task in tasks:
            log.send(request(opening(task) + more))
    assert misses(log) == []


@pytest.mark.parametrize(("dropped", "session"), [("task", None), ("write", "s")])
def test_a_subagent_with_its_parents_prompt_and_fewer_tools(dropped, session):
    tools = [tool(name, 800) for name in ("read", dropped, "search")]
    log = Log()
    log.send(request(turns(2), tools=tools), session=session)
    log.send(request(turns(1, "errand"), tools=tools[::2]), session=session)
    log.send(request(turns(3), tools=tools), session=session)
    assert log.outcomes() == ["cold", "cold", "hit"]


@pytest.mark.parametrize("model", ["claude-sonnet-4-6", "claude-opus-4-8"])
@pytest.mark.parametrize("first", [0, 1], ids=["before the turn", "after it"])
def test_a_side_call_that_repeats_the_history(model, first):
    log = Log()
    for count in (1, 2, 3):
        side = request(turns(count, tokens=3000), prose("router", 1200), model=model)
        for body in (side, request(turns(count, tokens=3000), tools=[tool("read")]))[:: 1 - 2 * first]:
            log.send(body)
    assert misses(log) == []


@pytest.mark.parametrize("fields", [{"model": "claude-opus-4-8"}, {}])
def test_a_switch_that_also_changes_the_instructions_and_the_tools(fields):
    log = Log()
    log.send(request(turns(2), tools=[tool("shell")]))
    log.send(request(turns(3), prose("other", 2000), tools=[tool("patch"), tool("exec")], **fields))
    assert misses(log) == [(1, "model_changed" if fields else "tools_changed")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "cause"),
    [
        ({"system": f"New. {SYSTEM}"}, "system_changed"),
        ({"tools": [tool("alpha")]}, "tools_changed"),
        ({"model": "claude-opus-4-8"}, "model_changed"),
        ({"output_config": {"effort": "low"}}, "params_changed"),
    ],
)
@pytest.mark.parametrize("run", [1, 3])
def test_a_chat_that_returns_to_a_warm_variant_writes_its_turns_again(variant, cause, run):
    log = Log()
    for turn in range(4 * run):
        log.send(request(turns(turn + 1, tokens=2500), **(variant if turn // run % 2 else {})))
    assert misses(log) == [(run * each, cause) for each in (1, 2, 3)]
    assert log.records()[3 * run]["lost_tokens"] == pytest.approx(2520 * run, rel=0.05)


@pytest.mark.parametrize("edited", [1, 3])
def test_many_chats_that_say_the_same_few_words(edited):
    log, chats = Log(), [[user("Hi")] for _ in range(12)]
    for turn in range(5):
        for name, history in enumerate(chats):
            history += [reply(prose((name, turn), 2100)), user("continue")] * bool(turn)
            if turn == 4:
                log.send(request([user("Hi")]), after=1)
                history[edited] = reply(prose((name, edited // 2 + 1), 2100)[:-30])
            log.send(request(history), after=1)
    assert [cause for _, cause in misses(log)] == ["messages_changed"] * 12


def document(title, source):
    return {"type": "document", "title": title, "source": source}


PDF = {"type": "base64", "media_type": "application/pdf", "data": "UERG" * 9000}
PLAIN = {"type": "text", "media_type": "text/plain", "data": prose("contract", 4000)}


@pytest.mark.parametrize(
    ("was", "now"),
    [
        (IMAGE, text("[image removed]")),
        (IMAGE, {**IMAGE, "source": {**IMAGE["source"], "data": "WFla" * 400}}),
        (document("a.pdf", PDF), document("b.pdf", PDF)),
        (document("Draft", PLAIN), document("Final", PLAIN)),
        (document("a.pdf", PDF), text("[file removed]")),
    ],
)
@pytest.mark.parametrize("at", [0, 2, 4])
def test_a_file_in_the_history_that_is_replaced_or_renamed(was, now, at):
    log = Log()
    for count in (1, 2, 3, 4):
        messages = turns(count, tokens=2200)
        if at < len(messages):
            messages[at]["content"].insert(0, copy.deepcopy(now if count == 4 else was))
        log.send(request(messages))
    record = log.last()
    assert (*verdict(record)[:2], record["path"][:11]) == ("miss", "messages_changed", f"messages[{at}]")


@pytest.mark.parametrize("source", [PDF, PLAIN])
@pytest.mark.parametrize("questions", [("Who?", "Who?"), ("Who?", "Where?")])
def test_a_cached_document_under_a_new_title(source, questions):
    log = Log()
    for title, question in zip(("Draft", "Final"), questions, strict=True):
        log.send(request([user({**document(title, source), "cache_control": MARK}, question)], mark=None))
    assert (*verdict(log.last())[:2], log.last()["path"]) == (
        "miss",
        "messages_changed",
        "messages[0].content[0].title",
    )


@pytest.mark.parametrize(
    "heads", [("It is 14:32.", "It is 14:33."), ("Ana asks.", "Rui asks."), ("id 9f8e7d6c5b", "id 1a2b3c4d5e")]
)
@pytest.mark.parametrize("joined", [False, True])
def test_a_line_that_varies_above_a_cached_document(heads, joined):
    log, long = Log(), prose("doc", 5000)
    for head, question in zip(heads, ("Who?", "Where?"), strict=True):
        blocks = [text(f"{head}\n{long}", MARK)] if joined else [head, text(long, MARK)]
        log.send(request([user(*blocks, question)], mark=None))
    assert misses(log) == [(1, "messages_changed")]


def test_breakpoints_on_notes_that_stay_out_of_the_history():
    log = Log()
    for count in (1, 2, 3):
        log.send(request([*turns(count, tokens=2500), user(f"{9 - count} steps are left.")]))
    assert misses(log) == [(1, "breakpoint_too_late"), (2, "breakpoint_too_late")]
    assert log.last()["path"] == "messages[4].content[0]"


@pytest.mark.parametrize(("instructions", "context"), [(1500, 4000), (6000, 2500)])
def test_flat_reads_where_only_the_last_message_is_replaced(instructions, context):
    log = Log()
    for step in range(3):
        kept = [("user", prose(("step", n), 300)) for n in range(step)]
        messages = [("developer", prose("rules", instructions)), ("user", prose("context", context)), *kept]
        size, read = instructions + context + 300 * step + 30, instructions * bool(step)
        log.openai([*messages, ("user", prose(step, 30))], size, read, model="gpt-5.6-sol")
        log.lines[-1]["response"]["usage"]["prompt_tokens_details"]["cache_write_tokens"] = size - read
    assert misses(log) == [(1, "breakpoint_too_late"), (2, "breakpoint_too_late")]


def test_a_summary_that_announces_itself_is_compaction_and_one_that_rolls_on_is_not():
    def summarised(version, kept):
        return [user(prose("notes", 100), f"Summary of the conversation so far: {prose(version, 2500)}"), *kept]

    log = Log()
    log.send(request([user(prose("notes", 100), "Begin."), *turns(3)[1:]]))
    log.send(request(summarised("first", turns(3, "later")[1:])))
    log.send(request(summarised("second", turns(4, "later")[1:])))
    assert [verdict(record)[:2] for record in log.records()[1:]] == [
        ("cold", "compaction"),
        ("miss", "messages_changed"),
    ]


def responses(log, prompt, read, **body):
    log.now += 10
    counts = {"input_tokens": prompt, "input_tokens_details": {"cached_tokens": read}, "output_tokens": 5}
    response = {"id": f"resp_{len(log.lines)}", "object": "response", "model": "gpt-5.5", "usage": counts, "output": []}
    sent = {"model": "gpt-5.5", **body}
    log.lines.append(
        {"ts": log.now, "url": "https://api.openai.com/v1/responses", "request": sent, "response": response}
    )


FUNCTION = {"type": "function", "name": "read", "description": prose("read", 500)}


@pytest.mark.parametrize(
    ("again", "cause"),
    [
        ({"tools": [FUNCTION]}, "system_changed"),
        ({"instructions": SYSTEM}, "tools_changed"),
        ({"instructions": SYSTEM, "tools": [FUNCTION]}, "unexplained"),
    ],
)
def test_a_previous_response_carries_over_no_instructions_and_no_tools(again, cause):
    log = Log()
    responses(log, 6500, 0, instructions=SYSTEM, tools=[FUNCTION], input=prose("asked", 3000))
    responses(
        log, 3500 + 3000 * ("instructions" in again), 0, previous_response_id="resp_0", input="And then?", **again
    )
    assert verdict(log.last())[:2] == ("miss", cause)


@pytest.mark.parametrize(("last", "cause"), [(SYSTEM, "unexplained"), (f"14:32 {SYSTEM}", "system_changed")], ids=len)
def test_a_conversation_that_the_server_keeps(last, cause):
    log = Log()
    for turn, (instructions, read) in enumerate(((SYSTEM, 0), (SYSTEM, 5888), (last, 0))):
        for name in ("conv_1", {"id": "conv_2"}):
            fields = {"instructions": instructions, "conversation": name, "input": prose((name, turn), 3000)}
            responses(log, 6000 + 3000 * turn, read, **fields)
    assert misses(log) == [(4, cause), (5, cause)]


@pytest.mark.parametrize("models", [("claude-haiku-4-5", "claude-sonnet-4-6"), ("claude-sonnet-4-6",) * 2])
@pytest.mark.parametrize(
    ("first", "second", "tail"), [(5200, 2500, 3000), (2500, 6000, 3000), (4200, 12_000, 30), (9000, 4000, 30)]
)
def test_two_prompts_in_one_session_without_bodies(models, first, second, tail):
    log = Log()
    for turn in range(6):
        for model, size, uncached in zip(models, (first, second), (30, tail + turn % 2 * 90), strict=True):
            log.usage(size * bool(turn), size * (not turn), uncached=uncached, model=model, session=f"s{turn // 3}")
    assert misses(log) == []


@pytest.mark.parametrize("with_bodies", [True, False])
def test_a_retry_that_a_skewed_clock_puts_first(with_bodies):
    log = Log()
    for count, gap in ((1, 10), (2, 10), (2, 1)):
        line = log.send(request(turns(count, tokens=3000)), after=gap, session="s")
        if not with_bodies:
            del line["request"]
    line["ts"] -= 2
    assert misses(log) == []


@pytest.mark.parametrize("models", [("gpt-5-mini", "gpt-5"), ("deepseek-v4",) * 2])
@pytest.mark.parametrize(("head", "tail"), [(2432, 2900), (6144, 2500), (1280, 9000)])
def test_two_prompts_in_one_session_on_a_longest_prefix_cache(models, head, tail):
    log = Log()
    for turn in range(1, 7):
        log.openai([], 5230 + turn % 2 * 9, 5120, model=models[0], session=f"s{turn // 3}")
        log.openai([], head + tail + turn % 3 * 70, head, model=models[1], session=f"s{turn // 3}")
    for line in log.lines:
        del line["request"]
    assert misses(log) == []


def test_a_chat_that_bounces_between_two_prompts_without_bodies():
    log = Log()
    for turn in range(9):
        log.send(request(turns(turn + 1), f"{turn // 3 % 2} {SYSTEM}"), session="s").pop("request")
    assert misses(log) == [(3, "unexplained"), (6, "unexplained")]


def test_a_chat_that_bounces_between_two_prompts_on_a_longest_prefix_cache():
    log, said = Log(), []
    for turn, read in enumerate((0, 4480, 0, 7424, 5888, 10_496)):
        said += [*(["Done."] if turn else []), prose(turn, 1500)]
        log.openai(chat(f"{turn // 2 % 2} {SYSTEM}", *said), 4500 + 1505 * turn, read)
    assert misses(log) == [(2, "system_changed"), (4, "system_changed")]


def test_retrieval_in_a_session_without_bodies():
    log = Log()
    for index, passages in enumerate((3100, 3400, 2900, 3300, 3700, 3000)):
        log.usage(2200 * bool(index), passages + 2200 * (not index), session="s")
    assert misses(log) == []


def test_flat_reads_of_a_growing_session_without_bodies():
    log = Log()
    for turn in range(1, 5):
        log.usage(3000 * (turn > 1), 2500 * turn + 3000 * (turn == 1), session="s")
    assert misses(log) == [(turn, "unexplained") for turn in (1, 2, 3)]


def test_a_side_call_does_not_hide_the_next_turns_miss():
    log = Log()
    log.usage(0, 30_000, session="s")
    log.usage(30_000, 2000, session="s")
    log.usage(0, 0, uncached=400, model="claude-haiku-4-5", session="s")
    log.usage(0, 33_000, after=600, session="s")
    assert misses(log) == [(3, "ttl_expired")]
