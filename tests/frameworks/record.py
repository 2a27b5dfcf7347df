"""Runs one of `programs/` against the stand-in server: `python -m tests.frameworks.record FOLDER COMMAND...`.

Run it in a network namespace of its own. It leaves the spool under FOLDER and the server's bill in FOLDER/bills.json.
"""

import json
import socket
import subprocess
import sys
from pathlib import Path

from tests.capture.support import KEY
from tests.capture.upstream import running
from tests.frameworks.server import Vendors

QUIET = {
    "AGNO_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "MASTRA_TELEMETRY_DISABLED": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}
KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "AWS_SECRET_ACCESS_KEY")


def record(folder, command, make_server=Vendors):
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        sys.exit("run this under `unshare --map-root-user --net`, so that the program can reach nothing but loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with running(make_server()) as server:
        environment = QUIET | dict.fromkeys(KEYS, KEY)
        environment |= {"HOME": str(folder), "CACHETOP_HOME": str(folder / "cachetop"), "PATH": "/usr/bin:/bin"}
        environment |= {"AWS_ACCESS_KEY_ID": "AKIATEST", "AWS_DEFAULT_REGION": "us-east-1", "SERVER": server.url}
        environment |= dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), server.url)
        environment["OPENAI_BASE_URL"] = f"{server.url}/v1"
        subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, timeout=300, check=True)
    (folder / "bills.json").write_text(json.dumps(server.bills))


if __name__ == "__main__":
    record(Path(sys.argv[1]), sys.argv[2:])
