"""What a collector adds to the calls that it reads, and what it keeps out of the history."""

import time
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from cachetop.domain.calls.labels import MOST_LABELS, within_limits
from cachetop.domain.calls.records import Call
from cachetop.domain.calls.sources import Reading
from cachetop.domain.calls.text_keys import without_title
from cachetop.durations import DAY


def add_labels(calls: Iterable[Call], labels: Mapping[str, str], warn: Callable[[str], object]) -> None:
    """A call's own labels win. `service`, `session` and `tenant` fill in those fields."""
    free = {name: value for name, value in labels.items() if name not in ("service", "session", "tenant")}
    service, session, tenant = map(labels.get, ("service", "session", "tenant"))
    for call in calls:
        call.service, call.session, call.tenant = (
            call.service or service,
            call.session or session,
            call.tenant or tenant,
        )
        if free:
            both = call.labels | free | call.labels
            call.labels = both if len(both) <= MOST_LABELS else within_limits(both, warn)


def leave_out_expired(reading: Reading, history_days: int, warn: Callable[[str], object]) -> None:
    """Such calls would only be deleted again, and may have been deleted once already."""
    oldest = time.time() - history_days * DAY
    kept = [call for call in reading.calls if call.ts is None or call.ts >= oldest]
    if len(kept) < len(reading.calls):
        reading.calls = kept
        warn(f"requests that are older than the setting history_days = {history_days} were read, and not stored")


def withhold_agent_text(reading: Reading) -> None:
    """Leaves a coding agent's calls their usage alone: no prompt, no names of files, and no title or branch."""
    _drop_short_texts(reading)
    for call in reading.calls:
        if call.details.agent and (call.prompt or call.details.additions):
            call.prompt, call.details = None, replace(call.details, additions=())


def withhold_all_text(reading: Reading) -> None:
    """For calls that are stored elsewhere already, and so can no longer be hashed."""
    _drop_short_texts(reading)
    for call in reading.calls:
        if prompt := call.prompt:
            blocks, reply = (tuple(replace(each, data=None) for each in part) for part in (prompt.blocks, prompt.reply))
            call.prompt = replace(prompt, blocks=blocks, reply=reply, param_texts={})


def _drop_short_texts(reading: Reading) -> None:
    reading.sessions, reading.texts = list(map(without_title, reading.sessions)), {}
