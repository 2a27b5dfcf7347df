"""What a collector tells its caller: what it has stored, and what it has not."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cachetop.domain.calls.sources import Reading, Skip, Source
from cachetop.ingest.rejudging import Rejudged


class Commit(NamedTuple):
    """What one transaction stored."""

    size: int
    """Bytes of input."""
    calls: int
    skips: list[tuple[str, Skip]]
    """Each with the path that it is in."""
    warnings: Sequence[tuple[str, str]] = ()
    """What it found missing or did not understand in a source for the first time, after that source's path."""
    rejudged: Rejudged | None = None
    """Set where it judged stored calls again, after an upgrade, and read nothing."""
    faults: Sequence[str] = ()
    """A sentence for each record that could not be stored whole."""
    is_whole: bool = True
    """False if some of it was left out, to be read again."""


class Unstored(NamedTuple):
    """What a collector that stopped now would not have stored."""

    file_bytes: int
    spooled_calls: int
    """They are in the outbox, where the next collector finds them."""
    lost_calls: int
    has_unread_pipe: bool


def commit_of(batch: Sequence[Reading], stored: Mapping[str, Source]) -> Commit:
    """Call it before the batch is stored, while `stored` still shows which warnings are new."""
    skips = [(each.source.path, skip) for each in batch for skip in each.skips]
    sources = {each.source.key: each.source for each in batch}
    warnings = [
        (source.path, warning) for key, source in sources.items() for warning in source.warnings
        if key not in stored or warning not in stored[key].warnings
    ]  # fmt: skip
    return Commit(sum(each.size for each in batch), sum(len(each.calls) for each in batch), skips, warnings)
