"""A post-mortem, ready to draw. Any string in it may hold logged text."""

import re
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.verdict import Kind
from cachetop.store.results import Record

_OWN_KEYS = re.compile(r"(\.(?:input_schema|inputSchema|parameters|input|args|json|response))\.\S.*")


class Span(NamedTuple):
    text: str
    changed: bool = False


class Excerpt(Struct, frozen=True):
    """One side of a difference."""

    spans: tuple[Span, ...] = ()
    cut_before: bool = False
    cut_after: bool = False
    start: int | None = None
    """The byte at which the spans start within their string. None where they describe and do not quote."""

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


class Step(Struct, frozen=True):
    """One difference."""

    path: str
    kind: Kind | None
    offset: int | None
    was: Excerpt
    now: Excerpt
    before: str = ""
    """The unchanged text on each side, by which the source line is found."""
    after: str = ""


class Section(NamedTuple):
    name: str
    start: int
    """In tokens, estimated from bytes."""
    end: int


class ToolGroup(NamedTuple):
    name: str
    tools: int
    tokens: int


class PromptMap(Struct, frozen=True):
    sections: tuple[Section, ...] = ()
    breakpoints: tuple[int, ...] = ()
    broke_at: int | None = None
    tool_groups: tuple[ToolGroup, ...] = ()


class Measure(NamedTuple):
    name: str
    amount: float
    spelled: str


class Gauge(NamedTuple):
    """For a cause with no diff: what happened, against what the cache allows."""

    actual: Measure
    limit: Measure


class Postmortem(Struct, frozen=True, kw_only=True):
    record: Record
    headline: str
    facts: tuple[tuple[str, str], ...] = ()
    map: PromptMap = PromptMap()
    steps: tuple[Step, ...] = ()
    gauge: Gauge | None = None
    evidence: tuple[str, ...] = ()
    fix: str | None = None
    call_site: str | None = None
    source: str | None = None
    """The line of code that produced the changed span, or why that is not known."""

    def redacted(self) -> "Postmortem":
        """With no prompt text: no excerpt, no tool name, and no key of the user's own in a path."""
        path = self.record.path or ""
        short = _OWN_KEYS.sub(r"\1", path)
        return replace(
            self,
            record=replace(self.record, path=short or None),
            headline=self.headline.replace(path, short),
            map=replace(self.map, tool_groups=()),
            steps=tuple(
                Step(_OWN_KEYS.sub(r"\1", step.path), step.kind, step.offset, Excerpt(), Excerpt())
                for step in self.steps
            ),
            evidence=tuple(line.replace(path, short) for line in self.evidence),
            fix=self.fix and self.fix.replace(path, short),
        )
