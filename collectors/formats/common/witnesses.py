"""Names the place that a record comes from. The history joins one call's records from different places."""

import re
from collections.abc import Iterable
from functools import lru_cache
from zlib import crc32

from msgspec.structs import replace

from cachetop.collectors.apis.endpoints import endpoint_of
from cachetop.collectors.formats.common.base import Record
from cachetop.collectors.formats.common.nesting import kind_of
from cachetop.domain.calls.records import Call
from cachetop.domain.calls.witness import LOG_LINE, Witness

_VALUES = re.compile(r"\S*\d\S*")
_WRITTEN_BY_THE_PROVIDER = ("Bedrock invocation log", "batch results")


def name_place(calls: Iterable[Call], format_name: str) -> None:
    """Each format is a place, apart from an agent's own log, which needs no name."""
    for call in calls:
        if not call.witnesses and not call.details.agent:
            call.witnesses = _in_format(format_name)
        elif call.witnesses and not call.witnesses[0].kind:
            call.witnesses = (replace(call.witnesses[0], kind=format_name),)


@lru_cache(maxsize=256)
def on_the_wire(url: str | None, api: str, *, names_its_server: bool, kind: str = "") -> tuple[Witness]:
    """The witness of a request to this URL. An address that is no provider's may be a gateway's."""
    endpoint = endpoint_of(url)
    if not endpoint.host:
        return (Witness(kind=kind, variant="no address"),)
    at_provider = names_its_server or endpoint.provider is not None
    return (Witness(kind=kind, variant="" if at_provider else api, address=endpoint.address, at_provider=at_provider),)


def in_a_line(record: Record) -> tuple[Witness]:
    """The witness of a record in a structured log. Each shape of line is a place, as each statement that logs is."""
    names = [name for level in record.levels() for name in (level.name[:40], kind_of(level))]
    return _of_shape("response" if "response" in record else "", *names)


@lru_cache(maxsize=64)
def _in_format(name: str) -> tuple[Witness]:
    return (Witness(kind=name, at_provider=name in _WRITTEN_BY_THE_PROVIDER),)


@lru_cache(maxsize=256)
def _of_shape(*names: str) -> tuple[Witness]:
    """A hash, since an event's name is logged text. A word with a digit in it is a value, and no part of the shape."""
    shape = "/".join(_VALUES.sub("", name) for name in names)
    return (Witness(kind=LOG_LINE, variant=f"{crc32(shape.encode(errors='replace')):08x}"),)
