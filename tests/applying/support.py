"""What the tests of `--apply` share."""

import json

from cachetop.changes.breakpoints import Mark
from cachetop.changes.places import END_OF_SYSTEM, NEWEST
from cachetop.changes.plan_file import Model, ServicePlan, plan_text
from cachetop.collectors.capture.applying.applier import Applier
from tests.capture.upstream import MODEL, whole

SONNET = Model(3, 0.3, 1024)
RULES = " ".join(f"Rule {number}: answer questions about order {number} politely." for number in range(300))
MARK_SYSTEM, MARK_NEWEST = Mark(((END_OF_SYSTEM, 300),)), Mark(((NEWEST, 300),))
EPHEMERAL = {"type": "ephemeral"}
MARKED_RULES = [{"type": "text", "text": RULES, "cache_control": EPHEMERAL}]
URL = "http://127.0.0.1:9/v1/messages"
"""For the tests that send nothing."""
REFUSAL = whole({"type": "error", "error": {"type": "invalid_request_error", "message": "no"}}, 400)


def service_plan(*changes, service=None, models=(MODEL,), requests=3, spend=0.04, predicted=0.02):
    return ServicePlan(service, changes, dict.fromkeys(models, SONNET), requests, spend, predicted)


def plan_in(folder, *changes, **options):
    (path := folder / "cache-plan").write_text(plan_text([service_plan(*changes, **options)]))
    return path


def ask(question="Where is my order?", system=RULES, **members):
    messages = [{"role": "user", "content": question}]
    return {"model": MODEL, "max_tokens": 16, "system": system, "messages": messages} | members


def edit_of(body, *changes, url=URL, headers=(), kind="generation", **options):
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    return Applier([service_plan(*changes, **options)]).edit(kind, url, dict(headers), data, None)


def bodies(server):
    return [json.loads(seen.body) for seen in server.seen]


def are_marked(server):
    return [b"cache_control" in seen.body or b"cachePoint" in seen.body for seen in server.seen]
