"""Which HTTP calls are worth recording."""

import re
from functools import lru_cache
from typing import Literal

Endpoint = Literal["generation", "batch", "batch_results"]

_GENERATION = re.compile(
    r"""(?: /v1/messages | /chat/completions | /responses
          | /model/.+/invoke(?:-with-response-stream)?            # Bedrock
          | /models/(?!count-tokens)[^/]+:(?:streamR|r)awPredict  # Vertex
        )/?$""",
    re.VERBOSE,
)
_BATCH_RESULTS = re.compile(r"/v1/messages/batches/([\w-]+)/results$")


@lru_cache(maxsize=32)
def endpoint_of(method: str, path: str) -> Endpoint | None:
    if method == "GET":
        return "batch_results" if _BATCH_RESULTS.search(path) else None
    if method != "POST":
        return None
    if path.endswith("/v1/messages/batches"):
        return "batch"
    return "generation" if _GENERATION.search(path) else None
