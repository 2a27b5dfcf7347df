"""What file names say about rotation."""

import os
import re

from cachetop.collectors.follow.files.compression import SUFFIXES

_COMPRESSED = "|".join(map(re.escape, SUFFIXES))
_ROTATED = re.compile(rf"(.+?)(?:\.(\d{{1,4}})|[-._](\d{{4}}[-\d._T]{{4,}})|(\.old|\.bak))?({_COMPRESSED})?", re.DOTALL)
_LOG_OR_ARCHIVE = re.compile(r"\.(?:jsonl?|ndjson|log|zip|tar|tgz|tbz2?|txz|7z|rar|lz4|parquet|journal)\b")


def oldest_first(path: str) -> tuple[str, bool, int, str]:
    """Sorts by path, with `app.log.2.gz` and `app.log.1` ahead of `app.log`."""
    folder, _, name = path.rpartition(os.sep)
    parts = _ROTATED.fullmatch(name)
    if not parts:
        return path, True, 0, ""
    return f"{folder}{os.sep}{parts[1]}", parts[1] == name, -int(parts[2] or 0), name


def is_rotation_of(path: str, log: str) -> bool:
    """Whether the name is one that rotation gives to an older part of the log."""
    return path != log and oldest_first(path)[0] == log


def may_hold_logs(path: str) -> bool:
    """Whether the name is a log's or an archive's, so that the user should be told if it cannot be read."""
    return _LOG_OR_ARCHIVE.search(path.rpartition(os.sep)[2]) is not None


def before_compression(path: str) -> str | None:
    """The name of the file that was compressed into this one, if the name says that one was."""
    return path.rpartition(".")[0] if path.endswith(SUFFIXES) else None


def family(path: str) -> str:
    """The folder and the name up to its first dot, which every way of rotating keeps."""
    folder, _, name = path.rpartition(os.sep)
    return f"{folder}{os.sep}{name[:1]}{name[1:].partition('.')[0]}"
