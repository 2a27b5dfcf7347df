"""What Claude Code sends to a status line or a hook on standard input."""

import json
import os
import select
import sys
import time
from typing import Any

_LONGEST_INPUT = 2**24
_READ_AT_ONCE = 2**20


def sent_on_stdin(seconds: float) -> dict[str, Any]:
    """The JSON object that comes within this time, or an empty one.

    A status bar may leave standard input open and write nothing, so it is not read to its end.
    """
    if sys.stdin is None or sys.stdin.isatty():
        return {}
    text, deadline = bytearray(), time.monotonic() + seconds
    while len(text) < _LONGEST_INPUT and select.select([sys.stdin], [], [], max(0, deadline - time.monotonic()))[0]:
        if not (more := os.read(sys.stdin.fileno(), _READ_AT_ONCE)):
            break
        text += more
        try:
            sent = json.loads(text) if more.rstrip().endswith(b"}") else None
        except (ValueError, RecursionError):
            continue
        if isinstance(sent, dict):
            return sent
    return {}
