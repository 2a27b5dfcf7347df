"""Where cachetop keeps things, and the user's settings. Standard library only: the hook imports it."""

import os
from pathlib import Path
from typing import NamedTuple

from cachetop.domain.calls.labels import USUAL_NAMES
from cachetop.errors import CachetopError

_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)
_MOST_DAYS = 100_000
"""More change nothing, and would not fit a position."""


class Settings(NamedTuple):
    keep_text: bool = True
    """False keeps hashes and sizes of prompts, and none of their text."""
    text_days: int = 30
    """How long prompt text stays, counted from ingestion."""
    spool_megabytes: int = 512
    """Past this size the spool takes usage without bodies."""
    share_agent_text: bool = False
    """True lets the prompts and titles of coding agents go to a PostgreSQL database, which others can read."""
    guard_dollars: float = 0.5
    """`guard` holds a prompt that would write a cold context again for more than this."""
    history_days: int = 0
    """How long the requests that this home collects stay, counted from their start. With 0 they stay for ever."""

    @property
    def days_of_text(self) -> int:
        """Text is not kept for longer than the history."""
        return min(self.text_days, self.history_days or self.text_days)


def home() -> Path:
    if chosen := os.environ.get("CACHETOP_HOME"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "cachetop"


def database_path() -> Path:
    return home() / "cachetop.db"


def spool_path() -> Path:
    return home() / "spool"


def prices_path() -> Path:
    return home() / "prices.toml"


def settings_path() -> Path:
    return home() / "settings.toml"


def read_toml(path: Path) -> dict[str, object]:
    """The file's tables, or nothing where there is no file."""
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises under an unreadable folder
        return {}
    import tomllib

    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise CachetopError(f"{path}: {error}") from error


def load_settings() -> Settings:
    """`settings.toml`, overridden by variables such as `CACHETOP_KEEP_TEXT=0`."""
    written = read_toml(settings_path())
    if unknown := sorted(written.keys() - set(Settings._fields)):
        known = ", ".join(Settings._fields)
        raise CachetopError(f"{settings_path()}: unknown setting {unknown[0]!r}; the settings are {known}")

    def spelled(name: str) -> str:
        value = os.environ.get(f"CACHETOP_{name.upper()}") or written.get(name, Settings._field_defaults[name])
        return str(value).strip().lower()

    def switch(name: str) -> bool:
        if spelled(name) not in _SWITCH:
            raise CachetopError(f"the setting {name} must be true or false, not {spelled(name)!r}")
        return _SWITCH[spelled(name)]

    def count(name: str) -> int:
        if not spelled(name).isdecimal():
            raise CachetopError(f"the setting {name} must be a whole number, not {spelled(name)!r}")
        return int(spelled(name))

    def amount(name: str) -> float:
        if not spelled(name).replace(".", "", 1).isdecimal():
            raise CachetopError(f"the setting {name} must be a number such as 0.50, not {spelled(name)!r}")
        return float(spelled(name))

    return Settings(
        switch("keep_text"), count("text_days"), count("spool_megabytes"), switch("share_agent_text"),
        amount("guard_dollars"), min(count("history_days"), _MOST_DAYS),
    )  # fmt: skip


def environment_labels() -> dict[str, str]:
    """The labels in OpenTelemetry's variables and in `CACHETOP_LABELS`, which wins. One of them may be `service`."""
    attributes = _pairs_in("OTEL_RESOURCE_ATTRIBUTES")
    if any("%" in value for value in attributes.values()):
        from urllib.parse import unquote

        attributes = {name: unquote(value) for name, value in attributes.items()}
    for label, names in (USUAL_NAMES | {"service": ("service.name",)}).items():
        if values := [attributes.pop(name) for name in names if name in attributes]:
            attributes[label] = values[0]
    if service := os.environ.get("OTEL_SERVICE_NAME", "").strip():
        attributes["service"] = service
    return attributes | _pairs_in("CACHETOP_LABELS")


def _pairs_in(variable: str) -> dict[str, str]:
    pairs = (part.partition("=") for part in os.environ.get(variable, "").split(","))
    return {name.strip(): value.strip() for name, _, value in pairs if name.strip() and value.strip()}
