"""Small pieces of styled text that several panels share. Logged text is made printable here."""

from collections.abc import Sequence
from datetime import datetime

from rich.text import Text

from cachetop.app.dashboard.colours import ACCENT, BAD, FAINT, GOOD, MUTED, READ, UNCACHED, WARNING, WRITE
from cachetop.app.summary import wasted_text
from cachetop.app.wording import dollars, percent, printable, short_count
from cachetop.store.results import Totals

NOTHING = "–"
PROMPT_CLASSES = (("read", "━", READ), ("write", "╍", WRITE), ("uncached", "┄", UNCACHED))
_LONGEST_NAME = 300


def name(logged: str | None, style: str = "") -> Text:
    return Text(printable(logged[:_LONGEST_NAME]), style) if logged else Text(NOTHING, FAINT)


def model(logged: str | None) -> Text:
    return name(logged and logged.rpartition("claude-")[2], MUTED)


def count(tokens: int | None, style: str = "") -> Text:
    return Text(short_count(tokens), style) if tokens else Text(NOTHING if tokens is None else "0", FAINT)


def money(amount: float | None, style: str = "") -> Text:
    return Text(dollars(amount), MUTED if amount is None else style)


def wasted(totals: Totals) -> Text:
    return Text(wasted_text(totals), BAD) if totals.misses else Text(NOTHING, FAINT)


def ratio_style(ratio: float | None) -> str:
    return MUTED if ratio is None else GOOD if ratio >= 0.8 else WARNING if ratio >= 0.5 else BAD


def ratio(value: float | None) -> Text:
    return Text(percent(value), ratio_style(value))


def moment(ts: float | None, now: float) -> str:
    """Eight cells for today, and twelve for another day."""
    if ts is None:
        return "no time"
    then, today = datetime.fromtimestamp(ts), datetime.fromtimestamp(now)
    if then.date() == today.date():
        return f"{then:%H:%M:%S}"
    return f"{then:%b %d %H:%M}" if then.year == today.year else f"{then:%Y-%m-%d}"


def countdown(seconds: float) -> str:
    minutes, rest = divmod(max(0, int(seconds)), 60)
    return f"{minutes}:{rest:02}" if minutes < 100 else f"{minutes // 60}h{minutes % 60:02}"


def gauge(share: float, width: int, style: str) -> Text:
    halves = max(1 if share > 0 else 0, round(min(1.0, share) * width * 2))
    filled = "━" * (halves // 2) + "╸" * (halves % 2)
    return Text.assemble((filled, style), ("─" * (width - len(filled)), FAINT))


def prompt_bar(tokens: Sequence[int | None], width: int, longest: int = 0) -> Text:
    """Read, write and uncached, each with a stroke of its own. `longest` tokens fill the width."""
    counts = [each or 0 for each in tokens]
    whole = max(longest, sum(counts))
    bar, passed = Text(), 0
    for part, (_, stroke, style) in zip(counts, PROMPT_CLASSES, strict=True):
        passed += part
        bar.append(stroke * (round(passed * width / whole) - len(bar)) if part else "", style)
    return bar


def sentence(text: str, style: str = "") -> Text:
    """With what stands in backticks set apart."""
    parts = printable(text).split("`")
    return Text.assemble(*((part, ACCENT if index % 2 else "") for index, part in enumerate(parts)), style=style)


def spread(left: Text, right: Text, width: int) -> Text:
    """One line with a part at each end. The left part gives way."""
    line = left.copy()
    line.truncate(max(0, width - right.cell_len), overflow="ellipsis", pad=True)
    return Text.assemble(line, right, no_wrap=True, overflow="crop")
