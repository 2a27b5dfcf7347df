"""Makes every picture in this folder from the demo. Needs `rsvg-convert` and the font Fira Code."""

import asyncio
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from screenshots.picture import save_picture
from screenshots.stage import press, stopped_demo, store_demo

PICTURES = {
    "overview": ((140, 42), ""),
    "postmortem": ((120, 22), "n enter"),
    "sessions": ((140, 42), "2 s s enter n"),
    "problems": ((140, 42), "3"),
    "light": ((140, 42), "t"),
    "small": ((80, 24), ""),
}


async def take(db: Path, name: str) -> None:
    size, keys = PICTURES[name]
    with stopped_demo(db) as app:
        async with app.run_test(size=size) as pilot:
            await press(pilot, *keys.split())
            save_picture(app, Path(__file__).with_name(f"{name}.png"))


def main() -> None:
    with TemporaryDirectory() as folder:
        os.environ.update(TZ="UTC", CACHETOP_HOME=folder, TEXTUAL_THEME="")
        os.environ.pop("NO_COLOR", None)
        time.tzset()
        store_demo(db := Path(folder, "demo.db"))
        for name in PICTURES:
            asyncio.run(take(db, name))


main()
