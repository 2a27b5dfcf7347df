"""Where coding agents keep their transcripts on this computer."""

import os
from pathlib import Path


def agent_log_roots() -> list[str]:
    """Transcript folders, which need not exist yet. Settings and credentials lie outside them."""
    home = Path.home()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    claude = _chosen("CLAUDE_CONFIG_DIR") or [home / ".claude", config / "claude"]
    codex = _chosen("CODEX_HOME") or [home / ".codex"]
    roots = [folder / "projects" for folder in claude]
    roots += [folder / name for folder in codex for name in ("sessions", "archived_sessions")]
    # The follower expands the star, so it also finds projects that begin later.
    roots.append(home / ".gemini" / "tmp" / "*" / "chats")
    return [str(root) for root in roots]


def _chosen(variable: str) -> list[Path]:
    names = (name.strip() for name in os.environ.get(variable, "").split(","))
    return [Path(name).expanduser() for name in names if name]
