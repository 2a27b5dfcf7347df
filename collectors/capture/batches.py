"""Joins the results of a Message Batch to its requests, which another process may have sent days before."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from cachetop.collectors.capture.exchange import Detail, Exchange, request_at
from cachetop.collectors.capture.jsonbytes import encode
from cachetop.collectors.capture.spool import make_private_folder

_CARRIED = ("ts", "service", "session", "tenant", "call_site", "betas")


def hold_requests(folder: Path, submission: Exchange, detail: Detail) -> None:
    if submission.refused or not (submission.request and submission.response):
        return
    requests = {
        item["custom_id"]: (request_at(detail, encode(item["params"])) or b"").decode()
        for item in json.loads(submission.request)["requests"]
    }
    carried = {key: getattr(submission, key) for key in _CARRIED}
    _save(_path(folder, json.loads(submission.response)["id"]), {"carried": carried, "requests": requests})


def join_results(folder: Path, download: Exchange, record: Callable[[Exchange], None]) -> None:
    """Records each result once, however often the results are fetched."""
    if download.refused or not download.response:
        return
    base, _, tail = download.url.rpartition("/batches/")
    path = _path(folder, tail.removesuffix("/results"))
    # Of a batch that was sent unrecorded, only the usage is known.
    held: dict[str, Any] = {"carried": {"ts": None}, "requests": {}}
    if path.exists():
        held = json.loads(path.read_bytes())
    recorded = set(held.get("recorded", ()))
    template = replace(download, endpoint="generation", url=base, batch=True, **held["carried"])
    template.betas = template.betas and tuple(template.betas)
    template.ttft_ms = template.duration_ms = template.error = None
    for line in download.response.splitlines():
        try:
            entry = json.loads(line)
        except ValueError:  # The download was abandoned here.
            continue
        if entry["custom_id"] not in recorded:
            request = held["requests"].pop(entry["custom_id"], "").encode()
            record(_outcome(replace(template, request=request or None), entry["result"]))
            recorded.add(entry["custom_id"])
    _save(path, held | {"recorded": sorted(recorded)})


def _outcome(exchange: Exchange, result: dict[str, Any]) -> Exchange:
    if result["type"] == "succeeded":
        return replace(exchange, response=encode(result["message"]))
    return replace(exchange, response=b"", error=f"batch request {result['type']}")


def _path(folder: Path, batch_id: str) -> Path:
    return folder / (re.sub(r"[^\w-]", "_", batch_id) + ".json")


def _save(path: Path, held: dict[str, Any]) -> None:
    make_private_folder(path.parent)
    draft = path.with_suffix(".draft")
    draft.touch(mode=0o600)
    draft.write_bytes(encode(held))
    draft.replace(path)
