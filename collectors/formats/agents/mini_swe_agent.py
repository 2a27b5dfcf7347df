"""The trajectories of mini-swe-agent. Each is one document, with the whole response to each call."""

from pathlib import Path

from msgspec.json import encode
from msgspec.structs import replace

from cachetop.collectors.apis.base import Json, as_object, dig, elapsed_ms, label, objects
from cachetop.collectors.apis.detect import read_response
from cachetop.collectors.apis.endpoints import provider_named
from cachetop.collectors.formats.agents.common import activity
from cachetop.collectors.formats.agents.common.calls import warn_if_newer
from cachetop.collectors.formats.agents.common.folders import folders_in, project_name, settings_folder
from cachetop.collectors.formats.agents.common.names import name_session, release_label
from cachetop.collectors.formats.common.base import Context, Format, Record, content_id, read_each
from cachetop.collectors.formats.common.calls import Envelope, call_in
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call

NAME = "mini-swe-agent"
MISSING_RESPONSES = "mini-swe-agent made more calls than its trajectory has responses with usage, so some are missing"
_VERSION = 1


def read(record: Record, context: Context) -> list[Call] | None:
    """Calls are the responses that messages carry, those that the agent could not parse included."""
    kind = str(record.get("trajectory_format"))
    if not kind.startswith(NAME):
        return None
    warn_if_newer(NAME, kind.removeprefix(f"{NAME}-"), _VERSION, context)
    info, messages = as_object(record.get("info")), objects(record.get("messages"))
    # One task is run many times, so only its first response names a run.
    session = f"mini-{content_id(encode(next(filter(None, map(_response_in, messages)), None)))}"
    calls = read_each("message", messages, _Run(session, info, context).read_message, context)
    if calls:
        name_session({}, context, session, record.get("instance_id"), agent=NAME)
    made = dig(info, "model_stats", "api_calls")
    # The call that was under way when a run failed was counted, and has no response.
    if isinstance(made, int) and made > len(calls) + (info.get("exit_status") != "Submitted"):
        context.warn(MISSING_RESPONSES)
    return calls


def _response_in(message: Json) -> Json:
    """With the Responses API, the message is the response."""
    return message if "usage" in message else as_object(dig(message, "extra", "response"))


class _Run:
    """One trajectory's messages, read in order."""

    def __init__(self, session: str, info: Json, context: Context) -> None:
        self._session, self._context = session, context
        self._model = label(dig(info, "config", "model", "model_name"))
        self._cwd = label(dig(info, "config", "environment", "cwd"))
        self._version = label(info.get("mini_version"))
        self._thread: Json = {}
        self._stamp: float | None = None
        self._tool: activity.Name | None = None
        """What the next message is the result of. None until the model has spoken."""

    def read_message(self, message: Json) -> list[Call]:
        asked, self._stamp = self._stamp, parse_time(dig(message, "extra", "timestamp") or message.get("timestamp"))
        if body := _response_in(message):
            action = next(iter(objects(dig(message, "extra", "actions"))), {})
            self._tool = activity.tool_name_from("bash", action, self._cwd, self._context)
            return self._calls_of(body, asked)
        size = activity.size_of(message.get("content") or message.get("output"))
        if self._tool:
            activity.note_addition(self._thread, "tool_result", self._tool[0], size, self._tool[1])
        elif message.get("role") == "user":
            activity.note_prompt(self._thread, size)
        return []

    def _calls_of(self, body: Json, asked: float | None) -> list[Call]:
        if (response := read_response(body)) is None or response.usage is None:
            return []
        route, _, addressed = (self._model or "").partition("/")  # As LiteLLM spells it: `bedrock/MODEL`.
        envelope = Envelope(
            started=asked or parse_time(response.created) or self._stamp,
            duration_ms=elapsed_ms(asked, self._stamp),
            provider=response.provider or (provider_named(route) if addressed else None),
            logged_model=self._model,
            service=project_name(self._cwd),
            session=self._session,
            labels={**release_label(self._version)},
        )
        call = call_in(response, envelope, encode([self._session, self._stamp, body]), self._context)
        noted = self._thread.pop("pending", None)
        details = activity.details_of(noted, call.details, agent=NAME, client_version=self._version)
        return [replace(call, anonymous=False, threads=(self._session,), details=details)]


def _roots() -> list[Path]:
    """Only the latest run is kept there, and the folder also holds keys."""
    folders = folders_in("MSWEA_GLOBAL_CONFIG_DIR", settings_folder() / NAME)
    return [folder / "last_mini_run.traj.json" for folder in folders]


FORMAT = Format(NAME, read, signs={"trajectory_format"}, roots=_roots)
