"""Edits through the method that all of an aiohttp session's requests go through."""

from collections.abc import Iterator
from functools import wraps
from typing import Any

from cachetop.collectors.capture.hook.editors.sending import FRAMING, edit_for, lowered, send_edited_async
from cachetop.collectors.capture.hook.libraries.aiohttp import body_in
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.wire.paths import may_be_a_model_call


def patch(aiohttp: Any) -> None:
    request = aiohttp.ClientSession._request

    @wraps(request)
    async def request_applied(self: Any, method: str, str_or_url: Any, *args: Any, **options: Any) -> Any:
        edit = None
        if may_be_a_model_call(str(str_or_url)):
            with contained("apply the plan"):
                if isinstance(options.get("headers"), Iterator):  # They may have to be sent twice.
                    options["headers"] = list(options["headers"])
                headers, url = lowered((*self.headers.items(), *_given(options))), str(self._build_url(str_or_url))
                edit = edit_for(method.upper(), url, headers, body_in(self, method.upper(), options), self)
        if not edit:
            return await request(self, method, str_or_url, *args, **options)

        def send(body: bytes | None) -> Any:
            sent = options if body is None else _with_body(options, body, has_type="content-type" in headers)
            return request(self, method, str_or_url, *args, **sent)

        return await send_edited_async(edit, send, _drop)

    aiohttp.ClientSession._request = request_applied


def _given(options: dict[str, Any]) -> list[tuple[Any, Any]]:
    headers = options.get("headers") or {}
    return list(headers.items() if hasattr(headers, "items") else headers)


def _with_body(options: dict[str, Any], body: bytes, *, has_type: bool) -> dict[str, Any]:
    headers = [(name, value) for name, value in _given(options) if str(name).lower() not in FRAMING]
    if not has_type and not isinstance(options.get("data"), bytes | bytearray):  # As aiohttp would have set it.
        is_json = options.get("json") is not None
        headers.append(("Content-Type", "application/json" if is_json else "text/plain; charset=utf-8"))
    return options | {"headers": headers, "data": body, "json": None}


async def _drop(response: Any) -> None:
    async with response:
        await response.read()
