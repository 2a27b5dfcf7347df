"""Bills the simulated traffic, has cachetop judge it, and scores the verdicts against the truth.

The truth comes from a second test server. It is sent each request as it was meant, with no fault, and nothing in it
expires or is still being written. What that server lets a request read, and the first did not, is lost.
"""

import heapq
import random
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path
from typing import NamedTuple

from cachetop.app.options import Selection
from cachetop.app.public import record_json
from cachetop.app.traffic import open_traffic
from cachetop.history.reading.filters import Filter
from tests.core.traffic import START, write_lines
from tests.provider import MODELS, Provider
from tests.simulation.services import SHARES

MISS_TOKENS = 2000
SECONDS_A_CONVERSATION = 1.5
HOSTS, MOST_SKEW = 8, 1.5


class View(NamedTuple):
    """What a log keeps of the traffic."""

    bodies: bool
    sessions: bool
    sampled: float = 1.0


VIEWS = {
    "bodies and sessions": View(bodies=True, sessions=True),
    "bodies": View(bodies=True, sessions=False),
    "bodies, half sampled": View(bodies=True, sessions=False, sampled=0.5),
    "sessions": View(bodies=False, sessions=True),
    "sessions, half sampled": View(bodies=False, sessions=True, sampled=0.5),
    "counts alone": View(bodies=False, sessions=False),
}


class Billed(NamedTuple):
    line: dict
    wasted: float  # dollars; 0 unless it is a miss


class Score(NamedTuple):
    requests: int
    misses: int
    reported: int
    precision: float
    recall: float
    dollar_precision: float
    dollar_recall: float
    unjudged: int


def simulate(conversations, seed):
    """The exchange-log lines of interleaved conversations, in order of their true start, each with its true waste."""
    chooser, real, ideal, ties = random.Random(seed), Provider(), Provider(), count()
    length, now = conversations * SECONDS_A_CONVERSATION, 0.0
    skews = [chooser.uniform(-MOST_SKEW, MOST_SKEW) for _ in range(HOSTS)]
    queue, billed = [], []

    def progress():
        return now / length

    for index, service in enumerate(chooser.choices(list(SHARES), list(SHARES.values()), k=conversations)):
        steps = service(random.Random(f"{seed} {index}"), progress)
        names = {"service": service.__name__, "session": f"session-{index}"}
        heapq.heappush(queue, (chooser.uniform(0, length), next(ties), steps, None, names))
    while queue:
        now, _, steps, step, names = heapq.heappop(queue)
        if step:
            line = real.exchange(step.sent, START + now, chooser.uniform(0.3, 1), **names)
            if step.evicted:
                line["response"] = Provider().bill(step.sent, START + now)
            line["ts"] += chooser.choice(skews)
            line["response"]["id"] = f"msg_{len(billed)}"
            billed.append(Billed(line, _true_waste(line["response"], ideal.bill(step.meant, 0))))
        if step := next(steps, None):
            heapq.heappush(queue, (now + step.wait, next(ties), steps, step, names))
    return billed


def _true_waste(response, ideal):
    usage, model = response["usage"], MODELS[response["model"]]
    read = usage["cache_read_input_tokens"]
    lost = min(ideal["usage"]["cache_read_input_tokens"] - read, usage["cache_creation_input_tokens"])
    is_miss = lost >= MISS_TOKENS or (not read and lost >= model.minimum)
    return lost * (1.25 * model.input - model.read) / 1e6 if is_miss else 0.0


def logged(billed, view, seed):
    """The lines as such a log would hold them."""
    chooser = random.Random(seed)
    dropped = {"request"} - {"request" * view.bodies} | {"session"} - {"session" * view.sessions}
    kept = [each for each in billed if chooser.random() < view.sampled]
    return [Billed({name: value for name, value in line.items() if name not in dropped}, waste) for line, waste in kept]


def judged(lines):
    """cachetop's record of each line by its id, and the number of requests in which it could not have seen a miss."""
    with tempfile.TemporaryDirectory() as folder:
        path = write_lines(Path(folder, "log.jsonl"), lines)
        with open_traffic(Selection((str(path),), None)) as traffic:
            traffic.catch_up()
            records = {record.id: record_json(record) for record in traffic.queries.in_order(Filter())}
            return records, traffic.queries.totals(Filter()).unjudged


def score(billed):
    """A reported dollar is right up to the true waste of that very request."""
    records, unjudged = judged([each.line for each in billed])
    sums = Counter()
    for line, true in billed:
        record = records[line["response"]["id"]]
        alarm, reported = record["outcome"] == "miss", record["wasted_usd"]
        sums.update(misses=bool(true), alarms=int(alarm), found=int(alarm and bool(true)))
        sums.update(true=true, reported=reported, right=min(true, reported))

    def share(part, whole):
        return sums[part] / sums[whole] if sums[whole] else float("nan")

    ratios = share("found", "alarms"), share("found", "misses"), share("right", "reported"), share("right", "true")
    return Score(len(billed), sums["misses"], sums["alarms"], *ratios, unjudged)
