"""The kind of an error, without its message, which can quote the prompt or the key."""

import re

from cachetop.domain.calls.uncounted import NO_USAGE

_OWN_WORDS = re.compile(
    rf"{NO_USAGE} in the (?:log|payload|response(?:: set stream_options\.include_usage)?)"
    r"|no response|no tokens were billed|closed before any response was read|the stream was cut short"
    r"|the response (?:cannot be decoded|is neither JSON nor an event stream)"
    r"|the WebSocket closed before the response ended|batch request (?:errored|canceled|expired)"
)
"""What the hook and the readers say of a failure."""
_OPENING = re.compile(r"((?:HTTP )?\d{3}\b)? ?([A-Za-z_.]{1,60}\b)?")
_NAMES_A_FAILURE = re.compile(
    "abort|cancel|closed|denied|disconnect|error|exceed|exception|exhaust|exit|expired|fail|found|internal|interrupt"
    "|invalid|limit|overload|quota|refus|reset|timed?out|unauth|unavailable",
    re.IGNORECASE,
)


def kind_of_error(text: str) -> str:
    """The status and the name that it opens with, such as `HTTP 529 overloaded_error`, or else just `error`."""
    if _OWN_WORDS.fullmatch(text):
        return text
    opening = _OPENING.match(text)
    status, name = opening.groups("") if opening else ("", "")
    return f"{status} {name if _NAMES_A_FAILURE.search(name) else ''}".strip() or "error"
