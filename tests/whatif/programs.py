"""Small programs with chosen faults, and the three commands: record one, plan, and send it again with the plan."""

import json
import random
import uuid
from datetime import UTC, datetime
from typing import NamedTuple

from cachetop.changes.plan_file import parse_plan
from cachetop.collectors.capture.applying.editing import edited
from cachetop.collectors.capture.applying.outline import Outline
from tests.provider import Provider
from tests.whatif.support import MODEL, START, billed, prose, text, tool, whatif

IN_CODE = {
    "clock": "Take the date or time out",
    "request id": "Take the identifier out",
    "sliding window": "Only append to history",
}
"""The faults that need a change of code, and the advice that names each."""
OF_BREAKPOINTS = ("no breakpoint", "stuck breakpoint", "late breakpoint", "needless hour")
FAULTS = (*IN_CODE, *OF_BREAKPOINTS, "shuffled tools", "shuffled keys", "long pauses")


class Program(NamedTuple):
    """Chats of several turns or, with `turns` at 1, single questions under one system prompt."""

    faults: frozenset
    seed: int = 0
    users: int = 3
    turns: int = 8
    system_tokens: int = 3000
    turn_tokens: int = 400

    def requests(self):
        gap = 700 if "long pauses" in self.faults else 20
        for user in range(self.users):
            for turn in range(self.turns):
                at = (turn * self.users + user) * gap / min(self.users, self.turns)
                yield at, self._body(user, turn, at)

    def mended(self, steps):
        """With the changes of code that a plan's steps ask for."""
        advice = " ".join(step["advice"] for step in steps)
        named = {fault for fault, words in IN_CODE.items() if words in advice}
        return self._replace(faults=self.faults - named | {f"moved {fault}" for fault in named & self.faults})

    def _body(self, user, turn, at):
        faults, chance = self.faults, random.Random(f"{self.seed} {user} {turn}")
        lines = {
            "clock": f"The time is {datetime.fromtimestamp(START + at, UTC):%Y-%m-%d %H:%M:%S}.\n",
            "request id": f"Request {uuid.UUID(int=chance.getrandbits(128))}\n",
        }
        system = text("".join(lines[each] for each in lines if each in faults) + prose(self.seed, self.system_tokens))
        messages = []
        for each in range(max(0, turn - 3) if "sliding window" in faults else 0, turn + 1):
            messages += [
                {"role": "assistant", "content": [text(prose(f"{user} reply {each}", 100))]},
                {"role": "user", "content": [text(prose(f"{user} {each}", self.turn_tokens))]},
            ]
        self._mark(system, messages[-1]["content"][-1])
        messages[-1]["content"] += [text(lines[each]) for each in lines if f"moved {each}" in faults]
        tools = [tool(name, chance.sample("wxyz", 4) if "shuffled keys" in faults else "wxyz") for name in "cab"]
        tools = chance.sample(tools, 3) if "shuffled tools" in faults else tools
        return {"model": MODEL, "max_tokens": 64, "tools": tools, "system": [system], "messages": messages[1:]}

    def _mark(self, system, newest):
        marks_newest = self.turns > 1 and "stuck breakpoint" not in self.faults
        blocks = [newest] if "late breakpoint" in self.faults else [system, newest] if marks_newest else [system]
        for block in () if "no breakpoint" in self.faults else blocks:
            block["cache_control"] = {"type": "ephemeral", "ttl": "1h" if "needless hour" in self.faults else "5m"}


def planned(folder, requests):
    """What `whatif` says of these requests, and the changes that it saves."""
    result = whatif(folder, billed(requests), "--save", folder / "cache-plan")
    return result, [change for plan in parse_plan((folder / "cache-plan").read_text()) for change in plan.changes]


def applied(requests, changes):
    """The requests as the hook and the proxy send them."""
    for at, body in requests:
        sent = json.dumps(body).encode()
        yield at, json.loads(edited(Outline(sent, "anthropic", "/v1/messages"), changes).body or sent)


def bill(requests):
    return sum(Provider.cost(line["response"]) for line in billed(requests))
