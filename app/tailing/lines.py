"""One aligned line for a request, or for a server's counters."""

from datetime import datetime

from cachetop.app.output.lines import style
from cachetop.app.text.tables import fitted
from cachetop.collectors.scrape import ServerStats
from cachetop.explain.advice.causes import record_label
from cachetop.explain.wording import UNKNOWN, percent, printable, span, waste
from cachetop.history.reading.results import JudgedCall

_TIME_FORMAT = "%b %d %H:%M:%S"
_TIME_WIDTH, _SERVICE_WIDTH, _MODEL_WIDTH, _OUTCOME_WIDTH, _COUNT_WIDTH = 15, 14, 16, 10, 7
_COLOURS = {"hit": "green", "miss": "red", "cold": "blue", "failed": "yellow"}


def request_line(record: JudgedCall) -> str:
    """It speaks of the prompt alone, whose counts are final from a call's first logged line."""
    is_miss = record.outcome == "miss"
    outcome = "MISS" if is_miss else record.outcome
    columns = [
        _time(record.ts),
        _column(record.service, _SERVICE_WIDTH),
        _column(record.model and record.model.rpartition("/")[2].rpartition("claude-")[2], _MODEL_WIDTH),
        style(outcome, fg=_COLOURS.get(record.outcome), bold=is_miss or None) + " " * (_OUTCOME_WIDTH - len(outcome)),
        _tokens(record),
    ]
    cause = record_label(record)
    if is_miss:
        columns += [style(f"{_loss(record):>16}", fg="red"), f" {cause} ", style(record.id, dim=True)]
    elif cause:
        columns.append(style(f" {cause}", dim=True))
    return " ".join(columns).rstrip()


def server_line(stats: ServerStats, now: float) -> str:
    """The line for one sample of a server's counters."""
    ttft = UNKNOWN if stats.ttft_ms is None else _duration(stats.ttft_ms)
    name = _column(f"{stats.server} server", _SERVICE_WIDTH)
    figures = [f"hit ratio {percent(stats.hit_ratio)}", f"mean time to first token {ttft}", *stats.sizes]
    return f"{_time(now)} {name} {', '.join(figures)}"


def _duration(ms: float) -> str:
    return f"{ms:.0f}ms" if ms < 999.5 else span(ms / 1000)


def _time(ts: float | None) -> str:
    text = "no time" if ts is None else datetime.fromtimestamp(ts).strftime(_TIME_FORMAT)
    return style(text.ljust(_TIME_WIDTH), dim=True)


def _column(name: str | None, width: int) -> str:
    return fitted(printable(name or "-"), width)


def _tokens(record: JudgedCall) -> str:
    if record.outcome == "failed":
        return ""
    if record.output is None:
        return "no usage"
    read = "?" if record.outcome == "unreported" else f"{record.read or 0:,}"
    return f"{read:>{_COUNT_WIDTH}} of {record.prompt:>{_COUNT_WIDTH},} read"


def _loss(record: JudgedCall) -> str:
    if record.wasted is None and not record.wasted_seconds:
        return f"{'~' if record.estimated else ''}{record.lost:,} lost"
    return f"{waste(record.wasted, record.wasted_seconds, estimated=record.estimated)} wasted"
