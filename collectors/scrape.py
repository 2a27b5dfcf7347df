"""Hit ratio, time to first token and capacity, from the Prometheus counters of a vLLM or SGLang server."""

import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException
from typing import Any, Literal, NamedTuple
from urllib.error import HTTPError
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from cachetop.errors import CachetopError, reason_for

Server = Literal["vllm", "sglang"]

TIMEOUT_SECONDS = 5.0
LARGEST_PAGE = 16 * 2**20

_FIGURES: dict[Server, dict[str, str]] = {
    "vllm": {
        "vllm:prefix_cache_hits_total": "read",
        "vllm:external_prefix_cache_hits_total": "external",  # From LMCache or offloading, beside those above.
        "vllm:prefix_cache_queries_total": "prompt",
        "vllm:prefix_cache_queries_created": "created",
        "vllm:time_to_first_token_seconds_sum": "ttft_seconds",
        "vllm:time_to_first_token_seconds_count": "timed",
    },
    "sglang": {
        "sglang:cached_tokens_total": "read",
        "sglang:prompt_tokens_total": "prompt",
        "sglang:prompt_tokens_created": "created",
        "sglang:time_to_first_token_seconds_sum": "ttft_seconds",
        "sglang:time_to_first_token_seconds_count": "timed",
    },
}
_SIZES = ("vllm:cache_config_info", "sglang:max_total_num_tokens", "sglang:page_size")
_LABELS_WITHIN_ENGINE = ("cache_source", "is_streaming")
WHY_IT_DIFFERS = (
    "It counts every client since the server started, aborted requests too, so it can differ from the log's."
)

_Counts = dict[str, float]
_Engine = frozenset[tuple[str, str]]
"""The labels of counters that restart together."""


class ServerStats(NamedTuple):
    """A server's figures over its life so far."""

    server: Server
    hit_ratio: float | None
    ttft_ms: float | None
    """The mean."""
    block: int | None = None
    """Tokens, as is `capacity`."""
    capacity: int | None = None
    """Of its smallest engine's cache."""
    models: frozenset[str] = frozenset()

    @property
    def sizes(self) -> list[str]:
        """Such as "capacity 16,384", for each size that it gives."""
        named = (("capacity", self.capacity), ("block size", self.block))
        return [f"{name} {tokens:,}" for name, tokens in named if tokens]


class Scraper:
    """Samples one server's metrics page, and carries its counters across its restarts."""

    def __init__(self, url: str) -> None:
        """The server's own address, or its API's, stands for its `/metrics`."""
        parts = _split(url)
        host = parts.netloc.rpartition("@")[2]
        path = "/metrics" if parts.path.rstrip("/") in ("", "/v1") else parts.path
        self.address = f"{parts.scheme}://{host}{path}"
        """Safe to show: no password and no query."""
        self._url = f"{self.address}?{parts.query}" if parts.query else self.address
        self._headers = {"Accept": "text/plain", **_authorization(parts)}
        self._opener = build_opener(ProxyHandler({}), _RedirectWithinServer)
        self._last: dict[_Engine, _Counts] = {}
        self._totals: defaultdict[str, float] = defaultdict(float)

    def sample(self) -> ServerStats:
        """Blocks. Covers the server's life before the first sample and all since, its restarts included."""
        server, engines, sizes = self._parse(page := self._fetch())
        if server == "sglang" and "\nsglang:cached_tokens_total{" not in f"\n{page}":
            self._totals.setdefault("read", 0)  # The counter appears with the first hit.
        for engine, counts in engines.items():
            last = self._last.get(engine, {})
            before = {} if _has_restarted(last, counts) else last
            for figure in counts.keys() - {"created"}:
                self._totals[figure] += counts[figure] - before.get(figure, 0)
            self._last[engine] = before | counts
        ratio, seconds = self._quotient("read", "prompt"), self._quotient("ttft_seconds", "timed")
        ratio = ratio if ratio is None else min(1.0, ratio + (self._quotient("external", "prompt") or 0))
        models = frozenset(value for engine in engines for name, value in engine if name == "model_name")
        block, capacity = (min(sizes[name], default=None) for name in ("block", "capacity"))
        return ServerStats(server, ratio, seconds and seconds * 1000, block, capacity, models)

    def _quotient(self, part: str, whole: str) -> float | None:
        totals = self._totals
        return totals[part] / totals[whole] if part in totals and totals.get(whole) else None

    def _fetch(self) -> str:
        deadline, page = time.monotonic() + TIMEOUT_SECONDS, bytearray()
        try:
            with self._opener.open(Request(self._url, headers=self._headers), timeout=TIMEOUT_SECONDS) as response:
                while chunk := response.read1(2**16):
                    page += chunk
                    if len(page) > LARGEST_PAGE:
                        raise self._failure(f"its answer is over {LARGEST_PAGE // 2**20} MB")
                    if time.monotonic() > deadline:
                        raise TimeoutError("timed out")
                # A counter that lost its last digits would look like a restart.
                if response.length:
                    raise self._failure("its answer was cut short")
        except HTTPError as error:
            error.close()
            raise self._failure(f"it answered with status {error.code}") from None
        except OSError as error:
            raise self._failure(reason_for(getattr(error, "reason", error))) from None
        except (HTTPException, ValueError):
            # Their own messages quote the URL.
            raise self._failure("the address or the answer is not valid HTTP") from None
        return page.decode(errors="replace")

    def _parse(self, page: str) -> tuple[Server, dict[_Engine, _Counts], dict[str, list[int]]]:
        for server, figures in _FIGURES.items():
            try:
                if engines := _counts_by_engine(page, figures):
                    return server, engines, _sizes(page)
            except (ValueError, IndexError):
                raise self._failure("its counters are not in Prometheus's text format") from None
        raise self._failure("it has no vLLM or SGLang counters (SGLang needs --enable-metrics, and a first request)")

    def _failure(self, reason: str) -> CachetopError:
        return CachetopError(f"cannot scrape {self.address}: {reason}")


class _RedirectWithinServer(HTTPRedirectHandler):
    """Both servers may redirect to `/metrics/`. Another host must not get the password."""

    def redirect_request(self, req: Request, *answer: Any, **named: Any) -> Request | None:
        onward = super().redirect_request(req, *answer, **named)
        return onward if onward and (onward.type, onward.host) == (req.type, req.host) else None


def _split(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        # An `@` after the host is the rest of a password that holds a `/`, `?` or `#`.
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in "".join(parts[2:]):
            return parts
    raise CachetopError("--scrape takes an http or https URL, such as http://localhost:8000/metrics")


def _authorization(parts: SplitResult) -> dict[str, str]:
    if parts.username is None:
        return {}
    pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    return {"Authorization": f"Basic {b64encode(pair).decode()}"}


def _samples(page: str, names: tuple[str, ...]) -> Iterator[Sample]:
    # A page is mostly histogram buckets, and the parser is slow.
    wanted = "\n".join(line for line in page.split("\n") if line.startswith(names))
    samples = (sample for family in text_string_to_metric_families(wanted) for sample in family.samples)
    return (sample for sample in samples if sample.name in names and 0 <= sample.value < 2**63)


def _counts_by_engine(page: str, figures: dict[str, str]) -> dict[_Engine, _Counts]:
    engines: defaultdict[_Engine, _Counts] = defaultdict(dict)
    for sample in _samples(page, tuple(figures)):
        counts = engines[frozenset(pair for pair in sample.labels.items() if pair[0] not in _LABELS_WITHIN_ENGINE)]
        counts[figures[sample.name]] = counts.get(figures[sample.name], 0) + sample.value
    return engines


def _sizes(page: str) -> dict[str, list[int]]:
    """Each engine's `block` and `capacity`. An older vLLM gives only its number of blocks."""
    sizes: dict[str, list[int]] = {"block": [], "capacity": []}
    for name, labels, value, *_ in _samples(page, _SIZES):
        if name.startswith("vllm"):
            given = {label: int(text) for label, text in labels.items() if text.isdecimal()}
            sizes["block"].append(block := given.get("block_size", 0))
            sizes["capacity"].append(given.get("kv_cache_size_tokens") or given.get("num_gpu_blocks", 0) * block)
        else:
            sizes["block" if name.endswith("page_size") else "capacity"].append(int(value))
    return {name: list(filter(None, values)) for name, values in sizes.items()}


def _has_restarted(last: _Counts, now: _Counts) -> bool:
    """One counter that fell is enough: the others may have passed their old values already."""
    return any(
        now[figure] != last[figure] if figure == "created" else now[figure] < last[figure]
        for figure in last.keys() & now.keys()
    )
