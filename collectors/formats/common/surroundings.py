"""What the levels of a structured log say round a call: its time, service, session, model and labels.

Member names are compared without their case and separators, so `session_id` and `sessionId` are one name.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from cachetop.collectors.apis.base import as_object, dig, label, milliseconds
from cachetop.collectors.formats.common.base import BrokenRecord, Context, Record, time_in
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.labels import USUAL_NAMES, within_limits

_NAMES = {
    "start": ("started_at", "start_time", "start_timestamp", "request_created_at"),
    "stamp": ("ts", "timestamp", "@timestamp", "time", "asctime", "datetime", "datetime_utc", "@t", "date"),
    "end": (
        "logged_at", "end_time", "ended_at", "finished_at", "completed_at", "occurred_at", "recorded_at",
        "event_time", "event_timestamp", "timestamp_ms", "timestamp_utc", "time_ms", "ts_ms",
    ),
    "created": ("created_at", "created"),
    "duration": ("duration_ms", "latency_ms", "elapsed_ms", "delay_ms"),
    "ttft": ("ttft_ms",),
    "service": ("service", "service_name", "app", "application"),
    "session": ("session", "session_id", "conversation_id"),
    "tenant": ("tenant", "tenant_id"),
    "model": ("model", "model_id", "model_name", "response_model", "request_model", "llm_model", "main_model"),
    "tier": ("service_tier",),
    "vendor": ("provider", "provider_name", "provider_id", "llm_provider", "model_provider"),
    "labels": ("labels",),
    "beside": ("metadata", "meta", "extra", "context", "response_metadata", "resource", "kubernetes"),
    "release": USUAL_NAMES["release"],
    "host": (*USUAL_NAMES["host"], "pod_name"),
    "env": (*USUAL_NAMES["env"], "deployment.environment"),
}  # fmt: skip
_LABEL_ROLES = frozenset({"labels", *USUAL_NAMES})
_OWN_FIELDS = ("service", "session", "tenant")
_SEPARATORS = re.compile(r"[-_. ]")
_SECRET = re.compile(r"secret|passw|auth$|authorization|cookie|credential|(?:api|access|private)key$|token$")
_EARLIEST = 10**9
"""2001. A smaller number is a duration or a reading of a monotonic clock."""
_MOST_MEMBERS = 500
_LONGEST_MEMBER = 2**16

_Roles = dict[str, tuple[str, ...]]


def _plain(name: str) -> str:
    return _SEPARATORS.sub("", name).lower()


_ROLE_OF = {_plain(name): (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names)}


@lru_cache(maxsize=512)
def _roles(names: tuple[str, ...]) -> _Roles:
    """The names that fill each role, the preferred first. The lines of one log have few sets of names."""
    roles: _Roles = {}
    for (role, _), name in sorted((_ROLE_OF[_plain(name)], name) for name in names if _plain(name) in _ROLE_OF):
        roles[role] = (*roles.get(role, ()), name)
    return roles


def _roles_at(level: Record) -> _Roles:
    members = level.members
    if len(members) > _MOST_MEMBERS:
        return {}
    if len(level.data) < _LONGEST_MEMBER:
        return _roles(tuple(members))
    # A `session` or `context` may hold a whole document, and is not to be decoded for each call in it.
    return _roles(tuple(name for name, member in members.items() if len(member) < _LONGEST_MEMBER))


class Surroundings:
    """A record and the objects that hold it, the nearest first."""

    def __init__(self, record: Record, *, outermost: Record | None = None) -> None:
        self._levels: list[tuple[Record, _Roles, bool]] = []
        """Each level, its members by role, and whether other calls in a list share it."""
        is_shared = False
        for level in record.levels():
            roles = _roles_at(level)
            self._levels.append((level, roles, is_shared))
            for name in roles.get("beside", ()):
                side = level.child(name)
                self._levels.append((side, _roles_at(side), is_shared))
            if level is outermost:
                break
            is_shared = is_shared or level.listed

    def named(self, role: str) -> str | None:
        """The nearest `session`, `tenant`, `model`, `tier` or `vendor`."""
        for level, roles, _ in self._levels:
            for name in roles.get(role, ()):
                if found := _name_in(level.get(name)):
                    return found
        return None

    def requested_model(self) -> str | None:
        """The model in the nearest request that stands round the record."""
        asked = (level for level, _, is_shared in self._levels if "request" in level and not is_shared)
        return next((label(level.child("request").get("model")) for level in asked), None)

    def length(self, role: str) -> float | None:
        """The call's own `duration` or `ttft`, in milliseconds."""
        for level, roles, is_shared in self._levels[:3]:
            for name in () if is_shared else roles.get(role, ()):
                if (found := milliseconds(level.get(name))) is not None:
                    return found
        return None

    def start(self, context: Context, duration_ms: float | None, created: float | None) -> float | None:
        """When the request started. A log line is stamped when the call has ended; `created` is the server's stamp.

        An unreadable stamp is a fault only where no other time stands in for it.
        """
        fault, elapsed = None, (duration_ms or 0) / 1000
        for level, roles, is_shared in self._levels:
            if is_shared and created:
                return created
            if started := _first_time(level, roles.get("start", ())):
                return started
            for name in roles.get("stamp", ()):
                value = level.get(name)
                try:
                    stamp = time_in(name, dig(value, "timestamp") or dig(value, "$date") or value)
                except BrokenRecord as error:
                    stamp, fault = None, fault or error
                if stamp and stamp > _EARLIEST:
                    return stamp - elapsed
            if ended := _first_time(level, roles.get("end", ()) + (() if created else roles.get("created", ()))):
                return ended - elapsed
        if fault and context.line_ts is None:
            raise fault
        return max(context.line_ts - elapsed, 0) if context.line_ts else created

    def labels(self) -> dict[str, object]:
        """What stands in `labels`, and the release, host and environment under their usual names."""
        found: dict[str, object] = {}
        for level, roles, is_shared in self._levels:
            if _LABEL_ROLES.isdisjoint(roles):
                continue
            for name in roles.get("labels", ()):
                found = with_usual_labels(as_object(level.get(name))) | found
            for role in USUAL_NAMES:
                for name in () if role in found else roles.get(role, ()):
                    # A document's `version` is that of its format.
                    if not (is_shared and name == "version") and (value := _name_in(level.get(name))):
                        found.setdefault(role, value)
        return found

    def service(self) -> tuple[str | None, str | None]:
        """The nearest service, and the version that Elastic's schema gives beside its name."""
        for level, roles, _ in self._levels:
            for name in roles.get("service", ()):
                if found := _name_in(value := level.get(name)):
                    return found, label(dig(value, "version"))
        return None, None


def usual_labels(members: Mapping[str, object]) -> dict[str, object]:
    """The release, host and environment among these members."""
    roles = _roles(tuple(members)) if len(members) < _MOST_MEMBERS else _roles.__wrapped__(tuple(members))
    values = ((role, _name_in(members[name])) for role in USUAL_NAMES for name in reversed(roles.get(role, ())))
    return {role: value for role, value in values if value}


def with_usual_labels(labels: Mapping[str, object]) -> dict[str, object]:
    """Free-form labels, less any that is named like a credential. One under a usual name also gives ours."""
    return usual_labels(labels) | {name: value for name, value in labels.items() if not _is_secret(name)}


def split_labels(labels: dict[str, object], context: Context) -> tuple[dict[str, str], dict[str, str]]:
    """The labels within their limits, and apart from them those that a call has fields for."""
    fields = {name: text for name in _OWN_FIELDS if name in labels and (text := label(labels[name]))}
    return within_limits({name: labels[name] for name in labels if name not in _OWN_FIELDS}, context.warn), fields


@lru_cache(maxsize=256)
def _is_secret(name: str) -> bool:
    return _SECRET.search(_plain(name)) is not None


def _name_in(value: object) -> str | None:
    return label(value.get("name") or value.get("id") if isinstance(value, dict) else value)


def _first_time(level: Record, names: tuple[str, ...]) -> float | None:
    for name in names:
        if (time := parse_time(level.get(name))) and time > _EARLIEST:
            return time
    return None
