"""`cachetop diff`."""

import codecs
import sys
from typing import BinaryIO

import click
import msgspec

from cachetop.app.postmortem.output import output_options, print_postmortem
from cachetop.app.postmortem.request_bodies import unbilled_call
from cachetop.collectors.follow.framing.brackets import MAX_BYTES
from cachetop.domain.prompts.jsontext import decode
from cachetop.domain.prompts.split import guess_api, split_request
from cachetop.errors import CachetopError
from cachetop.explain.postmortem.unbilled import compare_requests

_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])


@click.command("diff")
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@output_options
def command(first: str, second: str, **form: bool) -> None:
    """Would request body B read what A wrote?

    Each is a JSON file that holds one request body, or one exchange-log line. Exits 1 if B would miss.
    """
    bodies = [_read_body(path) for path in (first, second)]
    # A body may not show its API, as when one of the two has no system prompt.
    apis = {guess_api(body) for body in bodies}
    api = "anthropic" if "anthropic" in apis else min(apis)
    calls = []
    for name, path, body in zip("AB", (first, second), bodies, strict=True):
        if (prompt := split_request(body, api)) is None:
            raise CachetopError(f"{path} is not a request body: it has no messages, input or contents")
        calls.append(unbilled_call(name, prompt, api))
    post = compare_requests(*calls)
    print_postmortem(post, **form)
    sys.exit(post.record.outcome == "miss")


def _read_body(path: str) -> bytes:
    try:
        file: BinaryIO
        with click.open_file(path, "rb") as file:  # type: ignore[assignment]
            data = file.read(MAX_BYTES + 1).removeprefix(codecs.BOM_UTF8)
        if len(data) > MAX_BYTES:
            raise CachetopError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB")
        inner = bytes(decode(_MEMBERS, data).get("request", b""))
    except OSError as error:
        raise CachetopError(f"cannot read {path}: {(error.strerror or '').lower()}") from error
    except ValueError as error:
        raise CachetopError(f"{path} is not one JSON object: {error}") from error
    return inner if inner.startswith(b"{") else data
