"""Edits through urllib3's pools, and so through requests."""

from functools import wraps
from typing import Any

from cachetop.collectors.capture.hook.editors.sending import edit_for, lowered, send_edited, unframed
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.wire.paths import may_be_a_model_call

_USUAL_PORTS = (("http", 80), ("https", 443))


def patch(urllib3_connectionpool: Any) -> None:
    pool = urllib3_connectionpool.HTTPConnectionPool
    urlopen = pool.urlopen

    @wraps(urlopen)
    def urlopen_applied(
        self: Any, method: str, url: str, body: Any = None, headers: Any = None, *args: Any, **options: Any
    ) -> Any:
        edit, given = None, self.headers if headers is None else headers
        with contained("apply the plan"):
            if may_be_a_model_call(url):
                edit = edit_for(method, _whole(self, url), lowered(given.items()), body, self)

        def send(edited: bytes | None) -> Any:
            sent = (body, headers) if edited is None else (edited, unframed(given))
            return urlopen(self, method, url, *sent, *args, **options)

        return send_edited(edit, send, _drop) if edit else send(None)

    pool.urlopen = urlopen_applied


def _whole(pool: Any, url: str) -> str:
    if not url.startswith("/"):  # It is on its way to a proxy.
        return url
    host = f"[{pool.host}]" if ":" in pool.host else pool.host
    port = "" if pool.port is None or (pool.scheme, pool.port) in _USUAL_PORTS else f":{pool.port}"
    return f"{pool.scheme}://{host}{port}{url}"


def _drop(response: Any) -> None:
    response.drain_conn()
    response.release_conn()
