"""Shares a session's bill among the parts of its context."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.calls.text_keys import Texts
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.pricing.prices import Cost
from cachetop.explain.context.parts import REPLIES, Conversation
from cachetop.explain.context.tally import Account, PartName, Tally
from cachetop.history.reading.queries import Queries

_TOTALS = PartName("other", "totals over several requests")


class Ledger:
    """Give it one session's calls in order. The accounts then add up to what the counted ones cost."""

    def __init__(self, texts: Texts) -> None:
        self.accounts: defaultdict[PartName, Account] = defaultdict(Account)
        self.conversation = Conversation(Tally(self.accounts), texts.get)
        self.requests = self.unpriced = 0

    def add(self, call: Call, cost: Cost | None, *, is_counted: bool = True) -> None:
        """A call that is not counted still fills the context of those after it."""
        if (apart := part_apart(call)) is None:
            self.conversation.advance(call)
        if not is_counted:
            return
        self.requests, self.unpriced = self.requests + 1, self.unpriced + (cost is None)
        cost = cost or Cost()
        if apart:
            self.accounts[apart].usd += cost.spend
            return
        assert call.usage is not None
        usage = prefix_usage(call)
        of_prompt = cost if usage is call.usage else _of_last_pass(cost, call.usage, usage)
        shared = self.conversation.tally.charge(usage, of_prompt)
        self.accounts[REPLIES].usd += cost.spend - shared

    def so_far(self) -> Iterator[tuple[PartName, float]]:
        """Amounts that add up to what each part has cost."""
        yield from ((part, account.usd) for part, account in self.accounts.items())
        yield from self.conversation.tally.unsettled()

    def close(self) -> dict[PartName, int]:
        """Settles the accounts, and returns the size of each part that the context held at the end."""
        sizes = {part: account.tokens for part, account in self.accounts.items()}
        self.conversation.tally.keep(0)
        return sizes


def part_apart(call: Call) -> PartName | None:
    """The part that bears a call which is no turn of the session's own conversation."""
    details = call.details
    if details.side_call:
        return PartName("side_call", "titles, summaries and routing")
    if details.subagent:
        # Where the log gives no kind, a subagent goes by its id.
        is_id = any(thread.endswith(details.subagent) for thread in call.threads)
        return PartName("subagent", "of unknown kind" if is_id else details.subagent)
    return None if call.usage and call.usage.prompt and details.summed_calls is None else _TOTALS


def names_of_files(queries: Queries, calls: Iterable[Call], known: Texts) -> Texts:
    """Adds those that are missing to `known`, and returns that."""
    known |= queries.texts({each.text for call in calls for each in call.details.additions} - known.keys() - {0})
    return known


def _of_last_pass(cost: Cost, whole: Usage, last: Usage) -> Cost:
    return Cost(
        cost.uncached * last.uncached / max(1, whole.uncached),
        cost.read * last.read / max(1, whole.read),
        cost.write * last.write / max(1, whole.write),
    )
