"""Drives one real agent under `cachetop run`, against the stand-in server: `python -m tests.agents.record NAME FOLDER`.

Run it in a network namespace of its own. It leaves the agent's logs in FOLDER/home, each step's exchange log in
FOLDER/run and its output in FOLDER/printed, any OpenTelemetry in FOLDER/telemetry.jsonl, and the server's bill in
FOLDER/bills.json.
"""

import json
import os
import re
import socket
import subprocess
import sys
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cachetop.explain.advice.callers import agent_named
from tests.agents.screen import screen_once_it_shows
from tests.agents.script import DELEGATE, NOTES, READ, WAIT
from tests.agents.server import Vendors, serve

PROGRAMS = "TEST_AGENTS"
"""The variable that names the folder into which `.ci/agents` installed them."""
REPOSITORY = Path(__file__).parents[2]
_TIMESTAMP = re.compile(r'"timestamp":"([\d-]{10}T[\d:]{8})')
_PROJECT = "shop"
KEY = "dummy-key-for-loopback"
CLAUDE_MODELS = ("claude-sonnet-4-6", "claude-opus-4-8")


class Step(NamedTuple):
    name: str
    text: str
    continues: bool = True
    switched: bool = False
    options: tuple[str, ...] = ()
    upgraded: bool = False
    until_shown: str | None = None
    """The step is a person's, at a terminal, and ends once this is on the screen."""


STEPS = (
    Step("first", "Hello. " + "This is a long opening. " * 600, continues=False),
    Step("tool", f"Please {READ}."),
    Step("subagents", f"Please {DELEGATE}."),
    Step("switch", "Go on.", switched=True),
    Step("new", "Something else. " + "This is another opening. " * 600, continues=False),
)
EFFORT_STEPS = (
    Step("first", f"Please {READ}.", continues=False, options=("--effort", "high")),
    Step("effort", "Go on.", options=("--effort", "low")),
)
CLINE_STEPS = tuple(step._replace(continues=False) for step in STEPS[1:3])
"""Cline continues a session only on a terminal."""
COMPACT_STEPS = (STEPS[0], STEPS[3], STEPS[1]._replace(switched=True), Step("compact", "/compact", switched=True))
"""The model is switched on the second turn, when Claude Code lays out the first one anew."""
UPGRADE_STEPS = (
    STEPS[0],
    Step("tool", f"Please {READ}.", upgraded=True),
    Step("fork", "Go on.", options=("--fork",), upgraded=True),
)
_LONG = "This is a long prompt. " * 5400
PLUGIN_STEPS = (
    Step("validate", "", options=("validate", str(REPOSITORY / "plugin"))),
    Step("marketplace", "", options=("marketplace", "add", str(REPOSITORY))),
    Step("install", "", options=("install", "cachetop@cachetop")),
    Step("first", _LONG, continues=False, switched=True),
    Step("warm", _LONG, switched=True),
    Step("script", "Go on.", switched=True),
    Step("held", "Go on.", switched=True, until_shown="send it again"),
    Step("again", "Go on.", switched=True, until_shown="The turn is over"),
    Step("skill", "/cachetop:costs", switched=True),
)
ADVISED_STEPS = (
    Step("subagents", f"Please {DELEGATE}.", continues=False, switched=True),
    *(Step(name, _LONG, switched=True) for name in ("long", "longer")),
)
# pi warms a prompt only where that is worth five cents.
WARMING_STEPS = (Step("first", f"Please {WAIT}. " + "This is a long opening. " * 4000, continues=False),)


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def claude(step, url, home):
    variables = {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    command = ["claude", "-p", step.text, "--model", CLAUDE_MODELS[step.switched], "--allowedTools", "Read,Agent"]
    return command + ["-c"] * step.continues, variables


def claude_with_the_plugin(step, url, home):
    """Nobody waits two hours, so before the steps `script` and `held` the transcript is made that much older."""
    command, variables = claude(step, url, home)
    variables["PATH"] = f"{os.environ[PROGRAMS]}/node_modules/.bin:{Path(sys.executable).parent}:/usr/bin:/bin"
    if step.name == "validate":
        _write(home / ".claude" / "settings.json", {"promptCacheTtl": "1h"})
        answers = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY[-20:]]}}
        trusted = {str(home.with_name(_PROJECT)): {"hasTrustDialogAccepted": True}}
        _write(home / ".claude.json", answers | {"projects": trusted})
    transcript = next(home.glob(".claude/projects/*/*.jsonl"), None)
    if step.name in ("script", "held"):
        transcript.write_text(_TIMESTAMP.sub(_two_hours_earlier, transcript.read_text()))
    if step.until_shown:
        command = ["claude", step.text, "--model", CLAUDE_MODELS[step.switched], "--resume", transcript.stem]
    if step.name == "again":  # The screen has the earlier replies too, so a hook marks the end of the new one.
        hook = {"type": "command", "command": f"echo '{json.dumps({'systemMessage': step.until_shown})}'"}
        command += ["--settings", json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}})]
    return command if step.text else ["claude", "plugin"], variables


def _two_hours_earlier(found):
    return f'"timestamp":"{datetime.fromisoformat(found[1]) - timedelta(hours=2):%Y-%m-%dT%H:%M:%S}'


def claude_as_advised(step, url, home):
    """Its settings are cut from the words of the plan."""
    agent = agent_named("Claude Code")
    plain = (agent.compact_setting.format(min(agent.windows)), agent.ttls[3600], agent.subagent_ttls[3600])
    settings, variables = (
        json.loads("{" + ", ".join(re.findall('`("[^`]*)`', words)) + "}")
        for words in (" ".join(plain), agent.subagent_setting.format(agent.subagent_models[0]))
    )
    _write(home / ".claude" / "settings.json", settings | {"env": variables})
    return claude(step, url, home)


def codex(step, url, home):
    settings = f'openai_base_url = "{url}/v1"\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n'
    _write(home / ".codex" / "config.toml", settings)
    command = ["codex", "exec", "--sandbox", "danger-full-access", *["resume", "--last"] * step.continues]
    return [*command, "--model", ("gpt-5.4", "gpt-5.5")[step.switched], step.text], {"CODEX_API_KEY": KEY}


def claude_with_telemetry(step, url, home):
    command, variables = claude(step, url, home)
    exporter = {"LOGS_EXPORTER": "otlp", "EXPORTER_OTLP_PROTOCOL": "http/json", "EXPORTER_OTLP_ENDPOINT": url}
    variables |= {"CLAUDE_CODE_ENABLE_TELEMETRY": "1"} | {f"OTEL_{name}": value for name, value in exporter.items()}
    return [*command, "--output-format", "json"], variables


def codex_with_telemetry(step, url, home):
    (program, action, *rest), variables = codex(step, url, home)
    exporter = f'otel.exporter={{otlp-http={{endpoint="{url}/v1/logs",protocol="json"}}}}'
    return [program, "-c", exporter, action, "--json", *rest], variables


def gemini(step, url, home):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    _write(home / ".gemini" / "settings.json", settings)
    variables = {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    command = ["gemini", "--model", ("gemini-2.5-pro", "gemini-2.5-flash")[step.switched], "-p", step.text]
    return command + ["-r", "latest"] * step.continues, variables


def opencode_1(step, url, home):
    """Both of opencode's packages install a command of that name, so this one is run from its own folder."""
    switches = {f"OPENCODE_DISABLE_{name}": "1" for name in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS")}
    _write(home / ".config" / "opencode" / "opencode.json", {"small_model": "anthropic/claude-haiku-4-5"})
    program = Path(os.environ[PROGRAMS], "node_modules", "opencode-ai", "bin", "opencode.exe")
    command = [program, "run", "--model", f"anthropic/{CLAUDE_MODELS[step.switched]}", *["-c"] * step.continues]
    return [*command, step.text], {"ANTHROPIC_BASE_URL": f"{url}/v1", **switches}


def opencode(step, url, home):
    provider = {"anthropic": {"options": {"baseURL": "{env:ANTHROPIC_BASE_URL}", "apiKey": KEY}}}
    settings = {"small_model": "anthropic/claude-haiku-4-5", "provider": provider}
    _write(home / ".config" / "opencode" / "opencode.json", settings)
    command = ["opencode2", "run", "--standalone", "--model", f"anthropic/{CLAUDE_MODELS[step.switched]}"]
    variables = {"ANTHROPIC_BASE_URL": f"{url}/v1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    return [*command, *["-c"] * step.continues, step.text], variables


def opencode_upgraded(step, url, home):
    return (opencode if step.upgraded else opencode_1)(step, url, home)


def cline(step, url, home):
    data = home / ".cline" / "data"
    provider = {"settings": {"provider": "anthropic", "apiKey": KEY, "baseUrl": f"{url}/v1"}}
    providers = {"anthropic": provider | {"updatedAt": "2026-12-01T00:00:00.000Z"}}
    _write(data / "settings" / "providers.json", {"version": 1, "providers": providers})
    _write(data / "settings" / "global-settings.json", {"telemetryOptOut": True})
    command = ["cline", "--provider", "anthropic", "--model", CLAUDE_MODELS[step.switched], "--timeout", "200"]
    # In its default mode it asks again and again until the model calls a tool to finish.
    command += ["--act", "--auto-approve", "true", step.text]
    return command, {"CLINE_NO_AUTO_UPDATE": "1", "CLINE_SESSION_BACKEND_MODE": "local"}


def qwen(step, url, home, api="anthropic", models=CLAUDE_MODELS):
    settings = {
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "memory": {"enableManagedAutoMemory": False},  # Its calls would race with the program's exit.
    }
    _write(home / ".qwen" / "settings.json", settings)
    command = ["qwen", "--auth-type", api, "--model", models[step.switched], "--yolo"]
    variables = {f"{api.upper()}_MODEL": models[step.switched], f"{api.upper()}_API_KEY": KEY}
    return [*command, *["-c"] * step.continues, "-p", step.text], variables


def kimi(step, url, home):
    settings = f"""
        default_model = "mine"
        telemetry = false
        providers.loopback = {{ type = "anthropic", base_url = "{url}", api_key = "{KEY}" }}
        models.mine = {{ provider = "loopback", model = "{CLAUDE_MODELS[0]}", max_context_size = 200000 }}
    """
    _write(home / ".kimi-code" / "config.toml", settings)
    return ["kimi", *["-c"] * step.continues, "-p", step.text], {"KIMI_CODE_NO_AUTO_UPDATE": "1"}


def pi(step, url, home, **settings):
    _write(home / ".pi" / "agent" / "models.json", {"providers": {"anthropic": {"baseUrl": url, **settings}}})
    command = ["pi", "--model", f"anthropic/{CLAUDE_MODELS[step.switched]}", *["-c"] * step.continues]
    return [*command, "-p", step.text], {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}


def pi_warming(step, url, home):
    """It warms a prompt ten seconds before the end of the lifetime that it is told."""
    return pi(step, url, home, modelOverrides={CLAUDE_MODELS[0]: {"promptCache": {"short": 12}}})


class Scenario(NamedTuple):
    command: Callable
    steps: tuple[Step, ...] = STEPS


SCENARIOS = {
    "claude": Scenario(claude),
    "claude-effort": Scenario(claude, EFFORT_STEPS),
    "claude-compact": Scenario(claude, COMPACT_STEPS),
    "claude-plugin": Scenario(claude_with_the_plugin, PLUGIN_STEPS),
    "claude-advised": Scenario(claude_as_advised, ADVISED_STEPS),
    "claude-telemetry": Scenario(claude_with_telemetry, STEPS[:2]),
    "codex": Scenario(codex),
    "codex-telemetry": Scenario(codex_with_telemetry, STEPS[:2]),
    "gemini": Scenario(gemini),
    "opencode": Scenario(opencode),
    "opencode-upgraded": Scenario(opencode_upgraded, UPGRADE_STEPS),
    "pi": Scenario(pi),
    "pi-warming": Scenario(pi_warming, WARMING_STEPS),
    "cline": Scenario(cline, CLINE_STEPS),
    "kimi": Scenario(kimi, STEPS[:3]),
    "qwen": Scenario(qwen, STEPS[:4]),
    "qwen-chat": Scenario(partial(qwen, api="openai", models=("gpt-5.4",)), CLINE_STEPS[:1]),
}


def _output_of(step, command, project, variables):
    if step.until_shown:
        return screen_once_it_shows(step.until_shown, command, project, variables)
    done = subprocess.run(
        command, cwd=project, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=300, check=True
    )
    return done.stdout.decode(errors="replace")


def record(scenario, folder):
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        sys.exit("run this under `unshare --map-root-user --net`, so that the agent can reach nothing but loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    home, project = folder / "home", folder / _PROJECT
    _write(project / NOTES, "".join(f"Note {number}: nothing to report.\n" for number in range(400)))
    for made in (home, folder / "run", folder / "tmp"):
        made.mkdir()
    environment = {
        "PATH": f"{os.environ[PROGRAMS]}/node_modules/.bin:/usr/bin:/bin",
        "HOME": str(home),
        "TMPDIR": str(folder / "tmp"),
        "CACHETOP_HOME": str(folder / "cachetop"),
        "ANTHROPIC_API_KEY": KEY,
        "DO_NOT_TRACK": "1",
    }
    subprocess.run(["git", "init", "-q", "-b", "trunk"], cwd=project, env=environment, check=True)
    vendors = Vendors(project)
    with serve(vendors) as url:
        # Whichever of these an agent obeys, `run` has no vendor's address to fall back on.
        environment |= {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1", "GOOGLE_GEMINI_BASE_URL": url}
        for step in scenario.steps:
            command, variables = scenario.command(step, url, home)
            run = [Path(sys.executable).with_name("cachetop"), "run", "--out", folder / "run" / f"{step.name}.jsonl"]
            printed = _output_of(step, [*run, "--", *command, *step.options], project, environment | variables)
            _write(folder / "printed" / f"{step.name}.jsonl", printed)
            for bill in vendors.bills:
                bill.setdefault("step", step.name)
    _write(folder / "telemetry.jsonl", "".join(f"{json.dumps(export)}\n" for export in vendors.telemetry))
    _write(folder / "bills.json", vendors.bills)


if __name__ == "__main__":
    record(SCENARIOS[sys.argv[1]], Path(sys.argv[2]).absolute())
