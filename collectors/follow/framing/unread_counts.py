"""Notices a log that counts tokens and yields no call, as when its program has changed the shape of its records."""

import re

from cachetop.collectors.formats.common.base import COUNTS_UNDERSTOOD, Context

NO_CALL = "it holds counts of tokens, and no call could be read from them"
_SEEN = "has counts"
_COUNT = re.compile(
    rb'"(?:(?:input|prompt|output|completion)_?[tT]oken\w{0,10}"|(?:usage|tokens)"\s*:\s*\{\s*"\w{1,30}")\s*:\s*[1-9]'
)
"""A member of the log's own. In text that a record quotes, the quotation marks are escaped."""


def look_for_counts(chunk: bytes, context: Context) -> None:
    """For the bytes of a source that has yet to give a call."""
    if _SEEN not in context.memory and _COUNT.search(chunk):
        context.memory[_SEEN] = True


def warn_if_unread(context: Context, *, has_calls: bool, has_skips: bool) -> None:
    """The warning stands until a call comes, and only where nothing else says what is wrong."""
    context.warnings[:] = [each for each in context.warnings if each != NO_CALL]
    is_unread = _SEEN in context.memory and COUNTS_UNDERSTOOD not in context.memory
    if is_unread and not (context.warnings or has_calls or has_skips):
        context.warnings.append(NO_CALL)
