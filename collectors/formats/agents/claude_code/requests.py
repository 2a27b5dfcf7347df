"""Rebuilds whole requests from the `api-request` lines of a recent Claude Code transcript.

A request names its system prompt and tools, and each of its messages, by a SHA-256 hash. What a hash stands for is in
an `api-request-shape` or `api-request-blob` line or, if it was sent as it was logged, in the conversation itself.
The format is undocumented, so every piece is hashed here, and a request with a piece missing is not rebuilt.

Those lines may lie before the place where reading resumed, and are too large for `Context.memory`. So this module reads
the file for itself, and keeps the pieces of the latest files in the process.
"""

import os
import threading
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from cachetop.collectors.apis.base import Json, as_object
from cachetop.domain.prompts.jsontext import ANY, decode

_KEPT_BYTES = 48 * 2**20
_NOTHING = Raw(b"null")


class _CacheControl(Struct):
    path: list[Any]
    value: Any


class _Line(Struct, rename="camel"):
    type: str = ""
    message: Raw = _NOTHING
    shape: Raw = _NOTHING
    id: str | None = None
    timestamp: object = None
    shape_hash: str = ""
    params: dict[str, Any] = {}
    thread: object = None
    base: str | None = None
    keep: int = 0
    tail: list[str] = []
    cache_control: list[_CacheControl] = []


_LINE = Decoder(_Line, strict=False)


class Request(NamedTuple):
    body: bytes | None
    """None where its pieces are missing or do not fit together, or the source is no plain file of JSON lines."""
    timestamp: object


class _Transcript:
    """The pieces of requests in as much of one file as has been read."""

    def __init__(self, inode: int) -> None:
        self.inode, self.offset = inode, 0
        self.has_answers = False
        self.requests: dict[str, _Line] = {}
        self.pieces: dict[str, bytes] = {}
        self._preamble: tuple[object, bytes] = (None, b"")
        self._answers: dict[str, list[object]] = {}
        self._turn: list[object] = []

    def read_up_to(self, path: Path, request_id: str) -> None:
        with path.open("rb") as file:
            file.seek(self.offset)
            while request_id not in self.requests and (data := file.readline()).endswith(b"\n"):
                self.offset += len(data)
                with suppress(ValueError, TypeError, RecursionError):
                    self._take(decode(_LINE, data))

    def _take(self, line: _Line) -> None:
        if line.type == "api-request" and line.id:
            self.requests.setdefault(line.id, line)
            self._keep_open_messages()
        elif line.type == "api-request-shape":
            self._keep(decode(ANY, line.shape))
        elif line.type in ("api-request-blob", "user", "assistant"):
            message = as_object(decode(ANY, line.message))
            blocks = _as_blocks(message.get("content"))
            if line.type == "api-request-blob":
                self._keep(message | {"content": blocks})
            elif line.type == "assistant":
                self.has_answers = True
                self._answers.setdefault(str(message.get("id")), []).extend(blocks)
            else:
                self._keep({"role": "user", "content": blocks})
                self._turn += blocks

    def _keep_open_messages(self) -> None:
        """An answer has a line for each block, and so has a turn that holds the results of several tools."""
        for blocks in self._answers.values():
            self._keep({"role": "assistant", "content": blocks})
        self._keep({"role": "user", "content": self._turn})
        self._answers, self._turn = {}, []

    def _keep(self, piece: object) -> None:
        self.pieces[sha256(encode(piece, order="sorted")).hexdigest()] = encode(piece)

    def body_of(self, request: _Line) -> bytes:
        """Raises `LookupError`, `TypeError` or `ValueError` where the lines do not fit together."""
        if as_object(request.thread).get("type") == "continue":
            raise ValueError("the server holds part of this prompt")
        messages = [self.pieces[name] for name in self._message_hashes(request)]
        in_shape, params = [], dict(request.params)
        for mark in request.cache_control:
            if not mark.path:
                params["cache_control"] = mark.value
            elif mark.path[0] == "messages":
                at = int(mark.path[1])
                messages[at] = _with_breakpoints(messages[at], [_CacheControl(mark.path[2:], mark.value)])
            else:
                in_shape.append(mark)
        if self._preamble[0] != (key := (request.shape_hash, in_shape)):
            self._preamble = key, _with_breakpoints(self.pieces[request.shape_hash], in_shape)
        params["anthropic_beta"] = params.pop("betas", [])
        return b'%b,%b,"messages":[%b]}' % (encode(params)[:-1], self._preamble[1][1:-1], b",".join(messages))

    def _message_hashes(self, request: _Line) -> list[str]:
        """The first `keep` of its base's and then its own. They are written back, so that no chain is walked twice."""
        chain = [request]
        while chain[-1].keep and len(chain) <= len(self.requests):
            chain.append(self.requests[chain[-1].base or ""])
        hashes: list[str] = []
        for link in reversed(chain):
            if not 0 <= link.keep <= len(hashes):
                raise ValueError("a request keeps more messages than its base has")
            hashes[link.keep :] = link.tail
        request.keep, request.tail = 0, hashes
        return hashes


_transcripts: dict[str, _Transcript] = {}
_lock = threading.Lock()


def logged_request(path: str, request_id: str) -> Request | None:
    """The request that an assistant line's `requestRef` names. None where the file has no line for it, as in a fork."""
    with _lock, suppress(OSError):
        if Path(path).is_file():
            transcript = _transcript_at(path)
            transcript.read_up_to(Path(path), request_id)
            if request := transcript.requests.get(request_id):
                with suppress(LookupError, TypeError, ValueError, RecursionError):
                    return Request(transcript.body_of(request), request.timestamp)
            elif transcript.has_answers:
                return None
    return Request(None, None)


def _transcript_at(path: str) -> _Transcript:
    status, known = os.stat(path), _transcripts.pop(path, None)  # noqa: PTH116
    if known is None or known.inode != status.st_ino or known.offset > status.st_size:
        known = _Transcript(status.st_ino)
        while _transcripts and sum(kept.offset for kept in _transcripts.values()) > _KEPT_BYTES:
            del _transcripts[next(iter(_transcripts))]
    _transcripts[path] = known
    return known


def _as_blocks(content: Any) -> list[object]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _with_breakpoints(piece: bytes, marks: list[_CacheControl]) -> bytes:
    whole: Json = as_object(decode(ANY, piece))
    for mark in marks:
        target: Any = whole
        for step in mark.path:
            target = target[int(step) if isinstance(target, list) else step]
        target["cache_control"] = mark.value
    return encode(whole)
