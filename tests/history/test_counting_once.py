"""A call counts once however many witnesses it has, and two calls stay two however alike they are."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from cachetop.domain.calls.same_call import AGENT_LOG_SECONDS, CLOCK_SECONDS, UNTIMED_SECONDS
from cachetop.ingest.counting_once import LONGEST_CALL_SECONDS
from tests.core.traffic import MODEL, START, report, write_lines
from tests.formats.logs import codex_usage, rollout_line, token_count
from tests.history.traffic import collect
from tests.history.witnesses import (
    ANTHROPIC,
    Billed,
    call_named,
    client,
    event,
    hook,
    iso,
    plain_line,
    span,
    stored,
    telemetry,
    transcript,
    usage_line,
)

pytestmark = pytest.mark.slow

CALL, OTHER = Billed(), Billed("b")
TOKENS = ("uncached_tokens", "read_tokens", "write_tokens", "output_tokens")


@pytest.fixture
def count(tmp_path_factory):
    """The calls in these logs, which must be the same in every order, read together or each after a restart."""

    def count(*logs):
        results = []
        for order in permutations([each if isinstance(each, list) else [each] for each in logs]):
            for runs in ([order], [[log] for log in order]):
                folder = tmp_path_factory.mktemp("logs")
                results.append(stored(str(folder / "one.db"), folder, *runs))
        assert all(each == results[0] for each in results)
        return results[0]

    return count


def bill(record):
    return tuple(record[name] for name in TOKENS)


@pytest.mark.parametrize(
    "witnesses",
    [
        (client, hook),
        (hook, usage_line),
        (hook, plain_line),
        (usage_line, plain_line),
        (transcript, telemetry),
        (span, event),
        (span, hook),
        (client, hook, usage_line),
        (transcript, telemetry, hook),
    ],
    ids=lambda witnesses: "+".join(each.__name__ for each in witnesses),
)
def test_witnesses_of_one_call(count, witnesses):
    (record,) = count(*(each(CALL) for each in witnesses))
    assert bill(record) == (3, 9000, 300, 40)


def test_the_provider_gives_model_and_bytes_and_the_user_gives_the_names(db, tmp_path):
    (record,) = stored(db, tmp_path, [[client(CALL)]], [[hook(CALL, call_site="router.py:1")]])
    call = call_named(db, "msg_a")
    assert (record["model"], record["service"], record["session"]) == (MODEL, "shop", "s1")
    assert (call.details.call_site, b"As it was sent." in call.prompt.blocks[0].data) == ("shop.py:7", True)


def test_the_transcript_gives_the_ttl_that_telemetry_lacks(count):
    assert count(transcript(CALL), telemetry(CALL))[0]["spend_usd"] == count(transcript(CALL))[0]["spend_usd"]


def test_telemetry_counts_the_output_that_a_transcript_had_not(count):
    unfinished = transcript(CALL._replace(output=2), stop_reason=None, content=[{"type": "text", "text": "ab " * 99}])
    assert [bill(each) for each in count(unfinished, telemetry(CALL))] == [(3, 9000, 300, 40)]


def test_a_transcripts_last_line_joins_two_stored_calls(db, tmp_path):
    runs = [[[transcript(CALL._replace(output=35))]], [[telemetry(CALL)]]]
    assert len(stored(db, tmp_path, *runs)) == 2
    assert [bill(each) for each in stored(db, tmp_path, [[transcript(CALL)]], runs[0])] == [(3, 9000, 300, 40)]


def test_a_gateway_that_passes_the_id_on_and_edits_the_bytes(count):
    edited = hook(CALL, "http://127.0.0.1:8000/v1/messages")
    asked = hook(CALL._replace(seconds=6.1), "http://127.0.0.1:4000/v1/messages", service="shop")
    asked["request"] = {"model": "smart", "messages": [{"role": "user", "content": "a"}]}
    assert [(each["id"], each["service"]) for each in count(asked, edited)] == [("msg_a", "shop")]


@pytest.mark.parametrize(
    "records",
    [
        (hook(CALL), hook(OTHER)),
        (client(CALL), client(OTHER)),
        (span(CALL), span(OTHER)),
        (transcript(CALL), transcript(OTHER)),
        (transcript(CALL), hook(OTHER)),
        (hook(CALL), hook(OTHER, "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/invoke")),
        (hook(CALL), client(CALL, "https://api.openai.com/v1/chat/completions")),
        (client(CALL, "http://vllm-0:8000/v1/chat/completions"), client(OTHER, "http://vllm-1:8000/v1/chat/completions")),
        (hook(CALL, "http://gateway:4000/v1/messages"), client(CALL)),
        (hook(CALL._replace(seconds=7), ANTHROPIC), client(CALL)),
        (hook(CALL), usage_line(CALL._replace(output=41))),
        (hook(CALL), usage_line(CALL._replace(read=8999, write=301))),
    ],
    ids=[
        "a fan-out", "a fan-out through a gateway", "two spans", "two sessions", "two response ids", "two providers",
        "two providers in two APIs", "two replicas", "two APIs of one server", "a provider that outlasts its gateway",
        "another output", "another read",
    ],
)  # fmt: skip
def test_two_calls(count, records):
    assert len(count(*records)) == 2


def untimed_hook(call):
    return hook(call, duration_ms=None)


@pytest.mark.parametrize(
    ("first", "second", "edge"),
    [
        (hook(CALL), lambda late: usage_line(CALL, time=CALL.ts + CALL.seconds + late), CLOCK_SECONDS),
        (hook(CALL), lambda late: usage_line(CALL, time=CALL.ts - late), CLOCK_SECONDS),
        (untimed_hook(CALL), lambda late: usage_line(CALL, time=CALL.ts + late), UNTIMED_SECONDS),
        (usage_line(CALL, time=CALL.ts), lambda late: usage_line(CALL, event="x", time=CALL.ts + late), CLOCK_SECONDS),
        (telemetry(CALL), lambda late: transcript(CALL) | {"timestamp": iso(CALL.ts - late)}, AGENT_LOG_SECONDS),
    ],
)
def test_times_at_their_edges(count, first, second, edge):
    assert [len(count(first, second(edge + beyond))) for beyond in (-0.1, 0.1)] == [1, 2]


def test_a_witness_that_ends_in_the_next_hour_is_found(count):
    long = Billed(after=3599.5, seconds=LONGEST_CALL_SECONDS - 1)
    assert len(count(hook(long), usage_line(long, time=long.ts))) == 1


@pytest.mark.parametrize("order", [1, -1])
def test_records_with_no_time_coincide_with_their_neighbour_alone(count, order):
    answer, line = {"event": "answer", "body": hook(CALL)["response"]}, {"event": "bill", "usage": CALL.usage}
    between = {"event": "bill", "usage": OTHER._replace(output=9).usage}
    assert len(count([answer, line][::order])) == 1
    assert len(count([answer, between, line][::order])) == 3
    assert len(count([answer | {"time": START}, line][::order])) == 1


def test_a_fan_out_with_two_witnesses_each_and_read_again(db, tmp_path):
    calls = [Billed(f"n{number}") for number in range(60)]
    logs = [[witness(call) for call in calls] for witness in (client, hook, usage_line)]
    assert len(stored(db, tmp_path, logs[:1], [logs[1][:25]], logs[1:])) == 60
    assert len(stored(db, tmp_path, logs, logs[::-1])) == 60


@pytest.mark.parametrize("seed", range(6))
def test_any_witnesses_in_any_batches_give_each_call_once(db, tmp_path, seed):
    chooser = random.Random(seed)
    calls = [
        Billed(f"n{at}", at * 13 + chooser.random(), chooser.uniform(1, 9), chooser.choice((0, 9000)), 300, 40 + at % 3)
        for at in range(40)
    ]
    records = [
        witness(call)
        for call in calls
        for witness in [hook, *chooser.sample((client, usage_line, span, event), chooser.randrange(5))]
    ]
    records += chooser.sample(records, 20)
    chooser.shuffle(records)
    cuts = [0, *sorted(chooser.sample(range(1, len(records)), 5)), len(records)]
    runs = [[[record] for record in records[start:end]] for start, end in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
    found = stored(db, tmp_path, *runs)
    assert [(each["id"], *bill(each)) for each in found] == [
        (f"msg_{call.name}", 3, call.read, call.write, call.output) for call in calls
    ]


def test_collectors_that_run_side_by_side_each_bring_a_witness(url, tmp_path):
    calls = [Billed(f"n{at}", at + 0.25, output=40 + at) for at in range(300)]
    paths = [write_lines(tmp_path / f"{each.__name__}.log", map(each, calls)) for each in (client, hook, usage_line)]
    collect(url, write_lines(tmp_path / "first.log", [hook(Billed("first", -99))]))
    with ThreadPoolExecutor(len(paths)) as pool:
        list(pool.map(lambda path: collect(url, path), paths))
    assert len(stored(url, tmp_path)) == 301


ROLLOUT = [
    rollout_line("session_meta", 0, id="t1", cwd="/srv/shop"),
    rollout_line("turn_context", 0, model="gpt-5"),
    token_count(10, 2000, 2000),
    token_count(20, 3000, 5000),
]


def exec_output(thread):
    return [{"type": "thread.started", "thread_id": thread}, {"type": "turn.completed", "usage": codex_usage(5000, 10)}]


def test_a_total_yields_to_its_threads_own_calls_and_no_others(count):
    assert count(ROLLOUT, exec_output("t1")) == count(ROLLOUT)
    assert len(count(ROLLOUT, exec_output("t2"))) == 3


def test_the_result_of_a_run_yields_to_its_transcript(count):
    result = {"type": "result", "session_id": "s1", "usage": Billed(read=18_000, output=80).usage}
    calls = [transcript(CALL), transcript(OTHER._replace(after=9))]
    assert len(count(calls, result)) == 2
    assert len(count(calls, result | {"time": START - 600})) == 3


FIRST, SECOND = Billed("a", 1.25, 2), Billed("b", 4.25, 2, output=7)
BOTH = Billed("both", 0.25, 7, read=18_003, write=600, output=47)


def test_a_parent_span_yields_to_its_children(count):
    children = [span(each, parent="above", trace="t") for each in (FIRST, SECOND)]
    assert count(*children, span(BOTH, "above", trace="t")) == count(children)
    assert len(count(children[0], span(FIRST, "above", trace="t"))) == 1


def test_a_grandparent_is_known_by_its_sum_after_a_restart(db, tmp_path):
    children = [span(each, parent=f"step-{each.name}", trace="t") for each in (FIRST, SECOND)]
    assert len(stored(db, tmp_path, [children], [[span(BOTH, "top", trace="t")]])) == 2
    assert len(stored(db, tmp_path, [[span(BOTH._replace(output=48), "beside", trace="t")]])) == 3


def test_a_parent_that_comes_first_yields_through_spans_with_no_usage(count):
    steps = [span(each, f"step-{each.name}", "top", "t", counts=False) for each in (FIRST, SECOND)]
    children = [span(each, parent=f"step-{each.name}", trace="t") for each in (FIRST, SECOND)]
    assert [each["output_tokens"] for each in count([span(BOTH, "top", trace="t"), *steps, *children])] == [40, 7]


@pytest.mark.parametrize("stamp", [{"time": START}, {}])
def test_equal_lines_of_two_hosts_are_two_calls_and_those_of_a_copy_are_not(db, tmp_path, stamp):
    line = {"model": MODEL, "usage": CALL.usage} | stamp
    logs = [[{"msg": f"{host} has started"}, line, line] for host in "ab"]
    assert len(stored(db, tmp_path, logs)) == 4
    assert len(stored(db, tmp_path, logs[::-1], [logs[0][:2]])) == 4


def test_hosts_that_start_with_one_banner_are_told_apart_by_their_first_calls(count):
    shared = {"time": START + 60, "usage": CALL.usage}
    logs = [[{"msg": "started"}, {"time": START + at, "usage": Billed(output=at).usage}, shared] for at in (1, 9)]
    assert len(count(*logs)) == 4


def test_files_in_two_folders_that_are_taken_for_copies_are_named(tmp_path):
    for host in "ab":
        (tmp_path / host).mkdir()
        write_lines(tmp_path / host / "app.log", [usage_line(CALL, time=START)])
    found = report(tmp_path)
    assert found["totals"]["requests"] == 1
    assert any(each.startswith("app.log and 1 more file: they begin alike") for each in found["warnings"])


@pytest.mark.parametrize("url", [None, ANTHROPIC])
def test_the_hook_beside_an_exchange_log_that_the_program_writes(count, url):
    assert len(count(hook(CALL, v=1), {"ts": CALL.ts, "url": url, "response": CALL.usage})) == 1


def test_an_excerpt_is_a_copy_where_its_times_are_too_fine_to_recur(count):
    assert len(count([{"msg": "started"}, usage_line(CALL)], [usage_line(CALL)])) == 1


def test_the_collectors_host_tells_identical_logs_apart(db, tmp_path):
    for host in ("a", "b", "a"):
        found = stored(db, tmp_path, [[usage_line(CALL)]], labels=(("host", host),))
    assert sorted(each["labels"]["host"] for each in found) == ["a", "b"]
