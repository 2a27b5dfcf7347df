"""One model's replicas, replayed as they were billed, and with another capacity, routing or prompts."""

from collections.abc import Collection, Sequence
from itertools import chain, compress

from cachetop.whatif.servers.capacity import NEAR, Capacity, inferred_capacity
from cachetop.whatif.servers.links import known_read, links_of
from cachetop.whatif.servers.replicas import kept_together, runs_on
from cachetop.whatif.simulator.replay import Calibration
from cachetop.whatif.simulator.requests import Effect, Request
from cachetop.whatif.simulator.stack import Curve, tokens_within

READ_TOLERANCE = 0.1
"""Of the prompt. A partly evicted read is out by the error in all that lies above it in the stack."""


class Traffic:
    """Requests on replicas. Those that are not counted take room in the cache all the same."""

    def __init__(self, requests: Sequence[Request], replicas: Sequence[str], counted: Sequence[bool], sticky: bool):
        links = links_of(requests)
        self.runs = runs_on(kept_together(replicas, requests, links) if sticky else replicas, links)
        self.curve = Curve(chain.from_iterable(compress(self.runs, counted)))
        self.prompt = sum(request.tokens for request in compress(requests, counted))


class Server:
    """A prediction is the bill, plus the difference between two replays, so errors common to both cancel."""

    def __init__(
        self, requests: Sequence[Request], replicas: Sequence[str], counted: Collection[str], stated: int | None
    ) -> None:
        """`counted` has the ids of the requests that the figures are for. `stated` is the server's own capacity."""
        self.requests, self.replicas = requests, replicas
        self._counted = [request.call.id in counted for request in requests]
        self.recorded, reads = self.sending(requests), list(map(known_read, requests))
        self.read = sum(compress(reads, self._counted))
        largest = max(request.tokens + request.output for request in requests)
        self.shown = inferred_capacity(self.recorded.runs, reads, largest)
        """The room that these requests had. It is less than the capacity where the log lacks others."""
        self.capacity = Capacity(stated, is_stated=True) if stated else self.shown
        self.least_capacity = max(self.capacity.tokens, largest)
        """Larger ones are multiples of this, since a slot of llama.cpp evicts long before it is full."""
        fits = self.shown.is_lower_bound and self.shown.tokens <= self.capacity.tokens
        self._scale = 1.0 if fits or not self.capacity.tokens else self.shown.tokens / self.capacity.tokens
        self._replayed = self.recorded.curve.at(self._room(self.capacity.tokens))
        self.loses_tokens = self.recorded.curve.at(None) > self._replayed
        self.calibration, self.unseen = self._calibrated(reads)
        """`unseen` is the share of the tokens read that no earlier request in the log had sent."""
        has_room = self.shown.tokens * NEAR >= largest or requests[-1].call.details.server == "llama.cpp"
        self.is_explained = any(reads) and has_room and self.calibration.is_trusted and not self.shown.is_disproved
        """One capacity accounts for its reads. Only a server with slots can evict before its longest request fits."""

    def sending(self, requests: Sequence[Request], *, sticky: bool = False) -> Traffic:
        """`requests` stand for its own, one for one."""
        return Traffic(requests, self.replicas, self._counted, sticky)

    def effect(self, traffic: Traffic, capacity: int | None) -> Effect:
        """In tokens. None is no limit."""
        replayed = traffic.curve.at(capacity and self._room(capacity))
        if replayed < self._replayed:  # An empty cache reads nothing, whatever the replay's error.
            read = replayed * self.read // self._replayed
        else:
            read = min(traffic.prompt, self.read + replayed - self._replayed)
        return Effect(read=read - self.read, prompt=traffic.prompt - self.recorded.prompt)

    def capacity_for(self, share: float) -> int:
        """The smallest capacity that reads this share of what no limit would."""
        return round(self.recorded.curve.capacity_for(share) / (self._scale or 1))

    def _room(self, capacity: int) -> int:
        return round(capacity * self._scale)

    def _calibrated(self, reads: Sequence[int]) -> tuple[Calibration, float]:
        calibration, unseen = Calibration(), 0
        for request, runs, read in zip(self.requests, self.recorded.runs, reads, strict=True):
            beyond = read - sum(tokens for _, tokens in runs)
            unseen += beyond if beyond > request.rules.slack else 0
            error = read - tokens_within(runs, self.shown.tokens)
            if abs(error) <= max(request.rules.slack, request.tokens * READ_TOLERANCE):
                calibration.reproduced += 1
            elif beyond >= error > 0:
                calibration.untestable += 1
            elif error > 0:
                calibration.read_more += 1
            else:
                calibration.read_less += 1
        return calibration, unseen / max(1, sum(reads))
