"""What a miss costs where it has no price: the seconds that the server took to compute the lost tokens again."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations
from statistics import median, median_low

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import MISS_TOKENS
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.matching.index import Earlier, latest_under, replica_keys

CLEARLY_MORE = 2
"""Two calls show a speed only if one computed this many times the other's tokens. Between closer ones, noise rules."""
STREAMED_SHARE = 0.95
"""A first token that is timed later than this share of the duration came with the whole reply, unstreamed."""
BRIEF_REPLY = 16
"""Tokens. Up to this many add so little that the time to the whole reply stands for that to its first token."""


def lost_seconds(call: Call, lost: int, earlier: Earlier) -> float | None:
    """An estimate, for a self-hosted route. It goes by the replica's latest calls, since this one may have queued."""
    if not (keys := replica_keys(call)):
        return None
    if call.details.prefill_ms is not None:
        return lost * (seconds_a_token([call]) or 0)
    rates = seconds_a_token([call, *latest_under(keys, earlier)]), seconds_a_token([call])
    return min((lost * rate for rate in rates if rate is not None), default=None)


def seconds_a_token(calls: Iterable[Call]) -> float | None:
    """The median slope of time against computed tokens, which neither a fixed delay nor a few queues can move.

    The server's own timings need no slope. Where all the calls computed about as much, the quickest gives the rate.
    """
    stated, waited = [], []
    for call in calls:
        if tokens := computed_tokens(call):
            stated += [] if call.details.prefill_ms is None else [(tokens, call.details.prefill_ms)]
            waited += [] if (ms := _first_token_ms(call)) is None else [(tokens, ms)]
    if stated:
        return sum(ms for _, ms in stated) / sum(tokens for tokens, _ in stated) / 1000
    # Only a long prefill stands out from the delay. A shorter one that took more time has waited in a queue.
    long, slopes = min(MISS_TOKENS, max(waited, default=(0, 0))[0] / CLEARLY_MORE), defaultdict(list)
    for (fewer, quick), (more, slow) in combinations(sorted(waited), 2):
        if more >= max(long, fewer * CLEARLY_MORE) and slow > quick:
            slopes[more, slow].append((slow - quick) / (more - fewer))
    if slopes:
        return median_low(map(median, slopes.values())) / 1000
    return min((ms / tokens / 1000 for tokens, ms in waited), default=None)


def computed_tokens(call: Call) -> int:
    """The part of the prompt that was not read."""
    usage = prefix_usage(call)
    return usage.prompt - usage.read


def _first_token_ms(call: Call) -> float | None:
    is_whole_reply = call.duration_ms and (call.ttft_ms or 0) > call.duration_ms * STREAMED_SHARE
    return None if is_whole_reply and prefix_usage(call).output > BRIEF_REPLY else call.ttft_ms
