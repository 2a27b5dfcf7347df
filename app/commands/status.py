"""`cachetop status`."""

import json
import os
import select
import sys
import time
from collections.abc import Iterator

import click
from msgspec.structs import replace

from cachetop.app import public
from cachetop.app.options import Selection, json_option, selects_traffic
from cachetop.app.output.lines import json_text, show
from cachetop.app.traffic import glance_at_traffic
from cachetop.domain.prompts.rules import LONGEST_LIFE
from cachetop.errors import HistoryBusy
from cachetop.explain.advice.causes import label
from cachetop.explain.status import SessionState, Status, status
from cachetop.explain.wording import dollars, iso_time, printable, rough_span, span
from cachetop.history.reading.results import JudgedCall

_INPUT_SECONDS = 0.1
_LONGEST_INPUT = 2**20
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
    if not chosen.session and "-" not in selection.paths:
        chosen = replace(chosen, session=_session_on_stdin())
    try:
        with glance_at_traffic(selection) as traffic:
            now = time.time()
            found, partial = status(traffic.queries, chosen, now), traffic.is_partial
    except HistoryBusy:
        now, found, partial = time.time(), Status(None, [], None), True
    line = printable(" · ".join(_phrases(found, now, partial=partial)))
    show(json_text(_status_json(found) | {"partial": partial, "line": line}) if as_json else line)


def _session_on_stdin() -> str | None:
    """A status bar may leave standard input open and write nothing, so it is not read to its end."""
    if sys.stdin is None or sys.stdin.isatty():
        return None
    text, deadline = b"", time.monotonic() + _INPUT_SECONDS
    while len(text) < _LONGEST_INPUT and select.select([sys.stdin], [], [], max(0, deadline - time.monotonic()))[0]:
        if not (more := os.read(sys.stdin.fileno(), _LONGEST_INPUT)):
            break
        text += more
        try:
            sent = json.loads(text)
        except (ValueError, RecursionError):
            continue
        session = sent.get("session_id") if isinstance(sent, dict) else None
        return printable(session) if isinstance(session, str) else None
    return None


def _phrases(found: Status, now: float, *, partial: bool) -> Iterator[str]:
    if found.session:
        yield _countdown(found.session, now)
    elif not partial:
        yield "no requests yet"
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
        "at_risk_usd": public.usd(turn.at_risk) if turn else None,
    }
