"""OpenTelemetry's own instrumentations, with content in spans and in events. The program logs two counts as well."""

import json
import os
import time
from pathlib import Path

import anthropic
import boto3
import openai
from google.protobuf.json_format import MessageToDict
from opentelemetry import logs, trace
from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.instrumentation.genai.anthropic import AnthropicInstrumentor
from opentelemetry.instrumentation.genai.bedrock import BedrockInstrumentor
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from shop import CLAUDE, EPHEMERAL, QUESTION, SERVER

RULES = "Be kind to every customer. " * 900
ASKED = [{"role": "user", "content": QUESTION}]


def log(name, line):
    with Path(name).open("a") as file:
        file.write(json.dumps(line) + "\n")


class ToFile:
    def __init__(self, name, encode):
        self.export = lambda batch: log(name, MessageToDict(encode(batch)))
        self.shutdown = self.force_flush = lambda *args, **options: None


os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_AND_EVENT"
os.environ["OTEL_INSTRUMENTATION_GENAI_EMIT_EVENT"] = "true"
trace.set_tracer_provider(tracers := TracerProvider())
tracers.add_span_processor(SimpleSpanProcessor(ToFile("spans.jsonl", encode_spans)))
logs.set_logger_provider(loggers := LoggerProvider())
loggers.add_log_record_processor(SimpleLogRecordProcessor(ToFile("events.jsonl", encode_logs)))
for instrumentor in (OpenAIInstrumentor, AnthropicInstrumentor, BedrockInstrumentor):
    instrumentor().instrument()

gpt, claude, bedrock = openai.OpenAI(), anthropic.Anthropic(), boto3.client("bedrock-runtime", endpoint_url=SERVER)
for _ in range(2):
    gpt.chat.completions.create(model="gpt-5", messages=[{"role": "system", "content": RULES}, *ASKED])
for _ in range(2):
    system = [{"type": "text", "text": RULES, "cache_control": EPHEMERAL}]
    usage = claude.messages.create(model=CLAUDE, max_tokens=9, system=system, messages=ASKED).usage
    log("app.log", {"time": time.time(), "input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens})
for _ in range(3):  # Their bills equal those just before, and they have no response id.
    system = [{"text": RULES.replace("Be", "We", 1)}, {"cachePoint": {"type": "default"}}]
    messages = [{"role": "user", "content": [{"text": QUESTION}]}]
    bedrock.converse(modelId=f"global.anthropic.{CLAUDE}", system=system, messages=messages)
