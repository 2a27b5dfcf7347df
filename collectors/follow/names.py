"""What file names say about rotation."""

import os
import re

_ROTATED = re.compile(r"(.+?)(?:\.(\d{1,4})|[-._](\d{4}[-\d._T]{4,})|(\.old|\.bak))?(\.gz)?", re.DOTALL)
_LOG_SUFFIX = re.compile(r"\.(?:jsonl?|ndjson|log)\b")


def oldest_first(path: str) -> tuple[str, bool, int, str]:
    """Sorts by path, with `app.log.2.gz` and `app.log.1` ahead of `app.log`."""
    folder, _, name = path.rpartition(os.sep)
    parts = _ROTATED.fullmatch(name)
    if not parts:
        return path, True, 0, ""
    return f"{folder}{os.sep}{parts[1]}", parts[1] == name, -int(parts[2] or 0), name


def is_rotation_of(path: str, log: str) -> bool:
    return path != log and oldest_first(path)[0] == log


def is_named_as_log(path: str) -> bool:
    return _LOG_SUFFIX.search(path.rpartition(os.sep)[2]) is not None


def family(path: str) -> str:
    """The folder and the name up to its first dot, which every way of rotating keeps."""
    folder, _, name = path.rpartition(os.sep)
    return f"{folder}{os.sep}{name[:1]}{name[1:].partition('.')[0]}"
