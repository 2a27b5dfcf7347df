"""Caches that match the longest prefix."""

import pytest

from tests.core.traffic import Log, chat, prose, report, verdict

SYSTEM = prose("system", 6000)
LOCAL = {"model": "qwen-3", "url": "http://127.0.0.1:8000/v1/chat/completions"}


def test_a_timestamp_in_front_is_located_in_the_request():
    log = Log()
    log.openai(chat(f"It is 14:32:07. {SYSTEM}", "One?"), 6020, 0)
    log.openai(chat(f"It is 14:32:41. {SYSTEM}", "Two?"), 6020, 0)
    record = log.last()
    assert verdict(record) == ("miss", "system_changed", "timestamp")
    assert (record["path"], record["offset"], record["expires_at"]) == ("messages[0].content[0].text", 12, None)
    assert record["wasted_usd"] == pytest.approx(record["lost_tokens"] * (2.5 - 1.25) / 1e6)


def test_a_timestamp_at_the_end_loses_nothing():
    log = Log()
    log.openai(chat(f"{SYSTEM} It is 14:32:07.", "One?"), 6020, 0)
    log.openai(chat(f"{SYSTEM} It is 14:32:41.", "Two?"), 6020, 5888)
    assert verdict(log.last()) == ("hit", None, None)


@pytest.mark.parametrize(("model", "is_promised"), [("gpt-4o", False), ("gpt-5.6-sol", True)])
def test_an_expiry_is_only_inferred_where_no_lifetime_is_promised(model, is_promised):
    log = Log()
    log.openai(chat(SYSTEM, "One?"), 6020, 0, model=model)
    log.lines[0]["response"]["usage"]["prompt_tokens_details"]["cache_write_tokens"] = 6016 * is_promised
    log.openai(chat(SYSTEM, "One?", "Yes.", "Two?"), 6040, 0, after=7200, model=model)
    assert (log.last()["cause"], log.last()["inferred"]) == ("ttl_expired", not is_promised)


def test_a_new_cache_key_is_a_change_of_scope():
    log = Log()
    log.openai(chat(SYSTEM, "One?"), 6020, 0, fields={"prompt_cache_key": "a"})
    log.openai(chat(SYSTEM, "One?", "Yes.", "Two?"), 6040, 0, fields={"prompt_cache_key": "b"})
    assert (log.last()["cause"], log.last()["path"]) == ("scope_changed", "prompt_cache_key")


def test_a_new_salt_is_deliberate():
    log = Log()
    for salt in "ab":
        log.openai(chat(SYSTEM, "One?"), 6020, 0, fields={"cache_salt": salt}, **LOCAL)
    assert log.outcomes() == ["cold", "cold"]


def causes_of(log, tmp_path):
    return [(problem["cause"], problem["fix"]) for problem in report(log.write(tmp_path / "log.jsonl"))["problems"]]


@pytest.mark.slow
@pytest.mark.parametrize("owner", [lambda name: {"tenant": name}, lambda name: {"fields": {"cache_salt": name}}])
def test_reading_another_tenants_document_is_bleed(tmp_path, owner):
    log, document = Log(), prose("contract", 3000)
    log.openai(chat(SYSTEM, document), 9010, 0, **owner("acme"), **LOCAL)
    log.openai(chat(SYSTEM, document), 9010, 9008, **owner("globex"), **LOCAL)
    ((cause, fix),) = causes_of(log, tmp_path)
    assert cause == "tenant_bleed"
    assert "cache_salt" in fix
    assert verdict(log.last()) == ("hit", None, None)


def test_a_common_system_prompt_and_a_tenants_own_history_are_not_bleed(tmp_path):
    log = Log()
    log.openai(chat(SYSTEM, prose("acme", 3000)), 9010, 0, tenant="acme", **LOCAL)
    log.openai(chat(SYSTEM, prose("globex", 3000)), 9010, 6000, tenant="globex", **LOCAL)
    log.openai(chat(SYSTEM, prose("globex", 3000), "Yes.", "More?"), 9030, 9008, tenant="globex", **LOCAL)
    assert causes_of(log, tmp_path) == []


@pytest.mark.parametrize(("layout", "read", "outcome"), [("{0} {1} {0}", 3000, "miss"), ("{0} {0} {1}", 3000, "hit")])
def test_geminis_large_units_excuse_a_shortfall_only_where_no_change_explains_it(layout, read, outcome):
    log = Log()
    for clock, cached in (("14:32", 0), ("14:33", read)):
        log.openai(chat(layout.format(prose("half", 3000), clock), "Who?"), 6020, cached, model="gemini-2.5-flash")
    assert log.last()["outcome"] == outcome


def test_a_change_of_upstream():
    log = Log()
    for upstream, said in (("OpenAI", ["One?"]), ("Azure", ["One?", "Yes.", "Two?"])):
        log.openai(chat(SYSTEM, *said), 6020, 0, url="https://openrouter.ai/api/v1/chat/completions")
        log.lines[-1]["response"]["provider"] = upstream
    assert verdict(log.last()) == ("miss", "scope_changed", None)
