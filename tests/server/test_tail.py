import json
import signal
import subprocess
import time

import pytest
from rich.cells import cell_len

from tests.server.engine import serve_page, vllm_page
from tests.server.support import CACHETOP, PATIENCE, START, append, run, transcript_line, usage_line


@pytest.mark.slow
def test_it_prints_the_backlog_in_order_of_start_and_then_follows(tail, bot, log):
    first, second, third = bot.ask(), bot.ask(), bot.ask()
    log.write_text(third + first)
    log.with_name("replica.log").write_text(second)
    running = tail(log.parent, "--json")
    running.printed(3)
    append(log, third + bot.ask(stamped=True))
    running.printed(4)
    assert (running.stop(), running.warnings, running.ids) == (0, [], bot.ids)
    assert running.lines == run("export", log.parent).stdout.splitlines()


@pytest.mark.slow
def test_a_line_says_what_happened(bot, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    result = run("tail", "-", stdin=bot.asks(2) + bot.ask(stamped=True))
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        "Sep 21 14:13:25 bot            sonnet-4-6       cold             0 of   3,007 read",
        "Sep 21 14:13:30 bot            sonnet-4-6       hit          3,005 of   3,007 read",
        "Sep 21 14:13:35 bot            sonnet-4-6       MISS             0 of   3,007 read     $0.01 wasted"
        f"  timestamp in system[0] at byte 17  {bot.ids[2]}",
    ]


@pytest.mark.slow
def test_logged_names_stay_text_and_keep_the_columns():
    names = ["\x1b[2J\nbot", "客服" * 20, "a" * 500, None]
    stdin = "".join(usage_line(f"m{n}", service=name, model=name, ts=n and START) for n, name in enumerate(names))
    stdout = run("tail", "-", stdin=stdin).stdout
    assert "\x1b" not in stdout
    assert [cell_len(line.partition(" read")[0]) for line in stdout.splitlines()] == [77] * len(names)


@pytest.mark.slow
def test_misses_and_filters(bot):
    stdin = bot.asks(2) + bot.ask(stamped=True) + usage_line("other", service="other")
    assert json.loads(run("tail", "-", "--json", "--misses", stdin=stdin).stdout)["id"] == bot.ids[2]
    assert json.loads(run("tail", "-", "--json", "--service", "other", stdin=stdin).stdout)["id"] == "other"


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_it_cleanly(tail, bot, log, scratch_temp, number):
    if signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip("this signal is ignored here")
    log.write_text(bot.ask())
    running = tail(log)
    running.printed(1)
    assert list(scratch_temp.iterdir())
    assert (running.stop(number), running.warnings, list(scratch_temp.iterdir())) == (0, [], [])


@pytest.mark.slow
@pytest.mark.parametrize("requests", [1, 2000], ids=["idle", "writing"])
def test_a_closed_pipe_ends_it_quietly(log, scratch_temp, requests):
    log.write_text("".join(usage_line(f"m{n}") for n in range(requests)))
    with subprocess.Popen([*CACHETOP, "tail", log], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(PATIENCE), process.stderr.read(), list(scratch_temp.iterdir())) == (0, b"", [])


@pytest.mark.slow
def test_a_large_backlog_comes_once_and_in_order(tail, log):
    log.write_text("".join(usage_line(f"m{n}", ts=START + n) for n in reversed(range(5200))))
    running = tail(log, "--json")
    running.printed(5200)
    assert (running.stop(), running.ids) == (0, [f"m{n}" for n in range(5200)])


@pytest.mark.slow
def test_a_growing_call_is_printed_with_its_final_count(tail, log):
    now = time.time()
    log.write_text(transcript_line("done", 400, now - 9) + transcript_line("growing", 2, now))
    running = tail(log, "--json")
    running.printed(1)
    append(log, transcript_line("growing", 750, now + 1))
    running.printed(2)
    assert [(each["id"], each["output_tokens"]) for each in running.records] == [("done", 400), ("growing", 750)]


@pytest.mark.slow
def test_the_end_of_the_input_releases_what_is_held():
    assert (
        json.loads(run("tail", "-", "--json", stdin=transcript_line("short", 2, time.time())).stdout)["id"] == "short"
    )


@pytest.mark.slow
def test_with_no_path_it_starts_from_now(tail, bot, log, tmp_path):
    database = tmp_path / "kept.db"
    log.write_text(bot.asks(12))
    run("ingest", log, "--db", database)
    text, records = tail("--db", database), tail("--db", database, "--json")
    since = tail("--db", database, "--json", "--since", "2020-01-01")
    text.printed(10), records.warned("following"), since.printed(12)
    append(log, bot.ask())
    run("ingest", log, "--db", database)
    text.printed(11), records.printed(1), since.printed(13)
    assert (len(text.lines), records.ids, since.ids) == (11, bot.ids[-1:], bot.ids)


@pytest.mark.slow
def test_each_warning_comes_once(tail, bot):
    unreported = {"prompt_tokens": 900, "completion_tokens": 4}
    running = tail("-", "--misses")
    running.send("Starting up\n")
    running.warned("nothing recognisable so far")
    running.send(bot.ask() + bot.ask()[:-40] + "\n" + usage_line("a", unreported, "qwen"))
    running.warned("report no cache counts")
    running.send(usage_line("b", unreported, "qwen"))
    assert (running.finish(), running.lines, len(running.warnings)) == (0, [], 3)
    assert running.warnings[1].startswith("cachetop: stdin:3: skipped")


@pytest.mark.slow
def test_a_flood_of_broken_lines_is_not_a_flood_of_warnings(tail):
    running = tail("-")
    running.send(usage_line("good"))
    running.printed(1)
    running.send(usage_line("bad", {"input_tokens": -1, "output_tokens": 1}) * 50)
    assert (running.finish(), len(running.warnings)) == (0, 11)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["absent.log"], "cannot read absent.log"),
        (["-"], "nothing recognisable in standard input"),
        (["-", "--metrics", "70000"], "not a port or an address"),
        (["-", "--scrape", "localhost"], "http or https URL"),
    ],
)
def test_a_wrong_call(args, words, scratch_temp):
    result = run("tail", *args, stdin="hello\n")
    assert (result.returncode, result.stdout, list(scratch_temp.iterdir())) == (2, "", [])
    assert words in result.stderr


@pytest.mark.slow
def test_a_scrape_never_mixes_with_records(bot):
    summary = "vllm server    hit ratio 60.0%, mean time to first token 200ms\n"
    with serve_page(vllm_page((60, 100, [0.2]))) as server:
        text = run("tail", "-", "--scrape", server.url, stdin=bot.ask())
        records = run("tail", "-", "--json", "--scrape", server.url, stdin=bot.ask())
    assert text.stdout.endswith(summary)
    assert records.stderr.endswith(summary)
    assert "aborted requests too, so it can differ from the log's" in text.stderr
    assert json.loads(records.stdout)["id"] == bot.ids[1]


@pytest.mark.slow
def test_a_failing_server_is_an_error_only_when_it_is_all_that_was_named(bot):
    with serve_page() as server:
        server.status = 503
        alone, beside = run("tail", "--scrape", server.url), run("tail", "-", "--scrape", server.url, stdin=bot.ask())
    assert (alone.returncode, beside.returncode, len(beside.stdout.splitlines())) == (2, 0, 1)
    assert "status 503" in alone.stderr
    assert "status 503; trying again" in beside.stderr


@pytest.mark.slow
def test_what_a_format_did_not_understand_is_said_once(tail):
    running = tail("-")
    running.send(usage_line("a"))
    running.printed(1)
    odd = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5, "cache_lent_tokens": 4}
    running.send(usage_line("b", odd) + usage_line("c", odd))
    assert (running.finish(), sum("cache_lent_tokens" in line for line in running.warnings)) == (0, 1)
