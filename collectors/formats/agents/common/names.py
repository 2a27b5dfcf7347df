"""The names that an agent gives to its sessions, its version and its settings."""

import re
from zlib import crc32

from cachetop.collectors.apis.base import Json, label
from cachetop.collectors.formats.common.base import Context
from cachetop.domain.calls.records import Ending, SessionNames

_LONGEST_RELEASE = 100
_LONGEST_TITLE = 80
_SEARCHED_FOR_WORDS = 4000
_BEFORE_THE_WORDS = re.compile(
    r"\A(?:[\s#]|<([\w-]++)>.*?(?:</\1>|\Z)|\[Image[^\]]*+\]|Implement the following plan:)*+", re.DOTALL
)
"""What an agent or an editor puts in front of the user's own words."""


def settings_of(**values: object) -> tuple[tuple[str, str], ...]:
    """`Details.settings`, without those that are not set."""
    return tuple((name, text) for name, value in sorted(values.items()) if (text := label(value)))


def release_label(version: object) -> dict[str, str]:
    """The labels of a call that this version of an agent made."""
    return {"release": text[:_LONGEST_RELEASE]} if (text := label(version)) else {}


def title_from(text: object) -> str | None:
    """A title, for an agent that has none but the user's opening words."""
    return text.strip().partition("\n")[0][:_LONGEST_TITLE] if isinstance(text, str) else None


def name_session(
    state: Json, context: Context, session: str, title: object, *,
    agent: str | None = None, branch: str | None = None, parent: str | None = None,
) -> None:  # fmt: skip
    """Report a session's title and its other `SessionNames`, unless they were just reported."""
    names = SessionNames(session=session, title=label(title), agent=agent, branch=branch, parent=parent)
    checksum = crc32(repr(names).encode())
    if state.get("named") != checksum:
        state["named"] = checksum
        context.sessions.append(names)


def note_first_prompt(state: Json, context: Context, session: object, prompt: object) -> None:
    """Offer the opening words of a session's first prompt as its title. `state` then has `prompted`."""
    if "prompted" in state or not isinstance(session, str) or not isinstance(prompt, str):
        return
    words = _BEFORE_THE_WORDS.sub("", prompt[:_SEARCHED_FOR_WORDS])
    if title := label(title_from(words)):
        state["prompted"] = True
        context.sessions.append(SessionNames(session=session, first_prompt=title))


def note_ending(context: Context, session: object, last_call: object, ending: Ending) -> None:
    """Report at once that a session has no more use for what its last call left in the cache."""
    if isinstance(session, str) and isinstance(last_call, str):
        context.sessions.append(SessionNames(session=session, ending=ending, ended_after=last_call))
