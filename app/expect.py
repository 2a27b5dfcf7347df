"""`cachetop.expect_stable`, for a program's own tests."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec

from cachetop.app.output.console import plain_console
from cachetop.app.postmortem.request_bodies import unbilled_call
from cachetop.app.postmortem.view import PostmortemView
from cachetop.collectors.apis.endpoints import endpoint_of
from cachetop.collectors.capture.hook.start import observe
from cachetop.domain.calls.records import Call, Details
from cachetop.domain.prompts.jsontext import decode
from cachetop.domain.prompts.split import guess_api, split_request
from cachetop.explain.postmortem.unbilled import first_miss
from cachetop.explain.wording import printable

_WIDTH = 100


class _Sent(msgspec.Struct):
    url: str | None = None
    request: msgspec.Raw = msgspec.Raw(b"{}")
    betas: tuple[str, ...] = ()
    call_site: str | None = None


_SENT = msgspec.json.Decoder(_Sent)


@contextmanager
def expect_stable(client: object) -> Iterator[None]:
    """Raise `AssertionError`, with the byte diff, if a call that `client` makes inside would miss the cache.

    It judges from the requests alone, so a mock with no key will do. It also fails if no call was made.
    """
    with observe(client) as lines:
        yield
    __tracebackhide__ = True
    if not lines:
        raise AssertionError("expect_stable saw no call to a model from this client")
    if post := first_miss(list(_calls_in(lines))):
        console = plain_console(text := io.StringIO(), _WIDTH)
        console.print(PostmortemView(post))
        called = f"Called at {printable(post.call_site)}" if post.call_site else ""
        raise AssertionError("\n".join(line.rstrip() for line in f"{text.getvalue()}{called}".splitlines()))


def _calls_in(lines: Sequence[bytes]) -> Iterator[Call]:
    for number, line in enumerate(lines, 1):
        sent = decode(_SENT, line)
        endpoint = endpoint_of(sent.url)
        api = endpoint.api or guess_api(bytes(sent.request))
        prompt = split_request(sent.request, api, betas=sent.betas)
        # A request that continues a stored thread can only append to it.
        if prompt and not prompt.continues:
            call = unbilled_call(f"Call {number}", prompt, api, endpoint.model)
            call.details = Details(call_site=sent.call_site)
            yield call
