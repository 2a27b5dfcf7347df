"""Many servers drop a turn's reasoning from the prompt when the user speaks again, and all that followed it misses."""

from itertools import takewhile

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.replicas import is_own_server
from cachetop.domain.calls.verdict import REASONING_PATH, REPLY_PATH, Finding
from cachetop.domain.causes.loss import DATA_DENSITY, ESTIMATE_MARGIN, Comparison, lowest_estimate, prefix_usage
from cachetop.domain.diff.likeness import MOSTLY
from cachetop.domain.prompts.prompt import Prompt
from cachetop.domain.prompts.rules import LARGEST_UNIT

DROPPED = Finding("messages_changed", "removed", REASONING_PATH, inferred=True)
NOT_SENT_BACK = Finding("messages_changed", "removed", REPLY_PATH, inferred=True)


def last_question(prompt: Prompt) -> int:
    """The last block in which the user spoke, rather than a tool. The reasoning before it is what gets dropped."""
    blocks = prompt.blocks
    asked = (at for at in range(len(blocks) - 1, 0, -1) if blocks[at].role == "user")
    return next((at for at in asked if not blocks[at].kind.endswith(("_result", "_output"))), 0)


def first_dropped(pair: Comparison) -> int | None:
    """The first block of reasoning that the baseline's entry holds, and that now lies before a question."""
    old, end = pair.baseline.prompt, min(pair.baseline.entry_end, pair.baseline.shared)
    start = next((at for at in range(last_question(old), end) if old.blocks[at].kind == "thinking"), None)
    return start if start is not None and start < last_question(pair.prompt) else None


def tokens_before_reasoning(pair: Comparison) -> int | None:
    """By the bytes: about how much of the prompt precedes reasoning that was dropped. None where nothing shows that."""
    if (start := first_dropped(pair)) is None:
        return None
    # Reasoning that is sent back has bytes, often encrypted, and now no tokens.
    usage, weights = pair.usage, [0 if block.kind == "thinking" else block.weight for block in pair.prompt.blocks]
    before = round(usage.prompt * sum(weights[:start]) / sum(weights))
    if lowest_estimate(before, usage) - LARGEST_UNIT <= usage.read <= before * ESTIMATE_MARGIN:
        return usage.read or None
    return before if usage.read < before and usage.prompt < prefix_usage(pair.baseline.call).prompt else None


def unread_reply(pair: Comparison) -> tuple[int, Finding]:
    """A server of one's own holds its reply too. These tokens of it were computed again, for want of its reasoning.

    The response shows that there was reasoning, or the reply has surely come back far shorter than it was written.
    """
    baseline, last = pair.baseline, prefix_usage(pair.baseline.call)
    is_next_turn = baseline.relation == "extends" and baseline.same_cache and is_own_server(pair.call)
    if not is_next_turn or pair.usage.read > last.prompt + pair.rules.slack:
        return 0, NOT_SENT_BACK
    added = pair.prompt.blocks[baseline.new_end :]
    reply = list(takewhile(lambda block: block.role == "assistant", added))
    said, whole = (sum(block.weight for block in blocks if block.kind != "thinking") for blocks in (reply, added))
    growth = max(0, pair.usage.prompt - last.prompt)
    tokens = growth * said // max(1, whole)
    # A reply of code, beside a long result in prose, has more than its bytes' share of the tokens.
    is_shorter = min(growth, tokens * DATA_DENSITY) * ESTIMATE_MARGIN < last.output
    if any(block.kind == "thinking" for block in reply):
        return tokens if is_shorter else 0, DROPPED
    return min(tokens, last.output) if is_shorter or baseline.call.details.reasoned else 0, NOT_SENT_BACK


def count_before_reasoning(call: Call, previous: Call) -> int | None:
    """The same by a transcript's counts: the read stopped just there, or stopped earlier and the prompt has shrunk."""
    reasoning, read = call.details.earlier_reasoning, prefix_usage(call).read
    if reasoning is None or call.model != previous.model or read > reasoning.start + LARGEST_UNIT:
        return None
    is_dropped = reasoning.start - read <= LARGEST_UNIT or has_shrunk_by_reasoning(call, previous)
    return reasoning.start if is_dropped else None


def lost_most_after(place: int, read: int, could: int) -> bool:
    """Whether most of a loss lies after this many tokens. If not, something else stopped the read."""
    return could - place > place - read


def has_shrunk_by_reasoning(call: Call, previous: Call) -> bool:
    """Whether the prompt lacks most of the last turn's reasoning. The user's new words make up for some of it."""
    reasoning, last = call.details.earlier_reasoning, prefix_usage(previous)
    missing = last.prompt + last.output - prefix_usage(call).prompt
    return reasoning is not None and missing >= reasoning.tokens * MOSTLY
