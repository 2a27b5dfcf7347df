"""What a provider billed and a log does not give. It is estimated apart, and never added to the spend."""

from typing import Literal

from cachetop.domain.calls.records import Call

NO_USAGE = "no usage"
"""How `Details.error` begins for a call that succeeded, and only came without its counts."""

Gap = Literal["usage", "aborted", "output"]
"""A call that succeeded with no usage, a stream that ended before its usage, or an output that was not yet counted."""


def has_failed(call: Call) -> bool:
    """Whether it ended in an error, with no bill."""
    error = call.details.error
    return call.usage is None and error is not None and not error.startswith(NO_USAGE)


def gap_in(call: Call) -> Gap | None:
    """What its bill lacks, if anything."""
    if call.usage:
        return "output" if call.details.placeholder_output else None
    if has_failed(call):
        return "aborted" if call.details.uncounted else None
    return "usage"
