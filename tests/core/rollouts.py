"""Writes the rollouts of Codex sessions whose bills are given call by call."""

from datetime import UTC, datetime

from tests.core.traffic import START


class Rollout:
    """One session. By default each call comes ten seconds after the last, and reads all of it in units of 128."""

    def __init__(self, name="s1", project="shop", model="gpt-5.5", start=START):
        self.now, self.model, self.prompt, self.total, self.lines = start, model, 0, 0, []
        self._add("session_meta", id=name, cwd=f"/src/{project}", model_provider="openai")
        self.ask()

    def _add(self, kind, **payload):
        stamp = datetime.fromtimestamp(self.now, UTC).isoformat()
        self.lines.append({"timestamp": stamp, "type": kind, "payload": payload})

    def wait(self, seconds):
        self.now += seconds
        return self

    def ask(self):
        self._add("turn_context", turn_id=f"turn-{len(self.lines)}", model=self.model)
        self._add("event_msg", type="user_message", message="Go on.")
        return self

    def call(self, prompt=None, read=None, after=10, reasoning=0):
        prompt, read = prompt or (self.prompt or 20_000) + 3000, self.prompt // 128 * 128 if read is None else read
        self.now, self.prompt, self.total = self.now + after, prompt, self.total + prompt
        bill = {"cached_input_tokens": read, "output_tokens": reasoning + 100, "reasoning_output_tokens": reasoning}
        info = {"last_token_usage": bill | {"input_tokens": prompt}, "total_token_usage": {"input_tokens": self.total}}
        self._add("event_msg", type="token_count", info=info)
        return self

    def pauses(self, warm=(), cold=()):
        """Calls that keep their read after each of these many minutes, and then calls that lose it."""
        for minutes in warm:
            self.call(after=minutes * 60)
        for minutes in cold:
            self.call(read=0, after=minutes * 60)
        return self
