"""Recorded traffic, replayed unchanged and checked against its bills, ready to be replayed with a change."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import merge
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import SECTION_CAUSES
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.matching.index import is_judged
from cachetop.domain.pricing.price_list import PriceList
from cachetop.domain.pricing.prices import cost_of
from cachetop.whatif.simulator.cache import Cache, effect_of
from cachetop.whatif.simulator.from_bytes import Tree, link_bodies
from cachetop.whatif.simulator.from_usage import link_counts
from cachetop.whatif.simulator.requests import BriefVerdict, Effect, Prefix, Request, request_of
from cachetop.whatif.simulator.sharing import SharedValues

_TOLERANCE = 0.01
_TRUSTED_SHARE = 0.9


class Calibration(Struct):
    """How the unchanged replay's reads compare with the billed ones. A read of nothing counts too."""

    reproduced: int = 0
    read_more: int = 0
    read_less: int = 0
    untestable: int = 0
    """Reads that nothing recorded could predict, such as the first, or a server tool's sum of passes."""

    @property
    def of(self) -> int:
        return self.reproduced + self.read_more + self.read_less

    @property
    def is_trusted(self) -> bool:
        return self.reproduced >= self.of * _TRUSTED_SHARE


class Service(Struct, kw_only=True):
    requests: list[Request]
    neighbours: list[Request]
    """The requests of other services that use a prefix of this one's, and so feel its changes."""
    tree: Tree
    prices: PriceList

    @property
    def spend(self) -> float:
        """In the unchanged replay."""
        return sum(request.unchanged.dollars for request in self.requests)

    def effect(self) -> Effect:
        """Of sending its requests in place of those that were recorded."""
        return effect_of(merge(self.requests, self.neighbours, key=attrgetter("start")))

    def input_costs(self) -> Iterator[float]:
        """What the prompt of each of its requests costs, with no other service's traffic beside it."""
        cache = Cache()
        return (cost_of(cache.serve(request), request.rates).prompt for request in self.requests)

    def sending(self, requests: Iterable[Request]) -> "Service":
        """With these requests, in order of start, in place of its own."""
        return replace(self, requests=list(requests))

    def unbound(self, is_mended: Callable[[Request], bool]) -> "Service":
        """With some requests free to read more than their bills show, since what kept them from it has changed."""
        return self.sending(replace(each, ceiling=None) if is_mended(each) else each for each in self.requests)

    def after(self, start: float) -> "Service":
        """With only its later requests open to change."""
        earlier = (request for request in self.requests if request.start <= start)
        neighbours = list(merge(earlier, self.neighbours, key=attrgetter("start")))
        return replace(self, requests=[each for each in self.requests if each.start > start], neighbours=neighbours)


class Replay:
    def __init__(self, traffic: Iterable[tuple[Call, BriefVerdict, str | None]], prices: PriceList) -> None:
        """`traffic` is each call, its verdict and the id that it was judged against, in order of start."""
        self.unpriced: Counter[str | None] = Counter()
        """Requests left out, by model."""
        self.unreported, self.prices = 0, prices
        requests, tree = self._priced(traffic, prices), Tree()
        link_bodies(requests, tree)
        link_counts(requests)
        self.calibration = _calibrate(requests)
        self.services = _services(requests, tree, prices)
        """By name. One with no request that has both a price and cache counts is missing."""

    def _priced(self, traffic: Iterable[tuple[Call, BriefVerdict, str | None]], prices: PriceList) -> list[Request]:
        requests, shared = [], SharedValues()
        for call, verdict, against in traffic:
            if call.usage is None or not is_judged(call):
                self.unreported += call.usage is not None and not call.details.refused
                continue
            rates = prices.rates(call, prompt=prefix_usage(call).prompt)
            if rates and (not call.details.passes or prices.cost(call)):
                request = request_of(shared.call(call, call.usage), shared.one(verdict), rates)
                request.tokens, request.against = shared.one(request.tokens), shared.one(against)
                requests.append(request)
            else:
                self.unpriced[call.model] += 1
        return requests if all(each.rates.knows_read for each in requests) else self._with_read_rates(requests)

    def _with_read_rates(self, requests: list[Request]) -> list[Request]:
        """A route's later bills may show the read rate that its first did not. With none, no change can be priced."""
        known = (each for each in requests if each.rates.knows_read and each.rates.input)
        shares = {(each.call.model, each.call.scope): each.rates.read / each.rates.input for each in known}
        kept = []
        for request in requests:
            rates, share = request.rates, shares.get((request.call.model, request.call.scope))
            if not rates.knows_read:
                if share is None:
                    self.unpriced[request.call.model] += 1
                    continue
                request.rates = replace(rates, read=rates.input * share, knows_read=True)
            kept.append(request)
        return kept


def _calibrate(requests: Sequence[Request]) -> Calibration:
    """The bill wins: where it differs from the rules, the request keeps that difference in every replay."""
    cache, calibration, opened, shared = Cache(), Calibration(), set(), SharedValues()
    for request in requests:
        billed, expected = prefix_usage(request.call).read, cache.readable(request)
        agrees = abs(billed - expected) <= max(request.rules.slack, billed * _TOLERANCE)
        if billed > expected and not (agrees and request.rules.marked):
            request.floor = billed
        elif not agrees:
            request.ceiling = billed
        usage = cache.serve(request)
        dollars = cost_of(usage, request.rates).spend
        request.unchanged = Effect(dollars, shared.one(usage.read), shared.one(usage.write), request.tokens)
        opens = request.route not in opened
        opened.add(request.route)
        if agrees or _read_into_next_block(request, expected, billed):
            calibration.reproduced += 1
        elif _is_untestable(request) or (opens and billed > expected):
            calibration.untestable += 1
        elif billed > expected:
            calibration.read_more += 1
        else:
            calibration.read_less += 1
    return calibration


def _is_untestable(request: Request) -> bool:
    """Without a body, nothing says how much a new session shares with others, or how much a change spared."""
    call, verdict = request.call, request.verdict
    opens_session = request.against is None and bool(call.session or call.threads) and request.floor > 0
    changed = verdict.cause in (*SECTION_CAUSES, "model_changed", "compaction")
    return (
        call.details.server_tools or verdict.is_of_a_server or (request.prompt is None and (opens_session or changed))
    )


def _read_into_next_block(request: Request, expected: int, billed: int) -> bool:
    """A longest-prefix cache reads on into the first block that differs, where the replay stops before it."""
    if request.rules.marked or request.against is None:
        return False
    ends = (prefix.tokens for prefix in request.prefixes if prefix.tokens > expected + request.rules.slack)
    return expected < billed <= next(ends, 0)


def _services(requests: Sequence[Request], tree: Tree, prices: PriceList) -> dict[str | None, Service]:
    own: defaultdict[str | None, list[Request]] = defaultdict(list)
    users: defaultdict[Prefix, set[str | None]] = defaultdict(set)
    for request in requests:
        own[request.call.service].append(request)
        for each in request.usable_breakpoints() if request.prefixes else ():
            users[each.prefix].add(request.call.service)
    sharers = {frozenset(names) for names in users.values() if len(names) > 1}
    services = {}
    for name, its_own in own.items():
        others = {other for names in sharers if name in names for other in names} - {name}
        neighbours = [request for request in requests if request.call.service in others] if others else []
        services[name] = Service(requests=its_own, neighbours=neighbours, tree=tree, prices=prices)
    return services
