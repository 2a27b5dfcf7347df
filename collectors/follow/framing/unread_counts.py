"""Notices a log that counts tokens and yields no call, as when its program has changed the shape of its records."""

import re

from cachetop.collectors.formats.common.base import COUNTS_UNDERSTOOD, Context

NO_CALL = "it holds counts of tokens, and no call could be read from them"
ONLY_A_TRACE = "it is a trace of block hashes, which has no bill; `cachetop whatif FILE` reads one as JSON lines"
_SEEN, _IS_TRACE = "has counts", "has block hashes"
_TRACE = re.compile(rb'"hash_ids"\s*:\s*\[')
_COUNT = re.compile(
    rb'"(?:(?:input|prompt|output|completion)_?[tT]oken\w{0,10}"|(?:usage|tokens)"\s*:\s*\{\s*"\w{1,30}")\s*:\s*[1-9]'
)
"""A member of the log's own. In text that a record quotes, the quotation marks are escaped."""


def look_for_counts(chunk: bytes, context: Context) -> None:
    """For the bytes of a source that has yet to give a call."""
    if _SEEN not in context.memory and _COUNT.search(chunk):
        context.memory[_SEEN] = True
    if not context.formats and _TRACE.search(chunk):
        context.memory[_IS_TRACE] = True


def warn_if_unread(context: Context, *, has_calls: bool, has_skips: bool) -> None:
    """The warning stands until a call comes, and only where nothing else says what is wrong."""
    context.warnings[:] = [each for each in context.warnings if each not in (NO_CALL, ONLY_A_TRACE)]
    if _IS_TRACE in context.memory and not context.formats:
        context.warnings.append(ONLY_A_TRACE)
    is_unread = _SEEN in context.memory and COUNTS_UNDERSTOOD not in context.memory
    if is_unread and not (context.warnings or has_calls or has_skips):
        context.warnings.append(NO_CALL)
