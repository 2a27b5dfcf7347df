"""A running dashboard as a user meets it, and logs to show in it."""

import json
import time
from contextlib import asynccontextmanager
from itertools import count

from cachetop.app.dashboard.app import Dashboard
from cachetop.app.options import Selection
from cachetop.app.traffic import open_traffic
from cachetop.history.reading.filters import Filter
from screenshots.stage import NOW, settle

_numbers = count()


def call(ago, *, read=0, write=0, uncached=5, model="claude-sonnet-5-5", id=None, **fields):
    """A line with usage alone, `ago` seconds before the stopped clock."""
    usage = {
        "input_tokens": uncached,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write,
        "output_tokens": 10,
    }
    response = {"id": id or f"msg_{next(_numbers)}", "type": "message", "model": model, "usage": usage}
    return ({} if ago is None else {"ts": NOW - ago}) | {"service": "bot", **fields, "response": response}


def chat_completion(ago, model, usage, url, **fields):
    response = {"id": f"chatcmpl-{next(_numbers)}", "object": "chat.completion", "model": model, "usage": usage}
    return {"ts": NOW - ago, "url": f"{url}/v1/chat/completions", **fields, "response": response}


def conversation(turns, *, missed=(), session="talk", every=1.0):
    """Its last turn was a second ago, and each has its number as its id."""
    for turn in range(turns):
        size = 20_000 + 100 * turn
        read = 0 if turn in missed or not turn else size - 100
        yield call(1 + (turns - 1 - turn) * every, read=read, write=size - read, session=session, id=f"turn-{turn}")


def append(log, *lines):
    with log.open("a") as file:
        file.writelines((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines)


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def table(self):
        return self.app.main.focused

    def line_with(self, text):
        return next(line for line in self.screen.splitlines() if text in line)

    def place_of(self, text):
        y, line = next((y, line) for y, line in enumerate(self.screen.splitlines()) if text in line)
        return line.index(text), y

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await settle(self.pilot)

    async def search(self, text):
        await self.pilot.press("slash", *text)
        await self.press("enter")

    async def click(self, text, times=1):
        await self.pilot.click(offset=self.place_of(text), times=times)
        await settle(self.pilot)

    async def resize(self, width, height):
        await self.pilot.resize_terminal(width, height)
        await settle(self.pilot)

    async def sees(self, text):
        await self.until(lambda: text in self.screen)

    async def until(self, condition, settled=True):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, self.screen
            self.app.main.tick()
            await self.pilot.pause(0.02)
        if settled:
            await settle(self.pilot)


@asynccontextmanager
async def using(app, size=(140, 36), settled=True):
    async with app.run_test(size=size, notifications=True) as pilot:
        if settled:
            await settle(pilot)
        yield User(pilot)
        assert app.live.error is None


@asynccontextmanager
async def watching(*paths, size=(140, 36), db=None, only=None, clock=lambda: NOW, servers=(), settled=True):
    with open_traffic(Selection(tuple(map(str, paths)), db, only or Filter()), live=True) as traffic:
        async with using(Dashboard(traffic, clock=clock, servers=servers), size, settled) as user:
            yield user
