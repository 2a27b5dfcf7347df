import json
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest

from cachetop.app.tailing.metrics import LONGEST_LABEL, MOST_PAIRS
from tests.server.support import PATIENCE, START, Bot, append, eventually, program, run, usage_line

pytestmark = pytest.mark.slow

RULES = Path(__file__).parents[2] / "docs" / "alerts.yml"
REPORTED = {
    **{name: f"cachetop_{name}" for name in ("requests", "unpriced_requests", "misses")},
    **{f"{name}_usd": f"cachetop_{name}_usd" for name in ("spend", "saved", "wasted")},
    **{f"{name}_tokens": f'cachetop_tokens{{class="{name}"}}' for name in ("uncached", "read", "write", "output")},
}


def values(samples, name, **labels):
    return [each.value for each in samples if each.name == f"cachetop_{name}" and labels.items() <= each.labels.items()]


@contextmanager
def prometheus(folder, collectors):
    """Yields a function that answers an instant query, by service."""
    targets = [collector.metrics_url.split("/")[2] for collector in collectors]
    job = {"job_name": "cachetop", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job], "rule_files": [str(RULES)]}))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def query(expression):
        assert server.poll() is None, (folder / "prometheus.log").read_text()
        try:
            with urlopen(f"http://{address}/api/v1/query?{urlencode({'query': expression})}", timeout=PATIENCE) as page:
                return {
                    row["metric"].get("service"): float(row["value"][1]) for row in json.load(page)["data"]["result"]
                }
        except OSError:
            return {}

    with (
        (folder / "prometheus.log").open("w") as output,
        subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder, stderr=output) as server,
    ):
        try:
            yield query
        finally:
            server.kill()


def test_prometheus_sums_two_collectors_to_the_report(tail, tmp_path):
    program("prometheus")
    logs, support = [tmp_path / "a.log", tmp_path / "b.log"], Bot("support")
    search = Bot("search", "claude-opus-5-5", size=30_000)
    logs[0].write_text(support.asks(3) + support.ask(stamped=True) + usage_line("x", model="own", service="support"))
    logs[1].write_text(usage_line("y", service="support") + search.asks(2))
    collectors = [tail(log, "--metrics", 0) for log in logs]
    with prometheus(tmp_path, collectors) as query:
        collectors[1].printed(3)
        append(logs[1], search.ask(after=400))
        groups = json.loads(run("report", *logs, "--by", "service", "--json").stdout)["groups"]
        eventually(lambda: query("sum(cachetop_requests)") == {None: 9})
        for field, series in REPORTED.items():
            expected = {group["key"]: group[field] for group in groups}
            assert query(f"sum by (service) ({series})") == pytest.approx(expected, abs=1e-8), field
        ratio = 'sum by (service) (cachetop_tokens{class="read"}) / sum by (service) (cachetop_reported_prompt_tokens)'
        assert query(ratio) == pytest.approx({group["key"]: group["hit_ratio"] for group in groups})
        assert query('sum by (service) (cachetop_misses{cause="system_changed"})') == {"support": 1, "search": 0}
        assert query('sum by (service) (cachetop_misses{cause="ttl_expired"})') == {"support": 0, "search": 1}


@pytest.mark.parametrize("args", [("check", "rules", RULES), ("test", "rules", Path(__file__).with_name("alerts.yml"))])
def test_promtool_accepts_the_rules_and_sees_them_fire(args):
    result = subprocess.run([program("promtool"), *args], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_promtool_accepts_the_page_which_holds_no_prompt_text(tail, bot, log):
    log.write_text(bot.ask() + bot.ask(stamped=True))
    running = tail(log, "--metrics", 0)
    running.printed(2)
    assert running.metrics_url.startswith("http://127.0.0.1:")
    with urlopen(running.metrics_url) as response:
        page = response.read().decode()
    result = subprocess.run([program("promtool"), "check", "metrics"], input=page, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert {label for sample in running.metrics() for label in sample.labels} == {"service", "model", "class", "cause"}
    assert "You are" not in page


def test_a_late_line_moves_a_miss_to_its_true_cause(tail, bot, log):
    first, late, last = bot.ask(), bot.ask(after=200), json.loads(bot.ask(after=200))
    last["response"]["usage"] = json.loads(first)["response"]["usage"]
    log.write_text(first + json.dumps(last) + "\n")
    running = tail(log, "--metrics", "127.0.0.1:0")
    running.printed(2)
    assert values(running.metrics(), "misses", cause="ttl_expired") == [1]
    append(log, late)
    running.printed(3)
    samples = running.metrics()
    assert values(samples, "misses", cause="ttl_expired") == values(samples, "wasted_usd", cause="ttl_expired") == [0]
    assert values(samples, "misses", cause="unexplained") == [1]


def test_labels_are_bounded_and_sums_stay_whole(tail, log):
    count = MOST_PAIRS + 20
    log.write_text(
        "".join(usage_line(f"m{n}", service=f'{n}"\n\ud800' + "x" * 200, ts=START + n) for n in range(count))
    )
    running = tail(log, "--metrics", 0)
    running.printed(count)
    named = {sample.labels.get("service", "") for sample in running.metrics()}
    append(log, usage_line("new", service="new", ts=START + count))
    running.printed(count + 1)
    samples = running.metrics()
    assert {sample.labels.get("service", "") for sample in samples} == named
    assert max(map(len, named)) == LONGEST_LABEL
    assert values(samples, "requests", service="other") == [21]
    assert sum(values(samples, "requests")) == count + 1


def test_an_unpriced_model_has_no_dollars(tail, log):
    log.write_text(usage_line("a", model="own-model") + usage_line("b", {"input_tokens": -1, "output_tokens": 1}))
    running = tail(log, "--metrics", 0)
    running.printed(1)
    samples = running.metrics()
    assert values(samples, "unpriced_requests", service="unknown") == values(samples, "skipped_lines") == [1]
    assert [sample for sample in samples if sample.name.endswith("_usd")] == []


def test_a_port_in_use_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run("tail", "-", "--metrics", port)
    assert result.returncode == 2
    assert result.stderr == f"cachetop: cannot serve metrics on 127.0.0.1:{port}: address already in use\n"


def test_a_label_with_many_values_adds_no_series(tail, log):
    log.write_text(usage_line("first", service="bot", labels={"user": "u"}))
    running = tail(log, "--metrics", 0, "--label", "zone=b", "--where", "zone=b", "--json")
    running.printed(1)
    series = len(running.metrics())
    append(log, "".join(usage_line(f"m{n}", service="bot", labels={"user": f"u{n}"}) for n in range(500)))
    running.printed(501)
    samples = running.metrics()
    assert (len(samples), values(samples, "requests")) == (series, [501])
