"""Decides what a plan does to each call, and stops applying when an edit is refused or the edits cost money."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from cachetop.changes.losing import is_losing
from cachetop.changes.plan_file import Model, ServicePlan, plan_text
from cachetop.collectors.capture.applying.bills import Bill, bill_in
from cachetop.collectors.capture.applying.editing import Edited, edited
from cachetop.collectors.capture.applying.envelope import why_untouchable
from cachetop.collectors.capture.applying.ledger import Ledger, Page, Totals
from cachetop.collectors.capture.applying.outcomes import Outcome
from cachetop.collectors.capture.applying.outline import Outline
from cachetop.collectors.capture.applying.plans import plan_for, rates_for, read_plan
from cachetop.collectors.capture.applying.replay import costs
from cachetop.collectors.capture.exchanges.exchange import Exchange, Labels, Record
from cachetop.collectors.capture.spool.failures import contained, say_once
from cachetop.collectors.wire.paths import CallKind, api_of
from cachetop.domain.prompts.layouts import Api

APPLIED: Labels = (("applied", "true"),)
REFUSALS = (400, 422)
"""The second is what some gateways answer to a member that they do not know."""
EDITED_KINDS = ("generation", "batch")
"""The calls that carry prompts, and so are either edited or counted."""
_EDITED_APIS = ("anthropic", "chat", "responses", "converse")
_PLAN, _LEDGER = "plan.json", "ledger"


class Applier:
    """One plan at work. Once it is made, no method raises."""

    def __init__(self, plans: Sequence[ServicePlan], folder: Path | None = None) -> None:
        """With a `folder`, the account is the one that `shared_in` began there."""
        self.plans = plans
        self.folder = folder
        self._ledger = Ledger(folder / _LEDGER if folder else None)
        self._has_stopped = False

    @classmethod
    def shared_in(cls, folder: Path, plans: Sequence[ServicePlan]) -> "Applier":
        """One that other processes can join. It keeps a copy of the plan, whose file may change. Raises `OSError`."""
        (folder / _PLAN).write_text(plan_text(plans))
        Ledger.begin(folder / _LEDGER)
        return cls(plans, folder)

    @classmethod
    def joining(cls, folder: Path) -> "Applier":
        """Raises `CachetopError` or `OSError`."""
        return cls(read_plan(folder / _PLAN), folder)

    def edit(
        self, kind: CallKind, url: str, headers: Mapping[str, str], body: bytes | None, service: str | None
    ) -> "Edit":
        """For `EDITED_KINDS`. `headers` has its names in lower case, and `body` is None if it is streamed."""
        with contained("apply the plan"), suppress(ValueError, LookupError, RecursionError):
            return self._edit(kind, url, headers, body, service)
        return Edit(self, Outcome.UNREADABLE)

    def pass_by(self, kind: CallKind) -> None:
        """Counts a call that went a way on which nothing can be edited."""
        if kind in EDITED_KINDS:
            self.count(Outcome.OTHER_LIBRARY)

    def count(self, outcome: Outcome) -> None:
        self._update(lambda page: page.count(outcome))

    def counts(self) -> dict[Outcome, int]:
        """Of the calls so far."""
        return {outcome: calls for outcome in Outcome if (calls := self._ledger.page.calls(outcome))}

    def stop(self, reason: str) -> None:
        self._has_stopped = True
        self._update(partial(_stop, reason))

    def weigh(self, change: Edited, rates: Model, bill: Bill, started: float) -> None:
        """Adds a call's bill to the account, and stops if the edits have lost money."""

        def add(page: Page) -> None:
            billed, replayed = costs(page, change.original, change.sent, bill, rates, started)
            was = page.totals
            now = page.totals = Totals(was.has_stopped, was.billed_calls + 1, was.bill + billed, was.replay + replayed)
            if is_losing(now.billed_calls, now.bill, now.replay):
                excess = f"about {now.bill / now.replay - 1:.0%} more than it would have unedited"
                _stop(f"the input of {now.billed_calls:,} calls cost {excess}", page)

        self._update(add)

    def _edit(
        self, kind: CallKind, url: str, headers: Mapping[str, str], body: bytes | None, service: str | None
    ) -> "Edit":
        plan, (parts, api) = plan_for(self.plans, service), _endpoint_of(url)
        if not plan or not plan.changes:
            return Edit(self, Outcome.OTHER_SERVICE)
        if self._has_stopped or self._ledger.page.totals.has_stopped:
            return Edit(self, Outcome.STOPPED)
        if kind == "batch" or api not in _EDITED_APIS:
            return Edit(self, Outcome.BATCH if kind == "batch" else Outcome.OTHER_API)
        if (reason := why_untouchable(parts, headers)) or body is None:
            return Edit(self, reason or Outcome.STREAMED)
        outline = Outline(body, api, parts.path)
        if not (rates := rates_for(plan, outline.model)):
            return Edit(self, Outcome.OTHER_MODEL)
        change = edited(outline, plan.changes)
        replayed = None if outline.continues or not outline.parts else (change, rates)
        return Edit(self, change.outcome, change.body, APPLIED, replayed)

    def _update(self, job: Callable[[Page], object]) -> None:
        with contained("apply the plan"):
            try:
                self._ledger.update(job)
            except OSError as error:
                self._has_stopped = True  # Without its account, nothing would notice a loss.
                if not isinstance(error, FileNotFoundError):  # A process may outlive its run.
                    say_once(f"stopped applying the plan: its account cannot be kept ({error.strerror})")


@lru_cache(maxsize=64)
def _endpoint_of(url: str) -> tuple[SplitResult, Api]:
    parts = urlsplit(url)
    return parts, api_of(parts.path) or "anthropic"  # A gateway need not have /v1 before /messages.


def _stop(reason: str, page: Page) -> None:
    if not (totals := page.totals).has_stopped:
        page.totals = totals._replace(has_stopped=True)
        say_once(f"stopped applying the plan: {reason}. Requests now pass unchanged")


@dataclass(frozen=True)
class Edit:
    """What a plan does to one call. No method raises."""

    applier: Applier
    outcome: Outcome
    body: bytes | None = None
    """To send in place of the program's. None where that passes unchanged."""
    labels: Labels = ()
    replayed: tuple[Edited, Model] | None = None
    refusal: int | None = None
    """The status that the edited request got, where this is the original's turn."""

    def answered(self, status: int | None) -> "Edit | None":
        """Takes the status, or None where there was no answer. Returns an edit where the original must be sent."""
        if self.body is not None and status in REFUSALS:
            return Edit(self.applier, Outcome.REFUSED, refusal=status)
        self.applier.count(self.outcome)
        if self.refusal and status not in (None, self.refusal):
            self.applier.stop(f"an edited request got HTTP {self.refusal}, and the original did not")
        return None

    def record(self, record: Record, exchange: Exchange) -> None:
        """Records the call once it has ended, and weighs its bill."""
        record(exchange)
        with contained("apply the plan"):
            if self.replayed and not exchange.refused and (bill := bill_in(exchange.reply())):
                self.applier.weigh(*self.replayed, bill, exchange.ts or 0)
