"""A chat with aider in a new git repository: questions, and two edits. aider gets this program's arguments."""

import subprocess
import sys
from pathlib import Path

MODULES = ("orders", "refunds", "stock", "shipping")
CHAT = [
    "Add a constant for the limit." if turn in (4, 9) else f"What does orders_step_{turn} do, and what would break it?"
    for turn in range(14)
]


def source_of(module):
    step = 'def {0}_step_{1}(order):\n    """Step {1} of {0}."""\n    return order.total * {1} + len(order.items)\n\n\n'
    return "".join(step.format(module, number) for number in range(60))


repository = Path("shop")
repository.mkdir()
for module in MODULES:
    (repository / f"{module}.py").write_text(source_of(module))
Path(".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
for arguments in (["init"], ["add", "."], ["commit", "--message", "Start"]):
    subprocess.run(["git", *arguments], cwd=repository, check=True, capture_output=True)

quiet = ["--no-check-update", "--analytics-disable", "--no-show-release-notes", "--no-fancy-input", "--no-pretty"]
command = [Path(sys.executable).with_name("aider"), "--model", "claude-sonnet-4-5", "--yes-always", *quiet]
subprocess.run([*command, *sys.argv[1:], "orders.py"], cwd=repository, input="\n".join(CHAT), text=True, check=True)
