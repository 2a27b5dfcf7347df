"""What the stand-in model does: a keyword in the user's turn makes it read a file, wait or start subagents."""

import re

READ, DELEGATE, WAIT = "READ-THE-NOTES", "ASK-TWO-HELPERS", "WAIT-FOR-A-WARMING"
NOTES = "notes.txt"
# Long enough to be a miss, were one helper's task taken for an edit of the other's.
_TASKS = [f"Helper {name}: {READ}. " + f"Then think about {name}. " * 500 for name in ("apples", "pears")]


def next_steps(news, tools, project):
    """The tool calls to make, as (name, arguments), in the words of whichever agent offers `tools`."""
    path = f"{project}/{NOTES}"
    if DELEGATE in news:
        return [step for task in _TASKS for step in _offered(_ways_to_delegate(task, tools), tools)]
    if helpers := re.findall(r'agent_id\\":\\"([\w-]+)', news):  # Codex's run in the background.
        return [step for helper in helpers for step in _offered({"wait_agent": {"targets": [helper]}}, tools)]
    if WAIT in news:  # The brackets keep the command, which is logged too, from finding itself.
        return [("bash", {"command": "until grep -rq 'cache_war[m]' ~/.pi/agent/sessions; do sleep 0.1; done"})]
    if READ not in news:
        return []
    ways_to_read = {
        "Read": {"path" if _is_kimi(tools) else "file_path": path},
        "read": {"filePath": path, "path": path},
        "read_file": {"file_path": path},
        "read_files": {"files": [{"path": path}]},
        "exec_command": {"cmd": f"cat {NOTES}", "login": False},
    }
    return _offered(ways_to_read, tools)


def _ways_to_delegate(task, tools):
    named = {"description": task.partition(":")[0], "prompt": task}
    return {
        "Agent": named
        | {"subagent_type": "coder" if _is_kimi(tools) else "general-purpose", "run_in_background": False},
        "task": named | {"subagent_type": "general"},
        "agent": named | {"subagent_type": "general-purpose", "run_in_background": False},
        "subagent": named | {"agent": "general"},
        "spawn_agent": {"message": task} if "wait_agent" in tools else {"systemPrompt": "Help.", "task": task},
        "invoke_agent": {"agent_name": "generalist", "prompt": task},
    }


def _is_kimi(tools):
    """Its tools have the names of Claude Code's, with other arguments."""
    return "FetchURL" in tools


def _offered(ways, tools):
    return [(name, arguments) for name, arguments in ways.items() if name in tools]
