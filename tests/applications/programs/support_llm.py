"""A conversation that is begun, continued, and then taken up in `llm chat`. Each command gets this one's arguments."""

import subprocess
import sys
from pathlib import Path

from helpdesk import HANDBOOK, QUESTIONS


def llm(*arguments, typed=""):
    command = [Path(sys.executable).with_name("llm"), *arguments, *sys.argv[1:]]
    subprocess.run(command, input=typed, text=True, check=True)


llm("--model", "claude-sonnet-4.6", "--system", HANDBOOK, QUESTIONS[0])
llm("--continue", QUESTIONS[1])
llm("chat", "--continue", typed="\n".join([*QUESTIONS[2:], "exit\n"]))
