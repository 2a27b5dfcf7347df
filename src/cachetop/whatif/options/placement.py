"""The best breakpoints and TTLs that a program could ask for on every request."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from cachetop.changes.breakpoints import MAX_BREAKPOINTS, NO_CACHING, OPENAI_TTLS, Mark, SetTtl
from cachetop.changes.places import END_OF_SYSTEM, NEWEST, PREVIOUS_TURN, Place, block_from_end, places_at
from cachetop.domain.calls.verdict import TTL_PATH
from cachetop.domain.prompts.prompt import MESSAGES
from cachetop.domain.prompts.rules import LOOKBACK
from cachetop.whatif.edits.automatic import marked, own_breakpoints
from cachetop.whatif.edits.edit import edited
from cachetop.whatif.simulator.cache import effect_of
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Request

SEARCHED_REQUESTS = 500
"""A search looks at so many of a service's latest requests. What it finds is priced on all."""
_CLIMBED_REQUESTS = 100
"""Every place is tried on so many of those, and only the chosen places and the usual ones on the rest."""
FEWEST_TO_CUT_BACK = 5
"""Requests. In fewer, the writes that a recording's end leaves unread make any caching look like a loss."""
_FORKS_TRIED = 5
_WORTH_A_BREAKPOINT = 0.001
"""The share of the spend that one more breakpoint must save."""
_USUAL = (END_OF_SYSTEM, PREVIOUS_TURN, NEWEST)
_WITHIN_A_LONG_TURN = block_from_end(LOOKBACK - 4)
Places = Mapping[Place, int]
"""The TTL at each marked place."""


def ttls_on_offer(service: Service) -> tuple[int, ...]:
    """Those of the cache that most of its money goes to, the default first. Empty where it takes no breakpoints."""
    spend: defaultdict[tuple[int, ...], float] = defaultdict(float)
    for request in service.requests:
        if request.rules.ttl and request.rules.longest_ttl:
            spend[request.rules.ttl, request.rules.longest_ttl] += request.unchanged.dollars
    return max(spend, key=spend.__getitem__, default=())


def ttls_to_try(service: Service, *, shows_lifetimes: bool = True) -> tuple[int, ...]:
    """Only the TTL in use, where the traffic can say nothing against it or a gateway drops the longer one."""
    offered, requests = ttls_on_offer(service), service.requests
    if any(request.verdict.path == TTL_PATH and request.verdict.cause == "ttl_expired" for request in requests):
        return offered[:1]
    if any(
        each.rules.at_least and each.prompt and each.prompt.blocks[-1].path.startswith("messages") for each in requests
    ):
        return offered[:1]  # OpenAI offers the longer one in Responses, and not in Chat.
    if shows_lifetimes and any(request.call.ts for request in requests):
        return offered
    is_long = any(each.ttl in offered[1:] for request in requests for each in request.breakpoints)
    return offered[1:] if is_long else offered[:1]


def best_caching(service: Service, ttls: Sequence[int], *, may_give_up: bool = True) -> Mark | SetTtl | None:
    """The cheapest of one TTL, no caching and the best breakpoints. None where nothing beats what it does now.

    Without `may_give_up`, its own breakpoints stay and last at least as long.
    """
    simple: list[Mark | SetTtl] = [SetTtl(ttls[-1])] if len(ttls) > 1 else []
    may_cut_back = may_give_up and len(service.requests) >= FEWEST_TO_CUT_BACK
    if may_cut_back and any(request.breakpoints for request in service.requests):
        simple = [*map(SetTtl, ttls[:-1]), *simple, NO_CACHING]
    placed = best_breakpoints(service, ttls, may_remove=may_give_up)
    best, margin = None, service.spend * _WORTH_A_BREAKPOINT
    least = service.effect().dollars
    for change in filter(None, (*simple, placed if placed and placed.places else None)):
        if (dollars := edited(service, change).effect().dollars) < least - margin:
            best, least = change, dollars
    return best


def can_place(service: Service) -> bool:
    """False without bodies, and where something on the way drops the breakpoints."""
    is_ignored = any(each.verdict.missed and each.verdict.cause == "breakpoint_ignored" for each in service.requests)
    return not is_ignored and any(request.has_places and request.rules.marked for request in service.requests)


def best_breakpoints(service: Service, ttls: Sequence[int], *, may_remove: bool = True) -> Mark | None:
    """The best that was found, which may be to add none. It keeps the program's own unless others do better."""
    if not (ttls and can_place(service)):
        return None
    is_openai = ttls[0] in OPENAI_TTLS
    requests = [each for each in service.requests if each.has_places and each.rules.marked]
    requests = [each for each in requests if each.rules.at_least == is_openai][-SEARCHED_REQUESTS:]
    if not requests:
        return None
    # OpenAI's implicit breakpoint is the server's, and stays.
    has_own = may_remove and not is_openai and any(request.breakpoints for request in requests)
    search, found = _Search(requests[-_CLIMBED_REQUESTS:], is_openai), []
    whole = _Search(requests, is_openai) if len(requests) > _CLIMBED_REQUESTS else search
    for alone in (False, True) if has_own else (False,):
        places = search.climb_from_nothing(ttls, alone)
        if whole is not search:
            places = whole.climb(places, list(dict.fromkeys((*places, *_USUAL))), ttls, alone)
        found.append((whole.cost(places, alone) + alone * whole.margin, alone, places))
    _, alone, places = min(found, key=lambda each: each[:2])
    return _as_mark(whole.with_system_prompt(places, alone), alone)


def _as_mark(places: Places, alone: bool) -> Mark:
    return Mark(tuple(sorted(places.items(), key=lambda each: each[0].rank)), alone)


class _Search:
    """A hill climb over places and TTLs."""

    def __init__(self, requests: Sequence[Request], is_openai: bool) -> None:
        self._requests, self._own = requests, [own_breakpoints(request) for request in requests]
        self.margin = sum(request.unchanged.dollars for request in requests) * _WORTH_A_BREAKPOINT
        blocks = [request.prompt.blocks for request in requests if request.prompt]
        self._ends = cache(lambda place: [place.end_in(each, openai=is_openai) for each in blocks])
        self._dollars = cache(self._replayed)

    def cost(self, places: Places, alone: bool) -> float:
        return self._dollars(_as_mark(places, alone)) + len(places) * self.margin

    def climb_from_nothing(self, ttls: Sequence[int], alone: bool) -> Places:
        """Once for each TTL that could matter, since no single step leads from one to the other."""
        candidates = list(dict.fromkeys((*_forks(self._requests), *_USUAL, _WITHIN_A_LONG_TURN)))
        if self._requests[-1].start - self._requests[0].start <= ttls[0]:
            ttls = ttls[:1]
        best = min((self.climb({}, candidates, (ttl,), alone) for ttl in ttls), key=lambda each: self.cost(each, alone))
        return self.climb(best, candidates, ttls, alone)

    def climb(self, places: Places, candidates: Sequence[Place], ttls: Sequence[int], alone: bool) -> Places:
        """Takes the best single step while one is worth taking."""
        while True:
            step = min(_steps(places, candidates, ttls), key=lambda each: self.cost(each, alone))
            if self.cost(step, alone) >= self.cost(places, alone) - self.margin / 10:
                return places
            places = step

    def with_system_prompt(self, places: Places, alone: bool) -> Places:
        """Where it costs nothing, a breakpoint there lets the next conversation read what this one wrote."""
        in_messages = places and min(place.rank for place in places) > END_OF_SYSTEM.rank
        pairs = list(zip(self._requests, self._ends(END_OF_SYSTEM), strict=True))
        is_long = any(request.prefixes[end].tokens >= request.minimum for request, end in pairs)
        if not (in_messages and is_long) or len(places) == MAX_BREAKPOINTS or (not alone and any(self._own)):
            return places
        more = {END_OF_SYSTEM: max(places.values()), **places}
        return more if self._dollars(_as_mark(more, alone)) <= self._dollars(_as_mark(places, alone)) else places

    def _replayed(self, mark: Mark) -> float:
        ends, ttls = [self._ends(place) for place, _ in mark.places], [ttl for _, ttl in mark.places]

        def changed(at: int, request: Request) -> Request:
            asked = mark.at(zip([each[at] for each in ends], ttls, strict=True), self._own[at])
            return request if asked is None or asked == self._own[at] else marked(request, asked)

        return effect_of(changed(*each) for each in enumerate(self._requests)).dollars


def _steps(places: Places, candidates: Sequence[Place], ttls: Sequence[int]) -> Iterator[Places]:
    """With one breakpoint added, removed or given another TTL, and the longer TTLs still first."""
    for place in candidates:
        if place in places:
            yield {other: ttl for other, ttl in places.items() if other != place}
        for ttl in ttls if place in places or len(places) < MAX_BREAKPOINTS else ():
            earlier = {other: max(its, ttl) for other, its in places.items() if other.rank < place.rank}
            later = {other: min(its, ttl) for other, its in places.items() if other.rank > place.rank}
            yield {**earlier, place: ttl, **later}
    for ttl in ttls:
        yield dict.fromkeys(places, ttl)
    if NEWEST not in places and len(places) + 2 <= MAX_BREAKPOINTS:
        # Across turns longer than the lookback, neither of these two pays without the other.
        yield {**places, **dict.fromkeys((PREVIOUS_TURN, NEWEST), min([*ttls, *places.values()]))}


def _forks(requests: Sequence[Request]) -> Iterable[Place]:
    """The places after which the most tokens part: the ends of the preamble's sections, and of shared openings."""
    uses = Counter(prefix for request in requests for prefix in request.prefixes)
    worth: Counter[Place] = Counter()
    for request in requests:
        prompt, prefixes = request.prompt, request.prefixes
        assert prompt is not None
        forks = [end for end in range(1, len(prefixes) - 1) if 1 < uses[prefixes[end]] > uses[prefixes[end + 1]]]
        # Where a conversation merely grows, the newest message does better.
        forks = [end for end in forks if end <= prompt.messages_start or prompt.blocks[end].role != "assistant"]
        for end in {*forks[:2], *forks[-2:], prompt.system_start, prompt.messages_start}:
            if uses[prefixes[end]] > 1 and prefixes[end].tokens >= request.minimum:
                for place in places_at(prompt.blocks, end):
                    worth[place] += prefixes[end].tokens * (1 if prompt.blocks[end - 1].section == MESSAGES else 2)
    return [place for place, _ in worth.most_common(_FORKS_TRIED)]
