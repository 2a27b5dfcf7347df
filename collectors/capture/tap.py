"""What one client's calls are labelled with, and who is listening to them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from cachetop.collectors.capture.attempt import Attempt
from cachetop.collectors.capture.call_site import call_site
from cachetop.collectors.capture.endpoints import endpoint_of
from cachetop.collectors.capture.exchange import Exchange
from cachetop.collectors.capture.recorder import Recorder
from cachetop.collectors.capture.tags import current_tags


@dataclass
class Tap:
    """Shared by a client and its copies. Requests and responses are `httpx2`'s."""

    recorder: Recorder | None = None
    service: str | None = None
    observers: dict[object, Callable[[Attempt], None]] = field(default_factory=dict)

    def answered(self, exchange: Exchange, response: Any) -> None:
        if attempt := self._attempt(exchange, response.request):
            attempt.follow(response)

    def failed(self, exchange: Exchange, request: Any, error: BaseException) -> None:
        if request is not None and (attempt := self._attempt(exchange, request)):
            attempt.fail(error)

    def _attempt(self, exchange: Exchange, request: Any) -> Attempt | None:
        endpoint = endpoint_of(request.method, request.url.path)
        if endpoint is None:
            return None
        exchange.endpoint = endpoint
        exchange.note_request(str(request.url), request.headers)
        exchange.request = request.content if request.content.startswith(b"{") else None
        exchange.service, exchange.call_site = self.service, call_site()
        exchange.session, exchange.tenant = current_tags.get()
        attempt = Attempt(exchange, self._record)
        if endpoint == "generation":
            for observer in list(self.observers.values()):
                observer(attempt)
        return attempt

    def _record(self, exchange: Exchange) -> None:
        if self.recorder is None:
            return
        # A call that went through the run's proxy after all is recorded there.
        if not (self.recorder.plan and self.recorder.plan.is_proxied(exchange.url)):
            self.recorder.record(exchange)
