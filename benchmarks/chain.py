"""One long chain of `previous_response_id` turns, beside a chain a tenth as long.

python -m benchmarks.chain [--runs 5] [--turns 500] [--model gpt-5.6]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.generate import START, Line, Writer, append
from benchmarks.timing import CACHETOP, Job, compare, rounds

SCALE = 10
INSTRUCTIONS, QUESTION, REPLY = 2000, 50, 50
"""Tokens, of four bytes each."""


def turns(count: int, model: str) -> Iterator[Line]:
    """Each request sends the instructions and its new message. One in 50 reads nothing."""
    writer = Writer(3)
    instructions, cached = writer.text(INSTRUCTIONS * 4), 0
    for turn in range(count):
        asked = {"role": "user", "content": writer.text(QUESTION * 4)}
        request = {"model": model, "instructions": instructions, "input": [asked]}
        if turn:
            request["previous_response_id"] = f"resp_{turn - 1}"
        prompt, read = INSTRUCTIONS + QUESTION + turn * (REPLY + QUESTION), 0 if turn % 50 == 49 else cached
        details = {"cached_tokens": read, "cache_write_tokens": prompt - read}
        reply = [{"type": "output_text", "text": writer.text(REPLY * 4)}]
        response = {
            "id": f"resp_{turn}", "object": "response", "model": model,
            "output": [{"type": "message", "role": "assistant", "content": reply}],
            "usage": {"input_tokens": prompt, "input_tokens_details": details, "output_tokens": REPLY},
        }  # fmt: skip
        url = "https://api.openai.com/v1/responses"
        yield {"ts": START + turn * 5, "url": url, "request": request, "response": response}
        cached = prompt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--turns", type=int, default=500, help="of the shorter chain")
    parser.add_argument("--model", default="gpt-5.6")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        jobs = {}
        for count, folder in ((options.turns, Path(small)), (options.turns * SCALE, Path(large))):
            log = append(folder / "log.jsonl", turns(count, options.model))
            for command, *paths in (("ingest", log), ("report",), ("why",)):
                jobs[f"{command} {count}"] = Job([CACHETOP, command, *paths], folder)
        runs = rounds(jobs, options.runs)
    for command in ("ingest", "report", "why"):
        short, long = (runs[f"{command} {count}"] for count in (options.turns, options.turns * SCALE))
        compare(f"{command}, {options.turns * SCALE:,} turns", long, f"{options.turns:,} turns", short)


if __name__ == "__main__":
    main()
