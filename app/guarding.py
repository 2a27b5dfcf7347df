"""Decides whether `guard` holds a prompt. Most prompts find the cache warm, so they import and read very little."""

import os
import re
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cachetop.collectors.formats.agents.claude_code.ends import Standing, first_turn, standing_of
from cachetop.domain.causes.loss import prefix_usage
from cachetop.durations import DAY
from cachetop.errors import CachetopError
from cachetop.explain.wording import printable
from cachetop.settings import database_path, home, load_settings

if TYPE_CHECKING:
    from cachetop.explain.compactions import PastCompaction

GRACE_SECONDS = 15
"""A TTL is a minimum, and entries have been seen to outlive it by a few seconds."""
_ALWAYS_GOES = re.compile(r"\s*(?:<|/(?:compact|clear|model|exit|resume)(?!\S))")
"""The notices that Claude Code sends as prompts, and the commands that may be the very cure."""
_MARKS_KEPT_SECONDS = 30 * DAY


def reason_to_hold(sent: dict[str, Any], now: float) -> str | None:
    """`sent` is the hook's JSON. Each spell of cold is weighed once, so the prompt that follows a hold goes."""
    prompt, transcript = sent.get("prompt"), sent.get("transcript_path")
    if sent.get("hook_event_name", "UserPromptSubmit") != "UserPromptSubmit" or not isinstance(transcript, str):
        return None
    if not isinstance(prompt, str) or _ALWAYS_GOES.match(prompt) or not _is_a_persons(sent):
        return None
    standing = standing_of(path) if (path := Path(transcript)).is_file() else None
    if standing is None or now - standing.last_use <= standing.ttl + GRACE_SECONDS:
        return None
    limit = load_settings().guard_dollars
    mark = home() / "guard" / sha256(repr((transcript, standing.turn.id, limit)).encode()).hexdigest()[:32]
    if mark.exists():
        return None
    reason = _priced(standing, path, limit, now)
    _leave(mark, now)  # If this fails the prompt goes, or it could never be sent.
    return reason


def _is_a_persons(sent: dict[str, Any]) -> bool:
    """A script, a program on the Agent SDK or a subagent has nobody to send the prompt again."""
    # The variables may be inherited from an outer session, which says nothing of this one.
    are_ours = os.environ.get("CLAUDE_CODE_SESSION_ID") in (None, sent.get("session_id"))
    is_a_program = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-")
    is_unattended = is_a_program or os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "0"
    return not (sent.get("agent_id") or (are_ours and is_unattended))


def _priced(standing: Standing, path: Path, limit: float, now: float) -> str | None:
    from cachetop.explain.compactions import after_compacting, opening_of
    from cachetop.explain.context.carry_on import Outlook, carry_on, hold_reason
    from cachetop.user_prices import load_prices

    turn, usage = standing.turn, prefix_usage(standing.turn)
    rates = load_prices().rates(turn, prompt=usage.prompt + usage.output)
    if rates is None or (usage.prompt + usage.output) * rates.write_for(standing.ttl) <= limit:
        return None
    past, opening = _past_compactions(), opening_of(first_turn(path) or turn)
    after = after_compacting(past, turn, opening)
    outlook = Outlook(turn=turn, rates=rates, ttl=standing.ttl, is_warm=False, opening=opening, after_compacting=after)
    return "\n".join(map(printable, hold_reason(carry_on(outlook), turn, now - standing.last_use)))


def _past_compactions() -> "list[PastCompaction]":
    """Nothing where the history cannot be read at once."""
    from cachetop.explain.compactions import past_compactions
    from cachetop.history.opening import History

    with suppress(CachetopError):
        if database_path().exists():
            with closing(History(str(database_path()), writable=False, waits=False)) as history:
                return past_compactions(history.queries)
    return []


def _leave(mark: Path, now: float) -> None:
    mark.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    mark.parent.mkdir(mode=0o700, exist_ok=True)
    for old in mark.parent.iterdir():
        with suppress(OSError):
            if old.stat().st_mtime < now - _MARKS_KEPT_SECONDS:
                old.unlink()
    mark.touch(mode=0o600, exist_ok=False)
