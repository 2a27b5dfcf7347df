"""What a sender is told about its request, whatever the encoding."""

from http import HTTPStatus
from typing import NamedTuple

from cachetop.domain.calls.sources import Skip

MAX_BODY_BYTES = 32 * 2**20


class Receipt(NamedTuple):
    """A body has been committed."""

    calls: int
    skips: list[Skip]
    warnings: tuple[str, ...]


class Refusal(Exception):
    """Nothing of a body has been stored. The message says why, and never quotes the body."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def too_large() -> Refusal:
    """The refusal of a body that is over the limit, before or after it is unpacked."""
    message = f"the body is over the limit of {MAX_BODY_BYTES // 2**20} MB, packed or unpacked; send smaller batches"
    return Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)


def try_later(reason: str) -> Refusal:
    """A refusal that OpenTelemetry's exporters and log shippers answer by sending the body again."""
    return Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"{reason}; try again")
