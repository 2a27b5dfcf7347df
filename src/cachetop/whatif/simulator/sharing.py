"""Makes a replay's requests share their equal values, which cuts its memory by more than half."""

from typing import Any, TypeVar

from msgspec.structs import replace

from cachetop.domain.calls.records import Call, Usage

T = TypeVar("T")
_NO_LABELS: dict[str, str] = {}


class SharedValues:
    """Rows come from the database with their own copy of every name and count."""

    def __init__(self) -> None:
        self._known: dict[Any, Any] = {}

    def one(self, value: T) -> T:
        """The first value that was seen to equal this one."""
        known: T = self._known.setdefault(value, value)
        return known

    def call(self, call: Call, usage: Usage) -> Call:
        """The call with its usage, and without what no replay reads."""
        one, details = self.one, call.details
        if details.additions or details.events:
            details = replace(details, additions=(), events=())
        counts = replace(
            usage, uncached=one(usage.uncached), read=one(usage.read), write=one(usage.write), output=one(usage.output),
            write_1h=one(usage.write_1h), write_12h=one(usage.write_12h),
        )  # fmt: skip
        return replace(
            call, id=one(call.id), usage=counts, duration_ms=None, provider=one(call.provider), model=one(call.model),
            service=one(call.service), session=one(call.session), threads=one(call.threads), tenant=one(call.tenant),
            scope=one(call.scope), details=one(details), labels=_NO_LABELS, order=call.order if call.prompt else (0, 0),
        )  # fmt: skip
