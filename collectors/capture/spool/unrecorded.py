"""Counts the model calls that passed without a record, for `run` and `proxy` to report when they end."""

import json
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from cachetop.collectors.capture.spool.folder import append

TOO_LARGE = "the body is over 256 MB"
NOT_FETCHED = "the response runs in the background, and was not fetched once it had ended"
NOT_WRITTEN = "the record could not be written"

_UNREADABLE = {
    r"/api/(?:chat|generate)": "Ollama's own API is not read; its /v1 API is",
    r"/v2/chat": "Cohere's own API is not read",
    r"/v1/realtime|BidiGenerateContent\w*|/interactions/live|/invoke-with-bidirectional-stream": (
        "live sessions are not recorded"
    ),
    r"/v1/threads/(?:[\w-]+/)?runs": "OpenAI's Assistants API is not read",
    r"/v1/batches|:batchGenerateContent": "batches other than Anthropic's are not recorded",
    r"/v1internal:\w*enerateContent": "Gemini Code Assist's own API is not read",
}


def why_unreadable(path: str) -> str | None:
    """Why a call that starts a model's work at this path cannot be recorded, if it is known to be one."""
    return next((reason for ending, reason in _UNREADABLE.items() if re.search(f"(?:{ending})$", path)), None)


def note(tally: str, reason: str, while_exists: Path | None = None) -> None:
    """Adds a call to the file `tally`. With `while_exists`, it counts only if that file is still there in the end."""
    with suppress(OSError):  # The run is over, or the disk is full, which has been said.
        append(tally, [json.dumps([reason, while_exists and str(while_exists)]).encode(), b"\n"])


def report(tally: Path) -> list[str]:
    """A line for each reason, with its number of calls."""
    notes = map(json.loads, tally.read_bytes().splitlines())
    reasons = Counter(reason for reason, file in notes if file is None or Path(file).exists())
    return [
        f"cachetop: {count:,} model call{'s' * (count != 1)} passed unrecorded: {reason}."
        for reason, count in reasons.most_common()
    ]
