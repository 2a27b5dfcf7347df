"""Figures and logged text, spelled the same way on every screen."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

UNKNOWN = "unknown"
HALF_A_CENT = 0.005
"""Less is not worth a sentence."""
CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Logged text on one line, with nothing in it that a terminal would obey."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def capitalised(phrase: str) -> str:
    """With a capital first, and the rest as it is."""
    return phrase[:1].upper() + phrase[1:]


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1].rstrip()}…"


def short_part(name: str, longest: int) -> str:
    """A long path loses its start, since the tool before it and the file's own name say most."""
    if len(name) <= longest or "/" not in name:
        return shortened(name, longest)
    tool = name.partition(" ")[0]
    kept = "" if "/" in tool else f"{tool[: longest // 3]} "
    return f"{kept}…{name[len(name) + len(kept) + 1 - longest :]}"


def listed(phrases: Iterable[str], repeated: str = "") -> str:
    """`a, b and c`. `repeated` stands before each but the first."""
    *first, last = phrases
    return f"{f', {repeated}'.join(first)} and {repeated}{last}" if first else last


def dollars(amount: float | None, *, estimated: bool = False) -> str:
    """`$1.25`, `$0.0042`, `~$1.25` for an estimate, or `unpriced` for None."""
    if amount is None:
        return "unpriced"
    size = abs(amount)
    digits = f"{size:,.4f}" if 0.00005 <= size < 0.00995 else f"{size:,.2f}"
    return f"{'~' if estimated else ''}{'-' if amount <= -0.00005 else ''}${digits}"


def waste(usd: float | None, seconds: float | None, *, estimated: bool = False) -> str:
    """What misses cost: their dollars or, where they have no price, the seconds that they lost, such as `~4.2s`."""
    return f"~{span(seconds)}" if usd is None and seconds else dollars(usd, estimated=estimated)


def a_month(amount: float) -> str:
    """An estimate of dollars a month, such as `~$310 a month`. Cents are shown only below ten dollars."""
    return f"{f'~${amount:,.0f}' if amount >= 10 else dollars(amount, estimated=True)} a month"


def percent(ratio: float | None) -> str:
    """`94.1%`, or `unknown` for None."""
    return UNKNOWN if ratio is None else f"{ratio:.1%}"


def short_count(count: float) -> str:
    """`950`, `4.2k`, `182k`, `1.3M`."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.{1 if count < size * 9.95 else 0}f}{suffix}"
    return f"{count:.0f}"


def plural(count: int, noun: str) -> str:
    """`1 miss`, `1,200 misses`."""
    ending = "" if count == 1 else "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{ending}"


def span(seconds: float) -> str:
    """`40ms`, `0.4s`, `45s`, `6m 10s`, `2h 05m`, `3d 4h`."""
    if 0 < seconds < 0.095:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 9.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{rest}s"
    if minutes < 60:
        return f"{minutes}m {rest:02}s" if rest else f"{minutes}m"
    hours, minutes = divmod(minutes, 60)
    if hours < 24:
        return f"{hours}h {minutes:02}m" if minutes else f"{hours}h"
    days, hours = divmod(hours, 24)
    return f"{days}d {hours}h" if hours else f"{days}d"


def rough_span(seconds: float) -> str:
    """An estimate of a length of time: `~1m`, `~12m`, `~3h`."""
    minutes = max(1, round(seconds / 60))
    return f"~{minutes}m" if minutes < 100 else f"~{round(minutes / 60)}h"


def iso_time(ts: float | None) -> str | None:
    """Epoch seconds as UTC, such as `2026-12-01T09:30:00.000Z`."""
    if ts is None:
        return None
    return datetime.fromtimestamp(ts, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def local_time(ts: float | None, now: float) -> str:
    """The time of day, with the date unless it is today."""
    if ts is None:
        return "no time"
    moment = datetime.fromtimestamp(ts)
    return f"{moment:%H:%M:%S}" if moment.date() == datetime.fromtimestamp(now).date() else dated_time(ts)


def dated_time(ts: float) -> str:
    return f"{datetime.fromtimestamp(ts):%Y-%m-%d %H:%M}"


def days_between(first: float | None, last: float | None) -> str:
    """Such as `2026-12-21 to 2026-12-27`, in local time. One day stands once, and no time gives nothing."""
    days = dict.fromkeys(f"{datetime.fromtimestamp(ts):%Y-%m-%d}" for ts in (first, last) if ts is not None)
    return " to ".join(days)
