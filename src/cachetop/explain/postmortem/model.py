"""A post-mortem, ready to draw. Any string in it may hold logged text."""

from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.calls.verdict import Kind
from cachetop.explain.advice.diagnosis import Diagnosis, redacted_path
from cachetop.history.reading.results import JudgedCall

if TYPE_CHECKING:
    from cachetop.explain.savings.predictions import Prediction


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
    """One request, its diagnosis, and the evidence for it."""

    record: JudgedCall
    diagnosis: Diagnosis | None
    """None for a request that lost nothing."""
    headline: str
    facts: tuple[tuple[str, str], ...] = ()
    map: PromptMap = PromptMap()
    steps: tuple[Step, ...] = ()
    gauge: Gauge | None = None
    read_stop: str | None = None
    """For a miss, a sentence on where the billed read ended."""
    trigger: str | None = None
    """For a miss, a sentence on what went before it, with the contrast where the cause is not certain."""
    evidence: tuple[str, ...] = ()
    reshaped: bool = False
    """The steps compare a logger's versions of the prompts, not the bytes that were sent."""
    call_site: str | None = None
    source: str | None = None
    """The line of code that produced the changed span, or why that is not known."""

    @property
    def fix(self) -> str | None:
        return self.diagnosis.fix if self.diagnosis else None

    @property
    def prediction(self) -> "Prediction | None":
        return self.diagnosis.prediction if self.diagnosis else None

    def with_prediction(self, prediction: "Prediction | None") -> "Postmortem":
        """With a replay of its fix, from `predict_fix`."""
        return replace(self, diagnosis=self.diagnosis and self.diagnosis.with_prediction(prediction))

    def redacted(self) -> "Postmortem":
        """With no prompt text: no excerpt, no tool name, and no key of the user's own in a path."""
        redact = self.diagnosis.redact if self.diagnosis else str
        return replace(
            self,
            record=replace(self.record, path=self.record.path and redacted_path(self.record.path)),
            diagnosis=self.diagnosis and self.diagnosis.redacted(),
            headline=redact(self.headline),
            map=replace(self.map, tool_groups=()),
            steps=tuple(
                Step(redacted_path(step.path), step.kind, step.offset, Excerpt(), Excerpt()) for step in self.steps
            ),
            evidence=tuple(map(redact, self.evidence)),
        )
