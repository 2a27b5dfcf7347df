"""Record the samples in this folder with the real libraries, against a loopback server.

    pip install litellm anthropic opentelemetry-sdk opentelemetry-exporter-otlp-proto-common \\
        openinference-instrumentation-anthropic
    python make.py litellm; python make.py anthropic-sdk; python make.py openinference

The older dialect needs an environment of its own:

    pip install opentelemetry-instrumentation-anthropic==0.44.2 anthropic==0.64.0 'wrapt<2' \\
        opentelemetry-sdk==1.36.0 opentelemetry-exporter-otlp-proto-common==1.36.0 \\
        opentelemetry-instrumentation==0.57b0 opentelemetry-semantic-conventions-ai==0.4.11
    python make.py openllmetry

Each run makes three calls, billed as in `BILLS`: a plain one, a streamed one and one that is refused.
"""

import json
import os
import socket
import sys
import threading
import time
from base64 import b64decode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

MODEL = "claude-sonnet-4-6"
QUESTION = {"model": MODEL, "max_tokens": 16, "messages": [{"role": "user", "content": "Hello"}]}
BILLS = [
    {
        "input_tokens": 10,
        "cache_read_input_tokens": 0,
        "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000},
        "output_tokens": 5,
    },
    {
        "input_tokens": 20,
        "cache_read_input_tokens": 3000,
        "cache_creation_input_tokens": 400,
        "output_tokens": 7,
    },
]


class Messages(BaseHTTPRequestHandler):
    served = 0

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        number, Messages.served = Messages.served, Messages.served + 1
        if number >= len(BILLS):
            error = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down"}}
            return self.answer(429, "application/json", json.dumps(error))
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": MODEL}
        message |= {
            "content": [{"type": "text", "text": "Hi"}],
            "stop_reason": "end_turn",
            "usage": BILLS[number],
        }
        if request.get("stream"):
            return self.answer(200, "text/event-stream", stream_of(message))
        return self.answer(200, "application/json", json.dumps(message))

    def answer(self, status, kind, body):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


def stream_of(message):
    usage = message["usage"]
    start = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": usage["output_tokens"]},
        },
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def save(name, records):
    text = "".join(json.dumps(record, default=str) + "\n" for record in records)
    for private, public in (
        (sys.prefix, "/venv"),
        (sys.base_prefix, "/python"),
        (socket.gethostname(), "host"),
    ):
        text = text.replace(private, public)
    Path(__file__).with_name(name).write_text(text.replace(str(Path(__file__).resolve().parent), "/app"))


def record_litellm(url):
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True")
    import litellm
    from litellm.integrations.custom_logger import CustomLogger

    payloads = []

    class Keep(CustomLogger):
        def log_success_event(self, kwargs, response_obj, start_time, end_time):
            payloads.append(kwargs["standard_logging_object"] | {"model_map_information": None})

        log_failure_event = log_success_event

    litellm.callbacks, litellm.cache = [Keep()], litellm.Cache()
    options = QUESTION | {
        "api_base": url,
        "api_key": "dummy",
        "litellm_session_id": "chat-1",
        "max_retries": 0,
    }
    for change in (
        {},
        {},
        {"stream": True, "max_tokens": 17},
        {"max_tokens": 18},
    ):  # The repeat is answered by LiteLLM.
        with suppress(litellm.RateLimitError):
            list(litellm.completion(**options | change))
        time.sleep(1)  # Callbacks run on a thread.
    save("litellm.jsonl", payloads)


def record_spans(url, name):
    import anthropic
    from google.protobuf.json_format import MessageToDict
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exporter, provider = (
        InMemorySpanExporter(),
        TracerProvider(resource=Resource({"service.name": "support-bot"})),
    )
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    if name == "anthropic-sdk":
        trace.set_tracer_provider(provider)
    else:
        if name == "openinference":
            from openinference.instrumentation.anthropic import AnthropicInstrumentor
        else:
            from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor
        AnthropicInstrumentor().instrument(tracer_provider=provider)

    client = anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0)
    for stream in (False, True, False):
        with suppress(anthropic.RateLimitError):
            list(client.messages.create(**QUESTION, stream=stream))
    spans = exporter.get_finished_spans()
    batch = MessageToDict(encode_spans(spans), use_integers_for_enums=True)
    for scope in batch["resourceSpans"][0]["scopeSpans"]:
        for span in scope["spans"]:  # OTLP JSON departs from protobuf's mapping: its ids are hex.
            span |= {key: b64decode(span[key]).hex() for key in ("traceId", "spanId", "parentSpanId") if key in span}
    save(f"{name}.otlp.jsonl", [batch])
    save(f"{name}.console.jsonl", [json.loads(span.to_json()) for span in spans])


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 0), Messages)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    if sys.argv[1] == "litellm":
        record_litellm(address)
    else:
        record_spans(address, sys.argv[1])
