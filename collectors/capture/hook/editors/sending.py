"""Sends a call as its plan wants it, and then the original if the API refuses that."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from cachetop.collectors.capture.applying.applier import EDITED_KINDS, Edit
from cachetop.collectors.capture.hook.attempt import applier_of, edit_in_hand, kind_of_call, listeners_to, service_of

Response = TypeVar("Response")
FRAMING = ("content-length", "transfer-encoding")
"""The headers that describe the original body. Each library sets them again."""


def edit_for(method: str, url: str, headers: Mapping[str, str], body: object, client: object = None) -> Edit | None:
    """None for a call that no plan covers, or that a library above has seen to."""
    if edit_in_hand.get():
        return None
    body = body.encode() if isinstance(body, str) else bytes(body) if isinstance(body, bytes | bytearray) else None
    kind = kind_of_call(method, url, headers, body)
    if not kind or kind not in EDITED_KINDS or not (applier := applier_of(watches := listeners_to(url, client))):
        return None
    return applier.edit(kind, url, headers, body, service_of(watches))


def lowered(headers: Iterable[tuple[object, object]]) -> dict[str, str]:
    return {_text(name).lower(): _text(value) for name, value in headers}


def unframed(headers: Any) -> Any:
    """A copy of the same type, for another body."""
    copied = headers.copy() if hasattr(headers, "copy") else dict(headers)
    for name in [name for name in copied if _text(name).lower() in FRAMING]:
        del copied[name]
    return copied


def send_edited(edit: Edit, send: Callable[[bytes | None], Response], drop: Callable[[Response], object]) -> Response:
    """`send` takes a body, or None for the program's own. `drop` ends a response that the program will not see."""
    while True:
        with (turn := _Turn(edit)):
            response = send(edit.body)
            if not turn.is_refused(response):
                return response
            with suppress(Exception):
                drop(response)
        edit = turn.next


async def send_edited_async(
    edit: Edit, send: Callable[[bytes | None], Awaitable[Response]], drop: Callable[[Response], Awaitable[object]]
) -> Response:
    """As `send_edited`."""
    while True:
        with (turn := _Turn(edit)):
            response = await send(edit.body)
            if not turn.is_refused(response):
                return response
            with suppress(Exception):
                await drop(response)
        edit = turn.next


class _Turn:
    """One sending. A client may be set to raise an error for a refusal, and that error goes no further."""

    def __init__(self, edit: Edit) -> None:
        self._edit = self.next = edit

    def __enter__(self) -> None:
        self._token = edit_in_hand.set(self._edit)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        with suppress(ValueError):  # A coroutine that is dropped is closed in another context.
            edit_in_hand.reset(self._token)
        return error is not None and self.next is self._edit and self.is_refused(error)

    def is_refused(self, answer: object) -> bool:
        self.next = self._edit.answered(_status_of(answer)) or self._edit
        return self.next is not self._edit


def _status_of(answer: object) -> int | None:
    """Of any library's response or error. botocore gives its response and the parsed body as a pair."""
    response = answer[0] if isinstance(answer, tuple) else answer
    with suppress(Exception):
        for holder in (response, getattr(response, "response", None)):
            if isinstance(status := getattr(holder, "status_code", None) or getattr(holder, "status", None), int):
                return status
    return None


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
