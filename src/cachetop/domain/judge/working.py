"""A verdict with its working, and the choice between the two kinds of cache."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import Verdict
from cachetop.domain.causes import marked_cache, prefix_cache
from cachetop.domain.causes.diagnosis import Shortfall
from cachetop.domain.causes.loss import Comparison, Loss
from cachetop.domain.causes.timing import Entry
from cachetop.domain.matching.baseline import Baseline
from cachetop.domain.matching.index import Earlier
from cachetop.domain.prompts.rules import CacheRules


class Working(Struct, gc=False):
    """A verdict, and what it rests on. A post-mortem shows this, and derives none of it again."""

    verdict: Verdict
    rules: CacheRules
    """Those in force, as far as the bills bear them out."""
    baseline: Baseline | None = None
    """How it relates to the earlier request, where the two were compared by their bytes."""
    entry: Entry | None = None
    """What it should have read, with its last use and its TTL. Set where it may have gone unread."""
    thread: Sequence[Call] = ()
    """The latest earlier calls of its thread, newest first, where it was judged by its counts."""


class CacheKind(Protocol):
    """What `marked_cache` and `prefix_cache` each answer in their own way."""

    TEMPLATE_TOKENS: int

    def as_billed(self, pair: Comparison) -> CacheRules: ...
    def entry_loss(self, pair: Comparison) -> Loss: ...
    def smallest_miss(self, pair: Comparison) -> int: ...
    def diagnose(self, pair: Comparison, earlier: Earlier) -> Shortfall: ...


def kind_of(rules: CacheRules) -> CacheKind:
    """The module that judges requests to this cache."""
    return marked_cache if rules.marked else prefix_cache
