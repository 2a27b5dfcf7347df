"""A seeded week of work with Claude Code, done with some settings and habits and billed by the test provider.

`python -m tests.sessions.week FOLDER` writes the one that docs/week.md shows.
"""

import random
import sys
from typing import NamedTuple

from tests.core.traffic import START
from tests.provider import Provider
from tests.sessions.transcripts import MODEL, Transcript

HEAD, SUMMARY, RESTORED, READ_AGAIN = 18_000, 3500, 9000, 8000
TASKS = (
    "Fix the refund rounding", "Move the cart to the new API", "Why is checkout slow?", "Add tests for coupons",
    "Upgrade the payment SDK", "Review the search branch", "Translate the emails",
)  # fmt: skip
_TOOLS = (
    *(("Read", {"file_path": f"/src/shop/{name}"}, size) for name, size in (("orders.py", 7000), ("cart.py", 3000))),
    ("Bash", {"command": "pytest -q"}, 2000),
    ("Bash", {"command": "git diff"}, 1200),
    ("Grep", {}, 600),
    *[("Edit", {}, 100)] * 4,
    ("mcp__tracker__issue", {}, 1500),
)


class Habits(NamedTuple):
    compact_at: int = 367_000
    compact_before_breaks_from: int | None = None
    instructions: int = 14_000
    subagent_model: str = MODEL
    ttl: str = "1h"
    subagent_ttl: str = "5m"


class _Session:
    def __init__(self, log, habits):
        self.log, self.habits, self.spend = log, habits, 0.0
        self.opening = [("head", HEAD), (("instructions", log.session), habits.instructions)]
        self.blocks, self.compactions, self.to_read_again = list(self.opening), 0, 0

    @property
    def tokens(self):
        return sum(size for _, size in self.blocks)

    def bill(self, provider, log, blocks, output, model, ttls):
        usage = provider.bill_sizes(model, blocks, ttls, log.now) | {"output_tokens": output}
        self.spend += provider.cost({"model": model, "usage": usage})
        return usage

    def turn(self, provider, output, tool=None):
        if self.tokens > self.habits.compact_at:
            self.compact(provider)
        ttls = dict.fromkeys((0, len(self.blocks) - 1), self.habits.ttl)
        self.log.answer(self.bill(provider, self.log, self.blocks, output, MODEL, ttls), tool)
        self.blocks.append(("reply", output))

    def compact(self, provider):
        self.log.side_call(self.bill(provider, self.log, self.blocks, SUMMARY, MODEL, {len(self.blocks) - 1: "5m"}))
        self.compactions += 1
        self.blocks = [*self.opening, (("summary", self.compactions), SUMMARY + RESTORED)]
        self.log.compact()
        self.to_read_again = READ_AGAIN

    def add(self, tokens):
        self.blocks.append(("result", tokens + self.to_read_again))
        self.to_read_again = 0

    def delegate(self, provider, chance, slowest):
        self.turn(provider, 300, ("Agent", {"subagent_type": "Explore"}))
        helper, blocks = self.log.subagent("Explore"), [("helper", 12_000), (("task", self.log.now), 500)]
        for last in reversed(range(chance.randint(10, 20))):
            ttls = dict.fromkeys((0, len(blocks) - 1), self.habits.subagent_ttl)
            model = self.habits.subagent_model
            usage = self.bill(provider, helper.wait(chance.uniform(4, slowest)), blocks, 300, model, ttls)
            helper.answer(usage, ("Grep", {}) if last else None, model)
            blocks.append(("result", chance.randint(1000, 5000)))
        self.log.now = helper.now + 1
        self.log.result(800)
        self.add(800)


def work(folder, habits=Habits(), *, seed=1, days=7, pause=(20, 280), slowest_tool=12, start=START):  # noqa: B008
    """Returns the bill. The same seed does the same work, whatever the habits. One session ends each day."""
    chance, provider, spend = random.Random(seed), Provider(), 0.0
    for day in range(days):
        name = f"{chance.getrandbits(32):08x}-0000-4000-8000-{day:012}"
        session = _Session(Transcript(name, start + day * 86_400, folder=folder), habits)
        log = session.log
        for number in range(chance.randint(10, 16)):
            if number and chance.random() < 0.15:
                if session.tokens >= (habits.compact_before_breaks_from or float("inf")):
                    session.compact(provider)
                log.wait(chance.uniform(4000, 7000))
            log.wait(chance.uniform(*pause)).say("Go on." if number else TASKS[day % len(TASKS)])
            session.add(30)
            if chance.random() < 0.25:
                session.delegate(provider, chance, slowest_tool)
            for tool, arguments, size in chance.choices(_TOOLS, k=chance.randint(4, 14)):
                session.turn(provider, chance.randint(100, 600), (tool, arguments))
                log.wait(chance.uniform(2, 12)).result(tokens := round(size * chance.uniform(0.5, 1.5)))
                session.add(tokens)
            session.turn(provider, chance.randint(200, 600))
        spend += session.spend
    return spend


if __name__ == "__main__":
    work(sys.argv[1])
