"""Writes the demo's traffic as an exchange log and as transcripts, for the real collectors to follow."""

import random
import string
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from cachetop.app.demo import own_server
from cachetop.app.demo.provider import Json, Provider
from cachetop.app.demo.requests import Request
from cachetop.app.demo.services import every_request
from cachetop.app.demo.transcripts import Transcripts

_FILE_BYTES = 64 * 2**20
_FILES_KEPT = 2
_WRITE_SECONDS = 0.2
_OUTPUT_TOKENS_A_SECOND = 90


class DemoLog:
    """The demo's logs, in one folder. The same opening time gives the same lines."""

    def __init__(self, folder: Path, opening: float) -> None:
        self._folder, self._opening = folder, opening
        self._chance = random.Random("provider")
        self._provider = Provider(self._chance)
        self._requests = every_request(opening)
        self._next = next(self._requests)
        self._written = 0
        self._transcripts = Transcripts(folder / "projects")

    def write_until(self, now: float) -> None:
        """Logs every request that starts by then and is not logged yet."""
        while self._opening + self._next.at <= now:
            self._write(self._next)
            self._next = next(self._requests)

    @contextmanager
    def kept_going(self) -> Iterator[None]:
        """Goes on writing in real time, on a thread."""
        stop = threading.Event()

        def write() -> None:
            while not stop.wait(_WRITE_SECONDS):
                self.write_until(time.time())

        thread = threading.Thread(target=write, name="cachetop-demo")
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _answer(self, request: Request, started: float) -> tuple[Json, float]:
        if request.served:
            return {"id": f"chatcmpl-demo{round(started * 1000):x}", **request.served[0]}, request.served[1]
        usage, ttft = self._provider.bill(request.body, started, request.output_tokens)
        name = "".join(self._chance.choices(string.ascii_letters + string.digits, k=12))
        return {"id": f"msg_demo{name}", "type": "message", "model": request.body["model"], "usage": usage}, ttft

    def _write(self, request: Request) -> None:
        started = self._opening + request.at
        response, ttft = self._answer(request, started)
        duration = ttft + request.output_tokens / _OUTPUT_TOKENS_A_SECOND
        if request.step:
            self._transcripts.add(request, request.step, response, started, started + duration)
            return
        line = {
            "ts": round(started, 3),
            "ttft_ms": round(ttft * 1000),
            "duration_ms": round(duration * 1000),
            "url": own_server.URL if request.served else "https://api.anthropic.com/v1/messages",
            "service": request.service,
            "session": request.session,
            **({"labels": request.labels} if request.labels else {}),
            "request": request.body,
            "response": response,
        }
        # It rotates, so that a demo left running does not fill the disk.
        number = self._written // _FILE_BYTES
        (self._folder / f"demo-{number - _FILES_KEPT}.jsonl").unlink(missing_ok=True)
        with (self._folder / f"demo-{number}.jsonl").open("ab") as log:
            self._written += log.write(msgspec.json.encode(line) + b"\n")
