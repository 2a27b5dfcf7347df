"""`cachetop diff`."""

import codecs
import sys
from typing import BinaryIO

import click
import msgspec
from msgspec.structs import replace

from cachetop.app.postmortem.foreseen import foreseen_postmortem, unbilled_call
from cachetop.app.postmortem.model import Postmortem
from cachetop.app.postmortem.output import output_options, print_postmortem
from cachetop.collectors.follow.brackets import MAX_BYTES
from cachetop.domain.baseline import Baseline
from cachetop.domain.changes import content_findings, identity_findings
from cachetop.domain.jsontext import decode
from cachetop.domain.loss import left_in_cache
from cachetop.domain.prompt import shared_blocks
from cachetop.domain.records import Call
from cachetop.domain.split import guess_api, split_request
from cachetop.domain.verdict import Verdict
from cachetop.errors import CachetopError
from cachetop.whatif.foresight import Foreseen, foresee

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
    post = _compare(calls)
    print_postmortem(post, None, **form)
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


def _compare(calls: list[Call]) -> Postmortem:
    foreseen = foresee(calls)
    written, read = next(foreseen), next(foreseen)
    reads_some = read.verdict.against and read.call.usage and read.call.usage.read
    if read.would_miss or reads_some:
        return foreseen_postmortem(read, written.call)
    return _as_strangers(written, read)


def _as_strangers(written: Foreseen, read: Foreseen) -> Postmortem:
    """In a log, B would be a cold start. Asked about these two, we say where they part."""
    old, new = written.call.prompt, read.call.prompt
    assert old is not None
    assert new is not None
    end = len(old.blocks)
    baseline = Baseline(
        call=written.call, prompt=old, relation="changed", shared=shared_blocks(old.digests, new.digests),
        old_end=end, new_end=len(new.blocks), entry_end=end,
    )  # fmt: skip
    findings = (*identity_findings(read.call, written.call), *content_findings(read.call, new, baseline, read.rules))
    lost = min(left_in_cache(written.call, written.rules), read.call.usage.prompt if read.call.usage else 0)
    verdict = Verdict(outcome="miss", findings=findings, against=written.call.id, lost=max(1, lost))
    outcome = verdict if findings else replace(read.verdict, against=written.call.id)
    return foreseen_postmortem(read._replace(verdict=outcome), written.call, baseline)
