"""Edits through the method in which urllib opens a connection."""

import copy
from functools import wraps
from typing import Any

from cachetop.collectors.capture.hook.editors.sending import edit_for, lowered, send_edited, unframed
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.wire.paths import may_be_a_model_call


def patch(urllib_request: Any) -> None:
    do_open = urllib_request.AbstractHTTPHandler.do_open

    @wraps(do_open)
    def do_open_applied(self: Any, http_class: Any, req: Any, **options: Any) -> Any:
        edit = None
        with contained("apply the plan"):
            if may_be_a_model_call(req.full_url):
                edit = edit_for(req.get_method(), req.full_url, lowered(req.header_items()), req.data)

        def send(body: bytes | None) -> Any:
            return do_open(self, http_class, req if body is None else _with_body(req, body), **options)

        return send_edited(edit, send, _drop) if edit else send(None)

    urllib_request.AbstractHTTPHandler.do_open = do_open_applied


def _with_body(request: Any, body: bytes) -> Any:
    copied = copy.copy(request)
    copied.headers, copied.unredirected_hdrs = unframed(request.headers), unframed(request.unredirected_hdrs)
    copied.data = body
    return copied


def _drop(response: Any) -> None:
    with response:
        response.read()
