"""`cachetop status`."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click
from msgspec.structs import replace

from cachetop.app import public
from cachetop.app.agent_input import sent_on_stdin
from cachetop.app.options import Selection, json_option, selects_traffic
from cachetop.app.output.lines import json_text, show
from cachetop.app.traffic import Traffic, glance_at_traffic
from cachetop.collectors.apis.base import as_object
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.subscription import WINDOW_SECONDS, LimitReading, limit_reading
from cachetop.domain.prompts.rules import LONGEST_LIFE
from cachetop.errors import HistoryBusy
from cachetop.explain.advice.callers import CLAUDE_CODE
from cachetop.explain.advice.causes import label
from cachetop.explain.limits import Window, present_windows
from cachetop.explain.status import SessionState, Status, status
from cachetop.explain.wording import dollars, iso_time, printable, rough_span, span
from cachetop.history.reading.results import JudgedCall

_INPUT_SECONDS = 0.1
_SESSIONS_NAMED = 2
_LONGEST_NAME = 20
_LONGEST_CAUSE = 40


@click.command("status")
@selects_traffic
@json_option
def command(selection: Selection, as_json: bool) -> None:
    """Print one line for a status bar.

    It is about the session that was active last, unless --session names one or Claude Code's status-line JSON comes
    on standard input.
    """
    chosen = selection.filter
    sent = {} if chosen.session or "-" in selection.paths else sent_on_stdin(_INPUT_SECONDS)
    if isinstance(session := sent.get("session_id"), str):
        chosen = replace(chosen, session=printable(session))
    readings = _limits_in(sent, time.time())
    try:
        with glance_at_traffic(selection) as traffic:
            now = time.time()
            found, partial = status(traffic.queries, chosen, now), traffic.is_partial
            readings = _with_stored(traffic, readings, now)
    except HistoryBusy:
        now, found, partial = time.time(), Status(None, [], None), True
    windows = present_windows(readings, now)
    agent = CLAUDE_CODE if "session_id" in sent else found.session and found.session.turn.agent
    own = [window for window in windows if agent in (None, window.latest.agent)]
    line = printable(" · ".join(_phrases(found, own, now, partial=partial)))
    limits = [public.window_json(window) for window in windows]
    show(json_text(_status_json(found) | {"limits": limits, "partial": partial, "line": line}) if as_json else line)


def _limits_in(sent: dict[str, Any], now: float) -> list[LimitReading]:
    limits = as_object(sent.get("rate_limits"))
    windows = ((seconds, as_object(limits.get(name))) for name, seconds in WINDOW_SECONDS.items())
    readings = (
        limit_reading(CLAUDE_CODE, seconds, parse_time(window.get("resets_at")), window.get("used_percentage"), now)
        for seconds, window in windows
    )
    return list(filter(None, readings))


def _with_stored(traffic: Traffic, readings: list[LimitReading], now: float) -> list[LimitReading]:
    """Stores those that are news. If another process is writing, the next refresh brings them again."""
    stored = traffic.queries.limit_readings(now)
    known = {replace(reading, ts=0) for reading in stored}
    if (news := [each for each in readings if replace(each, ts=0) not in known]) and traffic.history.writable:
        with suppress(HistoryBusy):
            traffic.collector.store_limits(news)
    return stored + news


def _phrases(found: Status, windows: list[Window], now: float, *, partial: bool) -> Iterator[str]:
    if found.session:
        yield _countdown(found.session, now)
    elif not partial:
        yield "no requests yet"
    if windows:
        yield "limit " + ", ".join(f"{window.label} {window.latest.used_percent:.0f}%" for window in windows)
    if others := found.going_cold:
        named = [f"{_cut(_name(each), _LONGEST_NAME)} {_clock(each.seconds_left or 0)}" for each in others]
        rest = f" +{len(named) - _SESSIONS_NAMED}" if len(named) > _SESSIONS_NAMED else ""
        yield f"going cold: {', '.join(named[:_SESSIONS_NAMED])}{rest}"
    if (miss := found.miss) and miss.cause:
        cause = _cut(label(miss.cause, miss.kind, miss.path), _LONGEST_CAUSE)
        cost = "" if miss.wasted is None else f" ({dollars(miss.wasted, estimated=miss.estimated)})"
        yield f"miss {_age(miss.ts, now)} ago: {cause}{cost}"
    if partial:
        yield "still reading"


def _countdown(session: SessionState, now: float) -> str:
    turn, left = session.turn, session.seconds_left
    if session.emptied:
        return f"{session.emptied}, nothing at risk"
    if left is None:
        return _estimate(session, now)
    if not left:
        return f"cold for {_age(turn.expires_at, now)}{_to_rewarm(turn)}"
    return f"warm {_clock(left)}{_at_risk(turn)}"


def _estimate(session: SessionState, now: float) -> str:
    """For a cache that promises no lifetime."""
    turn, lifetime, until = session.turn, session.lifetime, session.likely_until
    idle = f"idle {_age(turn.ts, now)}" if turn.ts else "no time"
    if turn.entry is None or not turn.ts:
        return idle if turn.entry is not None or turn.outcome == "unreported" else f"nothing cached, {idle}"
    if session.has_no_ttl:
        return f"{idle}, no TTL"
    if lifetime and until and until > now:
        words = "likely warm for at least" if lifetime.at_least else "likely cold in"
        return f"{words} {rough_span(until - now)}{_at_risk(turn)}"
    if (lifetime and not lifetime.at_least) or now - turn.ts > LONGEST_LIFE:
        return f"likely cold, {idle}{_to_rewarm(turn)}"
    return f"{idle}, too little history for a countdown"


def _at_risk(turn: JudgedCall) -> str:
    return f", {dollars(turn.at_risk)} at risk" if turn.at_risk else ""


def _to_rewarm(turn: JudgedCall) -> str:
    return f", ~{dollars(turn.at_risk)} to rewarm" if turn.at_risk else ""


def _name(session: SessionState) -> str:
    return session.title or session.turn.service or (session.turn.session or "")[:8]


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1].rstrip()}…"


def _clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else span(seconds)


def _age(ts: float | None, now: float) -> str:
    """In its largest unit only."""
    seconds = max(0, now - (ts or now))
    return f"{seconds:.0f}s" if seconds < 10 else span(seconds).split()[0]


def _status_json(found: Status) -> public.Json:
    return {
        **_session_json(found.session),
        "going_cold": list(map(_session_json, found.going_cold)),
        "last_miss": found.miss and public.record_json(found.miss),
    }


def _session_json(session: SessionState | None) -> public.Json:
    turn, left = (session.turn, session.seconds_left) if session else (None, None)
    return {
        "session": turn and turn.session,
        "title": session and session.title,
        "service": turn and turn.service,
        "expires_at": iso_time(turn.expires_at) if turn else None,
        "seconds_left": None if left is None else round(left),
        "likely_warm_until": iso_time(session.likely_until) if session else None,
        "may_last_longer": session.lifetime.at_least if session and session.lifetime else None,
        "emptied": session and session.emptied,
        "at_risk_usd": public.usd(turn.at_risk) if turn else None,
    }
