"""Small pieces of styled text that several panels share. Logged text is made printable here."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from rich.text import Text

from cachetop.app.dashboard.colours import ACCENT, BAD, FAINT, GOOD, MUTED, READ, UNCACHED, WARNING, WRITE
from cachetop.domain.problems.totals import Totals
from cachetop.explain.wording import a_month, dollars, percent, plural, printable, short_count

_NOTHING = "–"
SUMMED = "Σ"
"""Marks a record that is a total over several requests."""
_PROMPT_STROKES = (("━", READ), ("╍", WRITE), ("┄", UNCACHED))
_LONGEST_NAME = 300
_HALF_A_YEAR = timedelta(days=182)


def nothing() -> Text:
    """The dash that stands where there is no value."""
    return Text(_NOTHING, FAINT)


def title(words: str, remark: str = "") -> Text:
    """A panel's title, with any remark after it."""
    return Text.assemble((words, "bold"), (remark and f"  {remark}", MUTED))


def name(logged: str | None, style: str = "") -> Text:
    """A logged name on one line, or a dash where there is none."""
    return Text(printable(logged[:_LONGEST_NAME]), style) if logged else nothing()


def model(logged: str | None) -> Text:
    """A model's name, without what stands before the family in Claude's."""
    return name(logged and logged.rpartition("claude-")[2], MUTED)


def count(tokens: int | None, style: str = "") -> Text:
    return Text(short_count(tokens), style) if tokens else Text(_NOTHING if tokens is None else "0", FAINT)


def money(amount: float | None, *, estimated: bool = False) -> Text:
    return Text(dollars(amount, estimated=estimated), MUTED if amount is None else "")


def monthly(amount: float | None) -> Text:
    """For a column that is headed "A month"."""
    return Text(a_month(amount).removesuffix(" a month")) if amount else nothing()


def is_waste_unknown(totals: Totals) -> bool:
    """No miss was found, but in most of the requests none could have been."""
    return not totals.misses and totals.unjudged > totals.requests / 2


def ratio_style(ratio: float | None) -> str:
    return MUTED if ratio is None else GOOD if ratio >= 0.8 else WARNING if ratio >= 0.5 else BAD


def ratio(value: float | None) -> Text:
    return Text(percent(value), ratio_style(value))


def moment(ts: float | None, now: float) -> str:
    """The time of day for today, with the date for another day, or the date alone for long ago."""
    if ts is None:
        return "no time"
    then, today = datetime.fromtimestamp(ts), datetime.fromtimestamp(now)
    if then.date() == today.date():
        return f"{then:%H:%M:%S}"
    return f"{then:%b %d %H:%M}" if _needs_no_year(then, today) else f"{then:%Y-%m-%d}"


def brief_moment(ts: float | None, now: float) -> str:
    """The hour and minute for today, the date for another day, or the year for long ago."""
    if ts is None:
        return _NOTHING
    then, today = datetime.fromtimestamp(ts), datetime.fromtimestamp(now)
    return then.strftime("%H:%M" if then.date() == today.date() else "%b %d" if _needs_no_year(then, today) else "%Y")


def _needs_no_year(then: datetime, today: datetime) -> bool:
    """In January, last week's requests are of another year, and their times still matter."""
    return then.year == today.year or timedelta() < today - then < _HALF_A_YEAR


def countdown(seconds: float) -> str:
    """`4:05`, or `1h45` from 100 minutes."""
    minutes, rest = divmod(max(0, int(seconds)), 60)
    return f"{minutes}:{rest:02}" if minutes < 100 else f"{minutes // 60}h{minutes % 60:02}"


def gauge(share: float, width: int, style: str) -> Text:
    """A bar that is filled to this share, in half cells."""
    halves = max(1 if share > 0 else 0, round(min(1.0, share) * width * 2))
    filled = "━" * (halves // 2) + "╸" * (halves % 2)
    return Text.assemble((filled, style), ("─" * (width - len(filled)), FAINT))


def prompt_bar(tokens: Sequence[int | None], width: int) -> Text:
    """A bar of read, written and uncached tokens, each with a stroke of its own."""
    counts = [each or 0 for each in tokens]
    bar, passed = Text(), 0
    for part, (stroke, style) in zip(counts, _PROMPT_STROKES, strict=True):
        passed += part
        bar.append(stroke * (round(passed * width / sum(counts)) - len(bar)) if part else "", style)
    return bar


def no_miss(totals: Totals) -> str:
    """What to say where no miss was found, which must not claim more than was looked at."""
    if not totals.unjudged:
        return "No miss in this window"
    return f"Misses cannot be seen in {totals.unjudged:,} of {plural(totals.requests, 'request')}"


def sentence(text: str) -> Text:
    """A sentence of advice, with what stands in backticks coloured as code."""
    parts = printable(text).split("`")
    return Text.assemble(*((part, ACCENT if index % 2 else "") for index, part in enumerate(parts)))


def spread(left: Text, right: Text, width: int) -> Text:
    """One line with a part at each end. The left part is cut where both do not fit."""
    line = left.copy()
    line.truncate(max(0, width - right.cell_len), overflow="ellipsis", pad=True)
    return Text.assemble(line, right, no_wrap=True, overflow="crop")
