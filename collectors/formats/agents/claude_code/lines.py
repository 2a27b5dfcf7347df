"""The members of a Claude Code transcript's lines that cachetop reads. Long text stays undecoded, as `Raw`."""

from msgspec import UNSET, Raw, Struct, UnsetType, field
from msgspec.json import Decoder

from cachetop.collectors.apis.anthropic import Bill
from cachetop.domain.prompts.jsontext import Bytes, decode

NAME = "Claude Code"
NOTHING = Raw(b"")


class ToolInput(Struct, gc=False):
    file_path: object = None
    command: Raw = NOTHING
    skill: object = None
    subagent_type: object = None


class ContentBlock(Struct, gc=False):
    type: object = None
    text: Raw = NOTHING
    thinking: Raw = NOTHING
    id: object = None
    name: object = None
    input: ToolInput | list[Raw] | str | None = None
    tool_use_id: object = None
    content: Raw = NOTHING


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: Bill | None = None
    content: list[ContentBlock | str | None] | str | None = None
    stop_reason: object = UNSET
    stop_details: object = None
    diagnostics: object = None
    context_management: object = None


class Attachment(Struct, rename="camel", gc=False):
    type: object = None
    hook_name: object = None
    content: Raw = NOTHING
    # A `model_call` has one of these: what was asked, or what came back.
    sent: object = None
    came: object = None


class Progress(Struct, rename="camel", gc=False):
    hook_name: object = None
    agent_id: str | None = None
    message: "Line | str | None" = None


class Line(Struct, rename="camel", gc=False):
    type: str | None = None
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | UnsetType | None = UNSET
    """Every line of the conversation has it, if only as null, and no housekeeping line does."""
    timestamp: object = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    cwd: str | None = None
    version: str | None = None
    git_branch: object = None
    message: Message | str | None = None
    data: Progress | None = None
    parent_tool_use: object = field(name="parentToolUseID", default=None)
    """On a `progress` line, the tool call that started the subagent."""
    attribution_agent: object = None
    """A subagent's kind, in recent versions."""
    attachment: Attachment | None = None
    rendered: Raw = NOTHING
    """An attachment as the model was shown it, in recent versions."""
    is_meta: object = None
    is_compact_summary: object = None
    is_api_error_message: object = None
    effort: object = None
    request_ref: object = None
    ai_title: object = None
    custom_title: object = None
    # As `claude --output-format stream-json` spells them.
    streamed_session: str | None = field(name="session_id", default=None)
    streamed_agent: str | None = field(name="parent_tool_use_id", default=None)


class _Content(Struct, gc=False):
    content: Raw = NOTHING


class _Answer(Struct, gc=False):
    message: _Content | str | None = None
    data: "_Relay | None" = None


class _Relay(Struct, gc=False):
    message: _Answer | str | None = None


LINE = Decoder(Line, strict=False)
_ANSWER = Decoder(_Answer)


def content_size(line: Bytes) -> int:
    """The bytes of an answer's content, whether the line is its own or relays it."""
    answer = decode(_ANSWER, line)
    message = (
        answer.data.message.message if answer.data and isinstance(answer.data.message, _Answer) else answer.message
    )
    return len(message.content) if isinstance(message, _Content) else 0
