"""Edits through `send` on the clients of httpx and httpx2. An `auth` of theirs signs the edited request."""

from functools import wraps
from typing import Any

from cachetop.collectors.capture.applying.applier import Edit
from cachetop.collectors.capture.hook.editors.sending import FRAMING, edit_for, send_edited, send_edited_async
from cachetop.collectors.capture.hook.libraries.httpx import body_in, plain_headers
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.wire.paths import may_be_a_model_call

_FRAMING = [name.encode() for name in FRAMING]


def patch(httpx: Any) -> None:
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    def with_body(request: Any, body: bytes | None) -> Any:
        if body is None:
            return request
        # Given a stream, httpx takes the headers as they are, which is quicker than to work them out again.
        headers = [pair for pair in request.headers.raw if pair[0].lower() not in _FRAMING]
        headers.append((b"Content-Length", b"%d" % len(body)))
        copied = httpx.Request(
            request.method, request.url, headers=headers, stream=httpx.ByteStream(body), extensions=request.extensions
        )
        copied.read()
        return copied

    @wraps(send)
    def send_applied(self: Any, request: Any, *args: Any, **options: Any) -> Any:
        if not (edit := _edit_for(self, request)):
            return send(self, request, *args, **options)
        return send_edited(edit, lambda body: send(self, with_body(request, body), *args, **options), _drop)

    @wraps(send_async)
    async def send_async_applied(self: Any, request: Any, *args: Any, **options: Any) -> Any:
        if not (edit := _edit_for(self, request)):
            return await send_async(self, request, *args, **options)
        return await send_edited_async(
            edit, lambda body: send_async(self, with_body(request, body), *args, **options), _drop_async
        )

    httpx.Client.send, httpx.AsyncClient.send = send_applied, send_async_applied


def _edit_for(client: Any, request: Any) -> Edit | None:
    with contained("apply the plan"):
        if may_be_a_model_call(request.url.path):
            body = body_in(request)
            return edit_for(request.method, str(request.url), plain_headers(request.headers), body, client)
    return None


def _drop(response: Any) -> None:
    try:
        response.read()
    finally:
        response.close()


async def _drop_async(response: Any) -> None:
    try:
        await response.aread()
    finally:
        await response.aclose()
