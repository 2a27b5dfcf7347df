"""One record that tells of a call."""

from msgspec import Struct


class Witness(Struct, frozen=True, omit_defaults=True, gc=False):
    """Stored as JSON, so fields may be added but never renamed."""

    place: str
