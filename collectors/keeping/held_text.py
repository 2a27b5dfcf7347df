"""The prompts that the hook holds beside the spool: of batches that await their results, and for a run's summary."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cachetop.collectors.capture.exchanges.jsonbytes import encode
from cachetop.collectors.capture.exchanges.replies import bill_of, reply_in
from cachetop.collectors.capture.spool.folder import batches_folder, replace_privately
from cachetop.collectors.capture.spool.gauge import files_in
from cachetop.durations import DAY

BATCH_SECONDS = 30 * DAY
"""The API keeps a batch's results for 29 days."""
_DRAFT = ".emptied.draft"


def forget_batched_text(spool: Path, before: float) -> None:
    """Requests that were held by then lose their bodies, so their results will count by their usage alone."""
    folder = batches_folder(spool)
    for name, status in files_in(folder).items():
        with suppress(OSError, ValueError):
            is_stale_draft = name.endswith(".draft") and status.st_mtime <= before
            if is_stale_draft or time.time() - status.st_mtime > BATCH_SECONDS:
                (folder / name).unlink()
            elif status.st_mtime <= before:
                held = json.loads((folder / name).read_bytes())
                emptied = held | {key: type(held[key])() for key in ("request", "requests") if key in held}
                if emptied != held:
                    replace_privately(folder / name, encode(emptied), _DRAFT)


def forget_text_of_runs(before: float) -> None:
    """A file that is no longer in the spool gains no more lines. The run's summary then has its bills alone."""
    from cachetop.collectors.scratch import files_of_runs

    for path in files_of_runs():
        with suppress(OSError):
            if (status := path.stat()).st_nlink == 1 and status.st_mtime <= before:
                replace_privately(path, b"".join(_bills_in(path)), _DRAFT)


def _bills_in(path: Path) -> Iterator[bytes]:
    with path.open("rb") as lines:
        for line in lines:
            with suppress(ValueError, RecursionError):
                record = json.loads(line)
                record.pop("request", None)
                if response := record.get("response"):
                    record["response"] = bill_of(reply_in(response.encode()) if isinstance(response, str) else response)
                yield encode(record) + b"\n"
