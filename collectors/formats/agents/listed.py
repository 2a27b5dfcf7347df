"""The formats of coding agents' own logs. A new agent takes one module and one line here."""

from cachetop.collectors.formats.agents import (
    amp,
    codex,
    copilot,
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
from cachetop.collectors.formats.agents.cline import tasks as cline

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
    cline.TASK_FILES,
)
BY_USE = (*FORMATS[1:], FORMATS[0])
"""The order in which their folders are shown, where only the first few fit."""
