"""Joins a result that is fetched later to its request, which another process may have sent days before.

That is how a Message Batch works, and a response or an interaction that runs in the background.
"""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cachetop.collectors.capture.exchanges.exchange import WHO_CALLED, Detail, Exchange, Record, request_at
from cachetop.collectors.capture.exchanges.jsonbytes import encode
from cachetop.collectors.capture.spool.folder import Spool, batches_folder, make_private_folder, replace_privately

_CARRIED = ("ts", *WHO_CALLED, "labels", "betas")
_UNFINISHED = ("queued", "in_progress")
_IN_THE_BACKGROUND = re.compile(rb'"background":\s*true')


def hold_batch(spool: Spool, submission: Exchange, detail: Detail) -> None:
    """Keeps a batch's requests until `join_batch` has their results."""
    if submission.refused or not (submission.request and submission.response):
        return
    requests = {
        item["custom_id"]: (request_at(detail, encode(item["params"])) or b"").decode()
        for item in json.loads(submission.request)["requests"]
    }
    _save(
        spool,
        _path(spool, json.loads(submission.response)["id"]),
        {"carried": _carried(submission), "requests": requests},
    )


def join_batch(spool: Spool, download: Exchange, record: Record) -> None:
    """Records each result once, however often the results are fetched."""
    if download.refused or not download.response:
        return
    base, _, tail = download.url.rpartition("/batches/")
    path = _path(spool, tail.removesuffix("/results"))
    # Of a batch that was sent unrecorded, only the usage is known.
    held: Any = json.loads(path.read_bytes()) if path.exists() else {"carried": {"ts": None}, "requests": {}}
    recorded = set(held.get("recorded", ()))
    template = replace(_as_submitted(download, held["carried"]), url=base, batch=True)
    for line in download.response.splitlines():
        try:
            entry = json.loads(line)
        except ValueError:  # The download was abandoned here.
            continue
        if entry["custom_id"] not in recorded:
            request = held["requests"].pop(entry["custom_id"], "").encode()
            record(_outcome(replace(template, request=request or None), entry["result"]))
            recorded.add(entry["custom_id"])
    _save(spool, path, held | {"recorded": sorted(recorded)})


def hold_if_unfinished(spool: Spool, submission: Exchange, detail: Detail) -> Path | None:
    """Keeps a request that goes on in the background until `join_background` has its result, and says where."""
    if not submission.url.endswith(("/responses", "/interactions")) or submission.refused:
        return None
    if not submission.request or not _IN_THE_BACKGROUND.search(submission.request):
        return None
    reply = submission.reply()
    if reply.get("status") not in _UNFINISHED or not isinstance(reply.get("id"), str):
        return None
    path, request = _path(spool, reply["id"]), request_at(detail, submission.request) or b""
    _save(spool, path, {"carried": _carried(submission) | {"url": submission.url}, "request": request.decode()})
    return path


def join_background(spool: Spool, retrieval: Exchange, record: Record) -> None:
    """Records a held request when it is first seen to have ended."""
    if retrieval.refused or retrieval.reply().get("status", "queued") in _UNFINISHED:
        return
    path = _path(spool, retrieval.url.removesuffix("/cancel").rpartition("/")[2])
    with suppress(FileNotFoundError):  # Never held, or recorded already.
        held = json.loads(data := path.read_bytes())
        path.unlink()
        spool.gauge.add(-len(data))
        record(replace(_as_submitted(retrieval, held["carried"]), request=held["request"].encode() or None))


def _carried(submission: Exchange) -> dict[str, object]:
    return {key: getattr(submission, key) for key in _CARRIED}


def _as_submitted(retrieval: Exchange, carried: dict[str, Any]) -> Exchange:
    """The times of the retrieval say nothing about the call."""
    exchange = replace(retrieval, kind="generation", ttft_ms=None, duration_ms=None, error=None, **carried)
    exchange.betas = exchange.betas and tuple(exchange.betas)
    exchange.labels = tuple((name, value) for name, value in exchange.labels)
    return exchange


def _outcome(exchange: Exchange, result: dict[str, Any]) -> Exchange:
    if result["type"] == "succeeded":
        return replace(exchange, response=encode(result["message"]))
    return replace(exchange, response=b"", error=f"batch request {result['type']}")


def _path(spool: Spool, identifier: str) -> Path:
    return batches_folder(spool.folder) / (re.sub(r"[^\w-]", "_", identifier)[-200:] + ".json")


def _save(spool: Spool, path: Path, held: dict[str, Any]) -> None:
    make_private_folder(path.parent)
    before = path.stat().st_size if path.exists() else 0
    make_private_folder(spool.folder)  # Or it could have no gauge.
    replace_privately(path, data := encode(held), ".draft")
    spool.gauge.add(len(data) - before)
