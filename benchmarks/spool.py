"""The hook with many files in the spool, against none: `python -m benchmarks.spool [--files 20000 200000]`.

Each sample is a new process. It times its first call, and another after a pause in which its figure for the spool's
size has gone stale. The files are written as an earlier release would, so the very first process has to count them.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.capture import REPLY, upstream
from benchmarks.timing import keep_compiled_modules, scratch_variables

ROUNDS = 15
PROGRAM = f"""
import json, sys, time, urllib.request, cachetop
cachetop.watch()
body = json.dumps({{"model": {REPLY["model"]!r}, "messages": [{{"role": "user", "content": "word " * 400}}]}}).encode()
opener = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
for pause in (0, 1.05):
    time.sleep(pause)
    start = time.perf_counter()
    opener.open(sys.argv[1] + "/v1/messages", body).read()
    print((time.perf_counter() - start) * 1000)
"""


def calls(url: str, home: Path) -> list[float]:
    """The milliseconds of a new process's two calls."""
    environment = os.environ | scratch_variables(home)
    return list(map(float, subprocess.check_output([sys.executable, "-c", PROGRAM, url], env=environment).split()))


def fill(home: Path, files: int) -> None:
    (spool := home / "spool").mkdir(parents=True)
    for number in range(files):
        (spool / f"{number}-00000000-1.jsonl").write_text("{}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[20_000, 200_000])
    sizes = [0, *parser.parse_args().files]
    with tempfile.TemporaryDirectory() as name, upstream() as url:
        keep_compiled_modules(Path(name))
        calls(url, Path(name, "compiling"))
        homes = {files: Path(name, str(files)) for files in sizes}
        for files, home in homes.items():
            fill(home, files)
        os.sync()
        counting = {files: calls(url, home)[0] for files, home in homes.items()}
        rounds = [{files: calls(url, home) for files, home in homes.items()} for _ in range(ROUNDS)]
        for files, home in list(homes.items())[1:]:
            if sum(1 for _ in (home / "spool").iterdir()) != files + ROUNDS + 1:
                sys.exit("a process recorded nothing")
            for index, call in enumerate(("the first call of a process", "a call after a pause")):
                many, none = (statistics.median(each[size][index] for each in rounds) for size in (files, 0))
                print(f"{files:,} files, {call}: {many / none:.2f}x with none ({many:.2f} ms against {none:.2f} ms)")
            print(f"{files:,} files, the one call that counts them: {counting[files]:.0f} ms")


if __name__ == "__main__":
    main()
