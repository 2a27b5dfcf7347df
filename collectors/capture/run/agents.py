"""What `cachetop run` must know of particular coding agents to record them, or to say why it cannot."""

import os
import re
import shutil
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cachetop.collectors.capture.proxy import upstreams
from cachetop.collectors.capture.spool.failures import say_once
from cachetop.errors import CachetopError

_PACKAGES = {"@openai/codex": "codex", "@google/gemini-cli": "gemini", "@anthropic-ai/claude-code": "claude"}
_PACKAGE_RUNNERS = ("npx", "bunx", "pnpx")
_GEMINI_AUTH = re.compile(r'"selected(?:Auth)?Type"\s*:\s*"([\w-]+)"')
_FIRST_PARTY = "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL"


def may_set(variable: str, command: Sequence[str]) -> bool:
    """Whether a base URL that is unset may be given to the command. Some agents would stop."""
    reason = variable == "GOOGLE_GEMINI_BASE_URL" and why_gemini_takes_no_base_url(command)
    if reason and position_of("gemini", command) is not None:
        say_once(f"Gemini CLI's requests are not recorded: {reason}")
    return not reason


def prepared(command: Sequence[str], proxied: Collection[str], stand_in_for: Callable[..., str]) -> Sequence[str]:
    """The command to run, given the variables that name proxies. `stand_in_for` makes one more, for a URL."""
    is_unaffected = os.environ.get("ANTHROPIC_BASE_URL") or os.environ.get(_FIRST_PARTY)
    if position_of("claude", command) is not None and "ANTHROPIC_BASE_URL" in proxied and not is_unaffected:
        say_once(
            "behind any base URL, this proxy included, Claude Code asks for neither the global cache scope nor "
            "cache diagnostics, so a new session may write more than usual"
        )
    if (at := position_of("codex", command)) is not None:
        try:
            server = codex_server(command[at + 1 :])
            return server.command_with(stand_in_for(upstreams.parse_upstream(server.url), server.route), command, at)
        except CachetopError as error:
            say_once(f"Codex's requests are not recorded: {error}; point it at `cachetop proxy`")
    return command


def position_of(agent: str, command: Sequence[str]) -> int | None:
    """Where in the command that agent is named, if the command starts it."""
    if Path(command[0]).name == agent:
        return 0
    if Path(command[0]).name in _PACKAGE_RUNNERS:
        at = next((at for at, word in enumerate(command) if at and not word.startswith("-")), 0)
        name = re.sub(r"(?<=.)@.*", "", command[at])
        return at if _PACKAGES.get(name, name) == agent else None
    return None


class CodexServer(NamedTuple):
    """Codex ignores `OPENAI_BASE_URL`, so it is given the proxy as a setting on its command line."""

    setting: str
    url: str
    is_default: bool

    def route(self, origin: str) -> upstreams.Route:
        to_server = upstreams.fixed(origin)

        def route(target: str, headers: Mapping[str, str]) -> list[str]:
            # Left to itself, a Codex that is signed in to ChatGPT calls ChatGPT's server.
            if self.is_default and "chatgpt-account-id" in headers:
                return upstreams.by_vendor(target.removeprefix(upstreams.parse_upstream(self.url).path), headers)
            return to_server(target, headers)

        return route

    def command_with(self, url: str, command: Sequence[str], at: int) -> list[str]:
        """Ours comes after any of the user's own for this setting, since the last one counts."""
        own = [index for index, word in enumerate(command) if re.match(rf"(-c|--config=)?{self.setting}\s*=", word)]
        after = max([at, *own]) + 1
        return [*command[:after], "-c", f'{self.setting}="{url}"', *command[after:]]


def codex_server(arguments: Sequence[str]) -> CodexServer:
    """The server that Codex would call with these arguments. Raises `CachetopError` where that is not certain."""
    settings = _codex_settings(arguments)
    if "profile" in settings or any(re.match(r"--oss$|-p$|--profile\b", word) for word in arguments):
        raise CachetopError("a profile or --oss may choose its server")
    provider = settings.get("model_provider", "openai")
    if provider == "openai":
        url = settings.get("openai_base_url")
        default = os.environ.get("OPENAI_BASE_URL") or f"{upstreams.OPENAI}/v1"
        return CodexServer("openai_base_url", url or default, is_default=not url)
    if url := settings.get(setting := f"model_providers.{provider}.base_url"):
        return CodexServer(setting, url, is_default=False)
    raise CachetopError(f"its provider {provider} has no base_url in config.toml")


def _codex_settings(arguments: Sequence[str]) -> dict[str, str]:
    """The text settings in `config.toml` and after each `-c`, by their dotted names."""
    file = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "config.toml"
    try:
        settings = _flattened(tomllib.loads(file.read_text())) if file.exists() else {}
    except (OSError, ValueError) as error:
        raise CachetopError(f"{file} cannot be read") from error
    for before, word in zip(["", *arguments], arguments, strict=False):
        is_value = before in ("-c", "--config")
        if is_value or word.startswith(("--config=", "-c")):
            assignment = word if is_value else re.sub(r"^(--config=|-c)", "", word)
            try:
                settings |= _flattened(tomllib.loads(assignment))
            except ValueError:  # Codex takes what is not TOML as a string.
                name, _, value = assignment.partition("=")
                settings[name.strip()] = value.strip()
    return settings


def _flattened(table: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{name}.")
        elif isinstance(value, str):
            flat[prefix + name] = value
    return flat


def why_gemini_takes_no_base_url(command: Sequence[str]) -> str | None:
    """The reason to keep `GOOGLE_GEMINI_BASE_URL` from a Gemini CLI that the command is, or might start."""
    is_gemini = position_of("gemini", command) is not None
    if not is_gemini and not shutil.which("gemini"):
        return None
    auth = _gemini_auth_type()
    if auth is None:  # It would stop with "Invalid auth method selected".
        return 'it takes a base URL only with security.auth.selectedType = "gemini-api-key" in its settings.json'
    if is_gemini and auth != "gemini-api-key":
        return f"it takes a base URL only with an API key, and uses {auth}"
    if is_gemini and (os.environ.get("GEMINI_SANDBOX") or {"-s", "--sandbox"} & set(command)):
        return "its sandbox cannot reach the proxy"
    return None


def _gemini_auth_type() -> str | None:
    for folder in (Path(), Path(os.environ.get("GEMINI_CLI_HOME") or Path.home())):
        with suppress(OSError, ValueError):  # The file may have comments, so it is searched and not parsed.
            if found := _GEMINI_AUTH.search((folder / ".gemini/settings.json").read_text()):
                return found[1]
    return None
