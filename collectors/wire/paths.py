"""Which API a URL's path belongs to, and which HTTP calls are worth recording."""

import re
from functools import lru_cache
from typing import Literal, cast

WireApi = Literal["anthropic", "chat", "responses", "gemini", "interactions", "converse"]
CallKind = Literal["generation", "retrieval", "batch", "batch_results", "cache_object"]

_GENERATION = re.compile(
    r"""(?: (?P<anthropic> /v1/messages | /invoke(?:-with-response-stream)? | (?<!count-tokens):(?:stream)?rawpredict )
          | (?P<chat> /completions )
          | (?P<responses> /responses(?:/compact)? )
          | (?P<gemini> :(?:stream)?generatecontent )
          | (?P<interactions> /v\d\w*/(?:projects/.+/)?interactions )
          | (?P<converse> /converse(?:-stream)? )
        )/?$""",
    re.VERBOSE | re.IGNORECASE,
)
_UNBILLED = re.compile(r"count[-_]?tokens|/input_tokens/?$|/embeddings/?$|embedcontents?/?$", re.IGNORECASE)
# Many services have an `/invoke` or a `/converse` of their own. Bedrock's follows the model's name.
_NOT_BEDROCK = re.compile(r"^(?!.*/model/.).*/(?:invoke|converse)[\w-]*/?$")
_RETRIEVAL = re.compile(r"/(?:responses/resp_[\w-]+|v\d\w*/interactions/[\w-]+)(?:/cancel)?$")
_BATCH_RESULTS = re.compile(r"/v1/messages/batches/[\w-]+/results$")
_CACHE_OBJECT = re.compile(r"/cachedContents(?:/[\w-]+)?$")
# The second line is for the model calls that cannot be read, which are counted.
_ANY_SIGN = re.compile(
    r"messages|invoke|[rR]awPredict|completions|responses|enerateContent|interactions|converse|cachedContents"
    r"|/chat|/generate|/realtime|/runs|/batches"
)


def api_of(path: str) -> WireApi | None:
    """The API that generates text at this path, which has no query."""
    found = _GENERATION.search(path)
    return cast(WireApi, found.lastgroup) if found else None


def is_unbilled(path: str) -> bool:
    """Whether this path counts tokens or makes embeddings, and so never touches the prompt cache."""
    return _UNBILLED.search(path) is not None


def may_be_a_model_call(url: str) -> bool:
    """The quickest test, for traffic that is nearly all something else. It takes a whole URL or a path."""
    return _ANY_SIGN.search(url) is not None


@lru_cache(maxsize=64)
def call_kind(method: str, path: str, has_anthropic_version: bool = False) -> CallKind | None:
    """What an HTTP call does, or None where it is not to be recorded.

    A `retrieval` fetches or cancels a response that was started in the background.
    """
    if method in ("GET", "POST") and _RETRIEVAL.search(path):
        return "retrieval"
    if method == "GET":
        return "batch_results" if _BATCH_RESULTS.search(path) else None
    if method in ("POST", "PATCH") and _CACHE_OBJECT.search(path):
        return "cache_object"
    if method != "POST":
        return None
    if has_anthropic_version and path.endswith("/messages"):  # A gateway need not have /v1 before it.
        return "generation"
    if path.endswith("/v1/messages/batches"):
        return "batch"
    return "generation" if api_of(path) and not _NOT_BEDROCK.match(path) else None
