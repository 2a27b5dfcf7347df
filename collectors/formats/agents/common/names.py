"""The names that an agent gives to its sessions, its version and its settings."""

from zlib import crc32

from cachetop.collectors.apis.base import Json, label
from cachetop.collectors.formats.common.base import Context
from cachetop.domain.calls.records import SessionNames

_LONGEST_RELEASE = 100
_LONGEST_TITLE = 80


def settings_of(**values: object) -> tuple[tuple[str, str], ...]:
    """`Details.settings`, without those that are not set."""
    return tuple((name, text) for name, value in sorted(values.items()) if (text := label(value)))


def release_label(version: object) -> dict[str, str]:
    """The labels of a call that this version of an agent made."""
    return {"release": text[:_LONGEST_RELEASE]} if (text := label(version)) else {}


def title_from(text: object) -> str | None:
    """A title, for an agent that has none but the user's opening words."""
    return text.strip().partition("\n")[0][:_LONGEST_TITLE] if isinstance(text, str) else None


def name_session(state: Json, context: Context, session: str, title: object, **others: str | None) -> None:
    """Report a session's title and its other `SessionNames`, unless they were just reported."""
    names = SessionNames(session=session, title=label(title), **others)
    checksum = crc32(repr(names).encode())
    if state.get("named") != checksum:
        state["named"] = checksum
        context.sessions.append(names)
