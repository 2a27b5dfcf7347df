"""The changes of where a request's breakpoints stand, and of how long they ask for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cachetop.changes.places import Parts, Place

TTL_NAMES = {300: "5m", 3600: "1h", 1800: "30m", 43_200: "12h"}
OPENAI_TTLS = (1800, 43_200)
"""The others are Claude's. A change is for the cache that offers its TTLs, and leaves requests to another alone."""
MAX_BREAKPOINTS = 4
"""The provider refuses a request with more."""
Breakpoints = Mapping[int, int]
"""The seconds that each asks for, by the number of blocks before it. One that the server places is among them."""


@dataclass(frozen=True)
class Mark:
    """Breakpoints at these places, each with its TTL."""

    places: tuple[tuple[Place, int], ...]
    alone: bool = False
    """The request's own breakpoints are taken out. With no place, that turns caching off."""

    @property
    def is_for_openai(self) -> bool:
        return any(ttl in OPENAI_TTLS for _, ttl in self.places)

    def edit(self, parts: Parts, own: Breakpoints) -> Breakpoints | None:
        """None where the API would refuse so many."""
        return self.at(((place.end_in(parts, openai=self.is_for_openai), ttl) for place, ttl in self.places), own)

    def at(self, ends: Iterable[tuple[int, int]], own: Breakpoints) -> Breakpoints | None:
        """`edit`, for one who has found the places already."""
        asked = {} if self.alone else dict(own)
        for end, ttl in ends:
            if end and ttl > asked.get(end, 0):
                asked[end] = ttl
        # The API takes no TTL that is shorter than a later one.
        longest = 0
        for end in sorted(asked, reverse=True):
            longest = asked[end] = max(longest, asked[end])
        return asked if len(asked) <= MAX_BREAKPOINTS else None


@dataclass(frozen=True)
class SetTtl:
    """This TTL on every breakpoint."""

    ttl: int

    @property
    def is_for_openai(self) -> bool:
        return self.ttl in OPENAI_TTLS

    def edit(self, parts: Parts, own: Breakpoints) -> Breakpoints | None:
        return dict.fromkeys(own, self.ttl)


NO_CACHING = Mark((), alone=True)
