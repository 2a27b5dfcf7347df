"""Folders, as coding agents name them: where they keep their logs, and which project a session worked on."""

import os
import re
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cachetop.collectors.apis.base import Json, as_object
from cachetop.collectors.formats.common.base import folder_name
from cachetop.domain.prompts.jsontext import ANY, decode

_LONGEST_PATH = 1000
_LARGEST_COMPANION = 64 * 2**20
_WORKTREE_IN_ITS_REPOSITORY = re.compile(r"/(?:\.claude/worktrees|\.worktrees)/")
_LINK_TO_A_REPOSITORY = re.compile(r"gitdir: (.+?)(?:/\.git|\.git|/\.bare)?/worktrees/[^/]+$")


def folders_in(variable: str, *defaults: Path) -> list[Path]:
    """The folders that an environment variable lists with commas between them, or else the defaults."""
    names = (name.strip() for name in os.environ.get(variable, "").split(","))
    return [Path(name).expanduser() for name in names if name] or list(defaults)


def config_folder() -> Path:
    """`~/.config`, unless it has been moved."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def settings_folder() -> Path:
    """Where programs that follow each system's own custom keep their settings."""
    return Path.home() / "Library" / "Application Support" if sys.platform == "darwin" else config_folder()


def data_folder() -> Path:
    """`~/.local/share`, unless it has been moved."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")


def content_of(path: Path, largest: int = _LARGEST_COMPANION) -> bytes:
    """A file that accompanies a log. It is empty if it is missing, unreadable or too large: the log counts anyway."""
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= largest:
            return path.read_bytes()
    return b""


def object_in(path: Path, largest: int = _LARGEST_COMPANION) -> Json:
    """The JSON object in a file that accompanies a log, or an empty one."""
    with suppress(ValueError):
        return as_object(decode(ANY, content_of(path, largest)))
    return {}


def project_name(cwd: str | None) -> str | None:
    """The name of the folder that a session worked in or, for a git worktree, the name of its repository."""
    return folder_name(repository_of(cwd)) if cwd else None


@lru_cache(maxsize=256)
def repository_of(cwd: str) -> str:
    """The repository's folder if `cwd` is in one of its worktrees, and otherwise `cwd`, with forward slashes."""
    cwd = cwd[:_LONGEST_PATH].replace("\\", "/")
    if nested := _WORKTREE_IN_ITS_REPOSITORY.search(cwd):
        return cwd[: nested.start()]
    folder = Path(cwd)
    with suppress(OSError, ValueError):
        for git in (up / ".git" for up in (folder, *folder.parents) if folder.is_absolute()):
            if git.is_file():  # In a worktree it is a one-line file that points into the repository.
                with git.open(errors="replace") as file:
                    link = _LINK_TO_A_REPOSITORY.match(file.readline(_LONGEST_PATH).strip())
                return os.path.normpath(git.parent / link[1]) if link else cwd
            if git.exists():
                break
    return cwd
