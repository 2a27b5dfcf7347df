"""`report`, `why`, `check` and `doctor`, as a user calls them."""

import json

import pytest
from rich.console import Console

from cachetop.app.options import Selection
from cachetop.app.postmortem.view import PostmortemView
from cachetop.app.traffic import read_traffic
from cachetop.explain.postmortem.load import load_postmortem
from tests.core.traffic import Log, cachetop, export, prose, report, request, text, timestamped_log, tool, turns

SYSTEM = prose("system", 3000)


@pytest.fixture
def two_services(tmp_path):
    log = timestamped_log(5, service="bot", session="bot-1")
    for count in range(1, 9):
        log.send(request(turns(count), model="claude-opus-5-5"), after=100, service="bot" if count > 4 else "agent")
    return log.write(tmp_path / "log.jsonl")


@pytest.mark.slow
def test_many_misses_at_one_place_are_one_problem(two_services):
    (problem,) = report(two_services)["problems"]
    assert problem == {
        "service": "bot",
        "cause": "system_changed",
        "kind": "timestamp",
        "path": "system[0].text",
        "misses": 4,
        "wasted_usd": pytest.approx(sum(record["wasted_usd"] for record in export(two_services))),
        "wasted_seconds": None,
        "first_seen": "2026-12-01T09:00:20.000Z",
        "last_seen": "2026-12-01T09:00:50.000Z",
        "stopped": True,
        "fix": "Take the date or time out of system[0].text and send it in the newest message.",
        "whose": "yours",
        "trigger": None,
        "contrast": None,
        "triggers": {},
        "pattern": None,
        "began_with": None,
        "fixed_in": None,
        "regression": False,
        "came_back_with": None,
        "still_in": {},
        "usd_per_month": None,
    }
    assert "timestamp in system[0]" in cachetop("report", two_services).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "requests"),
    [
        ("--service agent", 4),
        ("--service age", 0),
        ("--model claude-opus-5-5", 8),
        ("--model Sonnet", 5),
        ("--session bot", 5),
        ("--since 2026-12-01T09:00:30Z --until 2026-12-01T10:00:50+01:00", 2),
        ("--since 15m", 0),
    ],
)
def test_filters(two_services, options, requests):
    assert report(two_services, *options.split())["totals"]["requests"] == requests
    assert len(export(two_services, *options.split())) == requests


@pytest.mark.slow
def test_days_are_local_even_in_a_half_hour_zone(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "IST-5:30")
    log = Log()
    log.usage(1, 0)["ts"] = "2026-12-01T18:29:59Z"
    log.usage(2, 0)["ts"] = "2026-12-01T18:30:00Z"
    groups = report(log.write(tmp_path / "log.jsonl"))["groups"]
    assert [(group["key"], group["read_tokens"]) for group in groups] == [("2026-12-01", 1), ("2026-12-02", 2)]


@pytest.mark.slow
@pytest.mark.parametrize("by", ["model", "service", "session"])
def test_groups_add_up(two_services, by):
    result = report(two_services, "--by", by)
    assert len(result["groups"]) == 2
    assert sum(group["spend_usd"] for group in result["groups"]) == pytest.approx(result["totals"]["spend_usd"])


@pytest.mark.slow
def test_an_empty_history_says_how_to_get_data_in():
    assert "cachetop run" in cachetop("report").stdout
    assert report()["totals"]["hit_ratio"] is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("", 1),
        ("--service agent", 0),
        ("--min-hit-ratio 0.5", 0),
        ("--min-hit-ratio 0.99", 1),
        ("--max-wasted 1", 0),
        ("--max-wasted 0.01", 1),
        ("--fail-on ttl_expired", 0),
        ("--fail-on ttl_expired --fail-on system_changed", 1),
        ("--fail-on typo", 2),
        ("--min-hit-ratio 90", 2),
        ("--service absent --max-wasted 1", 3),
    ],
)
def test_check(two_services, options, status):
    assert cachetop("check", two_services, *options.split()).returncode == status


@pytest.mark.slow
def test_check_never_passes_on_what_it_cannot_know(tmp_path):
    log = timestamped_log()
    for line in log.lines:
        line["response"]["model"] = "claude-opus-5-99"
    assert cachetop("check", log.write(tmp_path / "unpriced.jsonl"), "--max-wasted", "1").returncode == 3
    assert cachetop("check").returncode == 3


@pytest.mark.slow
def test_why_in_each_form(two_services):
    result = json.loads(cachetop("why", two_services, "--json").stdout)
    assert (result["was"][:24], result["now"][:24]) == ("Now: 2026-06-21 14:32:33", "Now: 2026-06-21 14:32:44")
    assert result["summary"].startswith("A timestamp in the system prompt cost 3,0")
    assert "Seen 4 times" in result["summary"]
    assert "14:32:44⏎" in cachetop("why", two_services, "--id", result["id"][:12]).stdout
    assert "3a 34 34" in cachetop("why", two_services, "--hex").stdout
    assert "+ Now: 2026-06-21 14:32:44" in cachetop("why", two_services, "--markdown").stdout
    assert cachetop("why", two_services, "--id", "absent").returncode == 2
    assert "No miss" in cachetop("why", two_services, "--service", "agent").stdout


@pytest.mark.slow
@pytest.mark.parametrize("form", [[], ["--json"], ["--markdown"], ["--hex"]])
def test_redact_leaves_out_all_prompt_text(tmp_path, form):
    log = Log()
    for count, days in ((1, "integer"), (2, "number")):
        secret = tool("mcp__payroll__lookup")
        secret["input_schema"]["properties"]["salary"] = {"type": days}
        log.send(request(turns(count), f"14:32:0{count} {SYSTEM}", tools=[secret]))
    shown = cachetop("why", log.write(tmp_path / "log.jsonl"), "--redact", *form).stdout
    assert "tools[0].input_schema" in shown
    assert not [word for word in ("payroll", "salary", "14:32", "lantern", "integer") if word in shown]


def postmortem(log, tmp_path):
    with read_traffic(Selection((str(log.write(tmp_path / "log.jsonl")),))) as traffic:
        return load_postmortem(traffic.queries, log.lines[-1]["response"]["id"])


def changed(excerpt):
    return [span.text for span in excerpt.spans if span.changed]


def test_later_differences_are_stepped_through(tmp_path):
    log = Log()
    for count, (second, trace, order) in enumerate((("07", "abcdef", 1), ("41", "fedcba", -1)), 1):
        tools = [tool("mcp__shop__find"), tool("mcp__shop__buy"), tool("clock")][::order]
        log.send(request(turns(count), f"14:32:{second} {prose('big', 250_000)} é trace {trace}.", tools=tools))
    post = postmortem(log, tmp_path)
    assert [(step.path, step.kind) for step in post.steps] == [
        ("tools[0]", "reordered"),
        ("system[0].text", "timestamp"),
        ("system[0].text", "edited"),
    ]
    assert [changed(step.now) for step in post.steps] == [["clock", "mcp__shop__find"], ["41"], ["fedcba"]]
    assert post.steps[2].offset == log.lines[1]["request"]["system"][0]["text"].encode().index(b"fedcba")
    assert [(group.name, group.tools) for group in post.map.tool_groups] == [("mcp shop", 2), ("own tools", 1)]


@pytest.mark.parametrize(
    ("lead", "width", "was"),
    [
        ("Now ", 40, "Now 14:32:07 " + "z" * 21 + "…"),
        ("a" * 100 + " ", 80, "…" + "a" * 29 + " 14:32:07 " + "z" * 34 + "…"),
        ("東" * 100 + " ", 80, "…" + "東" * 14 + " 14:32:07 " + "z" * 35 + "…"),
        ("a" * 100 + " ", 120, "…" + "a" * 41 + " 14:32:07 " + "z" * 47 + "…"),
    ],
    ids=["end cut", "both ends cut", "wide characters", "fits"],
)
def test_each_side_of_a_difference_is_cut_to_one_line_round_the_byte(tmp_path, lead, width, was):
    log = Log()
    for count, second in enumerate(("07", "41"), 1):
        log.send(request(turns(count), f"{lead}14:32:{second} {'z' * 100} {SYSTEM}"))
    console = Console(width=width, color_system=None)
    with console.capture() as shown:
        console.print(PostmortemView(postmortem(log, tmp_path), step=0))
    assert f"\nwas  {was}\nnow  {was.replace(':07', ':41')}\n\n" in shown.get()


def test_a_ruled_line_after_a_change_is_no_further_difference(tmp_path):
    log = Log()
    for count, second in enumerate(("07", "41"), 1):
        log.send(request(turns(count), f"Now 14:32:{second}\n{'=' * 80}\n{SYSTEM}"))
    assert [changed(step.now) for step in postmortem(log, tmp_path).steps] == [["41"]]


@pytest.mark.slow
def test_invisible_characters_are_shown(tmp_path):
    log = Log()
    for count, gap in enumerate((" ", "\u00a0\u200b"), 1):
        log.send(request(turns(count), f"Be{gap}brief. {SYSTEM}"))
    assert "Be⟨U+00A0⟩⟨U+200B⟩brief" in cachetop("why", log.write(tmp_path / "log.jsonl")).stdout


def test_an_image_shows_as_a_hash_and_a_size(tmp_path):
    log = Log()
    for count, data in enumerate(("QUJD" * 4000, "WFla" * 5000), 2):
        messages = turns(count)
        messages[0]["content"].insert(0, {"type": "image", "source": {"type": "base64", "data": data}})
        log.send(request(messages))
    (step, *_) = postmortem(log, tmp_path).steps
    assert (step.path, step.offset) == ("messages[0].content[0].source.data", None)
    assert ("12,000 bytes" in step.was.text, "15,000 bytes" in step.now.text, "WFla" in step.now.text) == (
        True,
        True,
        False,
    )


def test_a_cause_with_no_diff_has_a_gauge(tmp_path):
    log = Log()
    log.send(request(turns(1)))
    log.send(request(turns(2)), after=370)
    assert [measure.spelled for measure in postmortem(log, tmp_path).gauge] == ["6m 10s", "5m"]


@pytest.mark.parametrize(("model", "advised"), [("claude-opus-5-5", True), ("claude-sonnet-5", False)])
def test_a_system_message_is_advised_only_where_the_model_accepts_one(tmp_path, model, advised):
    log = Log()
    log.send(request(turns(1), model=model))
    log.send(request(turns(2), [text(f"{SYSTEM} Be brief.", {"type": "ephemeral"})], model=model))
    assert ('role: "system"' in postmortem(log, tmp_path).fix) == advised


@pytest.mark.slow
def test_a_transcripts_evidence_is_given(tmp_path):
    def answer(index, read, version):
        usage = {
            "input_tokens": 3,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": 40_000,
            "output_tokens": 9,
        }
        message = {"id": f"msg_{index}", "model": "claude-opus-5-5", "usage": usage}
        return {"type": "assistant", "timestamp": f"2026-12-01T09:00:0{index}Z", "version": version, "message": message}

    found = {"type": "user", "message": {"content": [{"type": "tool_result", "content": [{"type": "tool_reference"}]}]}}
    log = Log()
    log.lines = [
        {"parentUuid": None, "sessionId": "s", **line} for line in (answer(1, 0, "2.1.1"), found, answer(2, 0, "2.1.2"))
    ]
    shown = " ".join(cachetop("why", log.write(tmp_path / "log.jsonl")).stdout.split())
    for phrase in ("tools (inferred)", "after a client upgrade", "2.1.1 to 2.1.2", "No prompt bytes were captured"):
        assert phrase in shown


@pytest.mark.slow
def test_doctor_lists_what_was_read_and_skipped(two_services, tmp_path):
    with two_services.open("a") as file:
        file.write('{"ts": 1, "response": {"usage\n')
    (tmp_path / "notes.log").write_text("hello\n")
    shown = cachetop("doctor", tmp_path).stdout
    for phrase in ("exchange log; 14 lines read, 1 skipped", "prompt bytes in 13", "line 14:", "nothing recognisable"):
        assert phrase in shown


@pytest.mark.parametrize("arguments", ["reprot", "--since 1h report"])
def test_a_misplaced_or_misspelt_command_is_not_taken_for_a_path(arguments):
    done = cachetop(*arguments.split())
    assert (done.returncode, "`cachetop report" in done.stderr) == (2, True)
