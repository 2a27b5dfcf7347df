"""A request body, split into the `Prompt` that the cache sees."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from cachetop.domain.prompts.blocks import breakpoint_of, make_block, ttl_of
from cachetop.domain.prompts.hashed_text import hash_text
from cachetop.domain.prompts.jsontext import ANY, decode
from cachetop.domain.prompts.layouts import LAYOUTS, Api, Element, listed, role_of
from cachetop.domain.prompts.limits import DEEPEST_BLOCK
from cachetop.domain.prompts.params import CACHE_MODE, RETENTION, is_harmless, params_of, spelled, with_text_apart
from cachetop.domain.prompts.prompt import CONVERSATION, MESSAGES, SYSTEM, TOOLS, Block, Breakpoint, Prompt
from cachetop.domain.prompts.rules import FIVE_MINUTES, HALF_HOUR
from cachetop.domain.prompts.unkeyed import checksums_in

_MEMO_BYTES = 24 * 2**20
_CACHE_SETTINGS = ((CACHE_MODE, "explicit"), (RETENTION, "24h"))
_MEMBERS = msgspec.json.Decoder(dict[str, Raw])
_LIST = msgspec.json.Decoder(list[Raw])


class _Piece(NamedTuple):
    """The tools, the system prompt or one message."""

    blocks: tuple[Block, ...]
    digests: bytes
    breakpoints: tuple[Breakpoint, ...]
    """Counted from the start of the piece. A TTL of 0 means the API's default."""
    features: frozenset[str]
    unkeyed: Mapping[str, str] = {}


class _Memo(dict[tuple[object, ...], _Piece]):
    """Each turn of a chat repeats the earlier ones, so a message is decoded and hashed only once."""

    size = 0

    def keep(self, key: tuple[object, ...], piece: _Piece, size: int) -> _Piece:
        self.size += size + 500
        if self.size > _MEMO_BYTES:
            self.clear()
            self.size = size
        self[key] = piece
        return piece


_memo = _Memo()


def split_request(
    body: bytes | Raw,
    api: Api,
    *,
    keep_text: bool = True,
    betas: Sequence[str] = (),
    reply: Callable[[], object] | None = None,
    warn: Callable[[str], object] = str,
) -> Prompt | None:
    """The prompt in a request's JSON body. None where the body is no request of this API, or is nested too deeply.

    Without `keep_text`, hashes stand for its text. `reply` gives the response's content, and is called only where a
    later request may continue from it by id.
    """
    try:
        return _Splitter(body, api, keep_text).prompt(betas, reply)
    except RecursionError:
        warn(f"requests that are nested over {DEEPEST_BLOCK} levels deep are judged by their usage alone")
    except ValueError:
        pass
    return None


def guess_api(body: bytes) -> Api:
    """The API of a body with no response beside it. Raises `ValueError` unless it is a JSON object."""
    members = decode(_MEMBERS, body)
    if "contents" in members:
        return "gemini"
    if "input" in members:
        return "interactions" if b"gemini" in bytes(members.get("model", b"")) else "responses"
    if members.keys() & {"toolConfig", "inferenceConfig", "modelId"} or b'"cachePoint"' in body:
        return "converse"
    model = bytes(members.get("model", b'"claude"'))
    native = "system" in members or (b"claude" in model and b"/" not in model)
    return "anthropic" if native else "chat"


class _Splitter:
    def __init__(self, body: bytes | Raw, api: Api, keep_text: bool) -> None:
        self.members = decode(_MEMBERS, body)
        self.api = api
        self.layout = LAYOUTS[api]
        self.keep_text = keep_text
        self.continues = self._continues()

    def prompt(self, betas: Sequence[str], reply: Callable[[], object] | None) -> Prompt:
        layout = self.layout
        preamble = [
            *(self._section(name, TOOLS, layout.tool_elements) for name in layout.tools if name in self.members),
            *(self._section(name, SYSTEM, layout.system_elements) for name in layout.system if name in self.members),
        ]
        pieces = preamble + self._messages()
        blocks = tuple(chain.from_iterable([piece.blocks for piece in pieces]))
        if not blocks:
            raise ValueError("no prompt")
        model = self._value("model")
        model = model if isinstance(model, str) else None
        breakpoints, automatic_ttl = self._breakpoints(pieces, blocks, model or "")
        thread = self._value("thread")
        continuable = thread or (self.api in ("responses", "interactions") and self._value("store") is not False)
        features = frozenset().union(*[piece.features for piece in pieces])
        params, param_texts = with_text_apart(self._params(model, betas, features))
        for piece in preamble:
            params.update(piece.unkeyed)
        return Prompt(
            blocks=blocks,
            digests=b"".join([piece.digests for piece in pieces]),
            system_start=_first_of(blocks, SYSTEM),
            messages_start=_first_of(blocks, MESSAGES),
            breakpoints=breakpoints,
            params=params,
            param_texts=param_texts if self.keep_text else {},
            model=model,
            continues=self.continues,
            reply=self._reply(reply()) if reply and continuable else (),
            automatic_ttl=automatic_ttl,
        )

    def _continues(self) -> str | None:
        """The response, or the conversation, whose history the server puts before this request's messages."""
        response = self._value("thread.previous_message_id") or self._value("previous_response_id")
        response = response or self._value("previous_interaction_id")
        if isinstance(response, str):
            return response
        conversation = self.api == "responses" and (self._value("conversation.id") or self._value("conversation"))
        return CONVERSATION + conversation if isinstance(conversation, str) else None

    def _value(self, path: str) -> Any:
        name, _, inner = path.partition(".")
        value = ANY.decode(self.members[name]) if name in self.members else None
        if not inner:
            return value
        return value.get(inner) if isinstance(value, dict) else None

    def _decoded(self, data: bytes, name: str) -> object:
        value = ANY.decode(data)
        return value if self.keep_text else hash_text(value, name)

    def _section(self, name: str, section: int, elements: Callable[[object, str], Iterable[Element]]) -> _Piece:
        data = bytes(self.members[name])
        key = (self.api, self.keep_text, name, data)
        if known := _memo.get(key):
            return known
        value = self._decoded(data, name)
        piece = _piece(elements(value, name), section, "")._replace(unkeyed=checksums_in(value))
        return _memo.keep(key, piece, len(data))

    def _messages(self) -> list[_Piece]:
        raw = self.members.get(name := self.layout.messages)
        if raw is None:
            raise ValueError("no messages")
        if memoryview(raw)[0] == ord('"'):
            return [_piece(listed(self._decoded(bytes(raw), name), name), MESSAGES, "user")]
        is_one_part = self.api == "interactions" and memoryview(raw)[0] == ord("{")
        pieces, leading, known = [], self.layout.leading_system and not self.continues, _memo.get
        for index, data in enumerate(map(bytes, [raw] if is_one_part else _LIST.decode(raw))):
            key = (self.api, self.keep_text, index, leading, data)
            piece = known(key) or _memo.keep(key, self._message(self._decoded(data, name), index, leading), len(data))
            leading = leading and all(block.section == SYSTEM for block in piece.blocks)
            pieces.append(piece)
        return pieces

    def _message(self, message: object, index: int, leading: bool) -> _Piece:
        if not isinstance(message, dict):
            raise ValueError("a message is not an object")
        role = role_of(message)
        section = SYSTEM if leading and role in ("system", "developer") else MESSAGES
        return _piece(self.layout.message_elements(message, f"{self.layout.messages}[{index}]"), section, role)

    def _reply(self, content: object) -> tuple[Block, ...]:
        content = content if self.keep_text else hash_text(content)
        return _piece(listed(content, "reply"), MESSAGES, "assistant").blocks

    def _breakpoints(
        self, pieces: list[_Piece], blocks: tuple[Block, ...], model: str
    ) -> tuple[tuple[Breakpoint, ...], int | None]:
        options = self._value("prompt_cache_options")
        openai = self.layout.leading_system and "claude" not in model
        default = ttl_of(options, HALF_HOUR) if openai else FIVE_MINUTES
        ttl_at, start = {}, 0
        for piece in pieces:
            for breakpoint in piece.breakpoints:
                ttl_at[start + breakpoint.end] = breakpoint.ttl or default
            start += len(piece.blocks)
        automatic = self._value("cache_control")
        implicit = openai and self._value(CACHE_MODE) != "explicit"
        last = next((end for end in range(len(blocks), 0, -1) if blocks[end - 1].kind != "thinking"), 0)
        automatic_ttl = ttl_of(automatic, default) if (automatic or implicit) and last not in ttl_at else None
        if automatic_ttl:
            ttl_at[last] = automatic_ttl
        return tuple(Breakpoint(end, ttl) for end, ttl in sorted(ttl_at.items()) if end), automatic_ttl

    def _params(self, model: str | None, betas: Sequence[str], features: frozenset[str]) -> dict[str, str]:
        layout = self.layout
        content = {*layout.tools, *layout.system, layout.messages}
        members = {name: self._value(name) for name in self.members if name not in content and not is_harmless(name)}
        if self.api == "converse" and (choice := self._value("toolConfig.toolChoice")):
            members["toolConfig.toolChoice"] = choice
        params = params_of(members, model, keep_text=self.keep_text) if members else {}
        params |= dict.fromkeys(sorted(features), "true")
        params |= {path: spelled(value) for path, value in _CACHE_SETTINGS if self._value(path) == value}
        in_body = self._value("anthropic_beta")
        if names := sorted({*betas, *map(str, in_body if isinstance(in_body, list) else ())}):
            params["betas"] = spelled(names)
        return params


def _first_of(blocks: tuple[Block, ...], section: int) -> int:
    return next((index for index, block in enumerate(blocks) if block.section >= section), len(blocks))


def _piece(elements: Iterable[Element], section: int, role: str) -> _Piece:
    blocks: list[Block] = []
    breakpoints, features = [], set()
    for path, element in elements:
        if isinstance(element, dict) and "cachePoint" in element:
            breakpoints.append(Breakpoint(len(blocks), ttl_of(element["cachePoint"], 0)))
            continue
        block = make_block(element, section, path, role)
        blocks.append(block)
        if breakpoint := breakpoint_of(element):
            breakpoints.append(Breakpoint(len(blocks), ttl_of(breakpoint, 0)))
        if block.kind == "image" or (block.kind == "tool_result" and b'"type":"image"' in (block.data or b"")):
            features.add("images")
        if block.kind == "document" and b'"citations":{"enabled":true}' in (block.data or b""):
            features.add("citations")
    return _Piece(tuple(blocks), b"".join(block.digest for block in blocks), tuple(breakpoints), frozenset(features))
