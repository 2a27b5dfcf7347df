"""The line of the host's code that made a call."""

import sys
from types import FrameType

_NOT_THE_HOST = sys.stdlib_module_names | {"anthropic", "openai", "cachetop"}
_EVENT_LOOP = frozenset({"asyncio.events", "asyncio.base_events", "asyncio.runners"})


def call_site() -> str | None:
    """`file:line`, or None where the SDK's own function was handed to a task or a pool."""
    frame: FrameType | None = sys._getframe()
    # Any code of the host's below the SDK's `request` is its middleware.
    while frame and not (frame.f_code.co_name == "request" and _module(frame).endswith("._base_client")):
        frame = frame.f_back
    # Above the event loop is the line that started the loop, not the one that made the call.
    while frame and _module(frame) not in _EVENT_LOOP:
        if _module(frame).partition(".")[0] not in _NOT_THE_HOST:
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return None


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
