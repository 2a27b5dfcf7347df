"""Makes every picture in this folder from the demo. Needs `rsvg-convert` and the font Fira Code."""

import asyncio
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from screenshots.picture import save_picture
from screenshots.stage import press, stopped_demo, store_demo

PICTURES = {
    "overview": ("all", (140, 42), ""),
    "postmortem": ("all", (120, 23), "n enter"),
    "problems": ("all", (140, 42), "3"),
    "plan": ("all", (120, 37), "6"),
    "labels": ("all", (140, 30), "5 l"),
    "light": ("all", (140, 42), "t"),
    "small": ("all", (80, 24), "n"),
    "agent": ("agent", (140, 32), ""),
    "sessions": ("agent", (140, 32), "2 down down"),
    "context": ("agent", (140, 32), "2 s x"),
    "side-pane": ("agent", (50, 15), ""),
}
"""For each picture: whose traffic it shows, the terminal's size, and the keys to press first."""


async def take(folder: Path, name: str) -> None:
    traffic, size, keys = PICTURES[name]
    with stopped_demo(folder / f"{traffic}.db") as app:
        async with app.run_test(size=size) as pilot:
            await press(pilot, *keys.split())
            save_picture(app, Path(__file__).with_name(f"{name}.png"))


def main() -> None:
    with TemporaryDirectory() as folder:
        os.environ.update(TZ="UTC", CACHETOP_HOME=folder, TEXTUAL_THEME="")
        os.environ.pop("NO_COLOR", None)
        time.tzset()
        store_demo(Path(folder, "all.db"))
        store_demo(Path(folder, "agent.db"), agent_only=True)
        for name in PICTURES:
            asyncio.run(take(Path(folder), name))


main()
