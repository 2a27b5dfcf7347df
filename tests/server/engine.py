"""A loopback server with a page of counters, as vLLM and SGLang have."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest


def vllm_page(*engines, created=1.0):
    """Each engine is (tokens read, prompt tokens, times to first token)."""
    registry, labels = CollectorRegistry(), ["model_name", "engine"]
    hits = Counter("vllm:prefix_cache_hits", "Hits.", labels, registry=registry)
    queries = Counter("vllm:prefix_cache_queries", "Queries.", labels, registry=registry)
    ttft = Histogram("vllm:time_to_first_token_seconds", "Waits.", labels, registry=registry)
    for number, (read, prompt, waits) in enumerate(engines):
        hits.labels("qwen", number).inc(read)
        queries.labels("qwen", number).inc(prompt)
        for wait in waits:
            ttft.labels("qwen", number).observe(wait)
    lines = generate_latest(registry).decode().splitlines()
    return "".join(f"{line.split()[0]} {created}\n" if "_created{" in line else f"{line}\n" for line in lines)


def vllm_sizes(**labels):
    pairs = ",".join(f'{name}="{value}"' for name, value in labels.items())
    return f"vllm:cache_config_info{{{pairs}}} 1.0\n"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.seen.append((self.path, self.headers["Authorization"]))
        moved = server.redirects.get(self.path)
        body = server.page.encode()
        self.send_response(307 if moved else server.status)
        self.send_header("Location", moved or "")
        self.send_header("Content-Length", str(len(body) + server.bytes_withheld))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        """Keeps the tests' standard error clean."""


@contextmanager
def serve_page(page=""):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.page, server.status, server.redirects, server.seen, server.bytes_withheld = page, 200, {}, [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
