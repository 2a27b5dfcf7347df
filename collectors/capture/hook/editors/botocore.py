"""Edits a request of botocore's before it is signed, which happens anew for each of its attempts."""

from functools import wraps
from typing import Any

from cachetop.collectors.capture.hook.editors.sending import edit_for, lowered, send_edited, unframed
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.wire.paths import may_be_a_model_call


def patch(botocore_endpoint: Any) -> None:
    send_request = botocore_endpoint.Endpoint._send_request

    @wraps(send_request)
    def send_request_applied(self: Any, request_dict: dict[str, Any], *args: Any, **options: Any) -> Any:
        edit = None
        with contained("apply the plan"):
            if may_be_a_model_call(url := request_dict["url"]):
                headers = lowered(request_dict["headers"].items())
                edit = edit_for(request_dict["method"], url, headers, request_dict["body"])

        def send(body: bytes | None) -> Any:
            changes = {} if body is None else {"body": body, "headers": unframed(request_dict["headers"])}
            return send_request(self, request_dict | changes if changes else request_dict, *args, **options)

        # botocore has read an error's body already.
        return send_edited(edit, send, lambda _: None) if edit else send(None)

    botocore_endpoint.Endpoint._send_request = send_request_applied
