"""Every format that cachetop reads. A new one takes one module or folder, and one line here."""

from collections.abc import Callable, Iterator
from pathlib import Path

from cachetop.collectors.formats.agents import (
    amp,
    codex,
    copilot,
    cursor_csv,
    gemini_cli,
    kimi_code,
    mini_swe_agent,
    openclaw,
    pi,
    qwen_code,
)
from cachetop.collectors.formats.agents.claude_code import raw_bodies
from cachetop.collectors.formats.agents.claude_code import transcript as claude_code
from cachetop.collectors.formats.agents.cline import sessions as cline_sessions
from cachetop.collectors.formats.agents.cline import tasks as cline_tasks
from cachetop.collectors.formats.agents.opencode import version_1 as opencode_1
from cachetop.collectors.formats.agents.opencode import version_2 as opencode_2
from cachetop.collectors.formats.common.base import Record
from cachetop.collectors.formats.gateways import bedrock_log, helicone, litellm
from cachetop.collectors.formats.http import bare, batch, claude_tap, exchange, har, http_log
from cachetop.collectors.formats.traces import inspect_log, langfuse, langsmith, otel, otel_events

FORMATS = (
    qwen_code.FORMAT,  # Claude Code's reader would claim its lines.
    claude_code.FORMAT,
    codex.FORMAT,
    gemini_cli.FORMAT,
    pi.FORMAT,
    openclaw.ARCHIVE,
    copilot.FORMAT,
    kimi_code.FORMAT,
    kimi_code.OLDER_FORMAT,
    cline_sessions.FORMAT,
    mini_swe_agent.FORMAT,
    amp.FORMAT,
    raw_bodies.FORMAT,
    har.FORMAT,
    litellm.FORMAT,
    bedrock_log.FORMAT,
    langfuse.FORMAT,
    langsmith.FORMAT,
    inspect_log.FORMAT,
    otel.FORMAT,
    otel_events.FORMAT,
    batch.FORMAT,
    exchange.FORMAT,
    helicone.FORMAT,
    http_log.FORMAT,
    bare.FORMAT,
)
"""Those of JSON records. The first to claim one has it, so formats that hold a response come before the response."""
BUNDLES: dict[str, Callable[[Record], Iterator[Record]]] = {
    claude_tap.SIGN: claude_tap.records_in,
    **dict.fromkeys(otel_events.SIGNS, otel_events.records_in),
}
"""Documents that hold records of any format, by the member that shows it."""
DATABASES = (opencode_1.FORMAT, opencode_2.FORMAT, openclaw.FORMAT)
DOCUMENTS = (cline_tasks.FORMAT,)
read_row = cursor_csv.read_row
"""The one format of lines that are not JSON."""
_MOST_USED_FIRST = (*FORMATS[1:], *DOCUMENTS, FORMATS[0], *DATABASES)
"""The order in which their folders are shown, where only the first few fit."""


def agent_log_roots() -> list[str]:
    """Files, folders and patterns with `*`, which need not exist yet. Settings and credentials lie outside them."""
    return [str(root) for log_format in _MOST_USED_FIRST for root in log_format.roots()]


def session_in(path: str, end: bytes) -> str | None:
    """The session of which the file that ends in these bytes is a transcript."""
    return next(filter(None, (each.session_in(path, end) for each in FORMATS if each.session_in)), None)


def is_companion(path: Path) -> bool:
    """Whether a scan of a folder should pass over this file without a word."""
    return any(log_format.is_companion(path) for log_format in _MOST_USED_FIRST if log_format.is_companion)
