"""Counts as tracing tools respell them: by tier, by size and by modality, and with zeros left out."""

import pytest

from tests.formats.logs import at, counts, message, one, otlp, span, warned


def generation(model="gpt-5.5", **details):
    return one(
        {"id": "o", "traceId": "t", "type": "GENERATION", "startTime": at(0), "model": model, "usageDetails": details}
    )


def run(model, **details):
    bill = {"input_tokens": 301_000, "output_tokens": 4, "total_tokens": 301_004, "input_token_details": details}
    extra = {"metadata": {"ls_model_name": model}}
    return {"id": "r", "run_type": "llm", "start_time": at(0), "extra": extra, "outputs": {"usage_metadata": bill}}


@pytest.mark.parametrize("left", [(0, 0), (2310, 4)])
@pytest.mark.parametrize("tier", ["flex", "priority"])
def test_langfuse_names_a_tier_in_its_counts(tier, left):
    """Its handler takes a tier's tokens out of `input` and `output`, or leaves them there too."""
    details = {"input_{}": 310, "input_{}_cache_read": 2000, "input_{}_cache_creation": 300}
    details |= {"output_{}": 1, "output_{}_reasoning": 3}
    call = generation(
        input=left[0], output=left[1], total=2314, **{name.format(tier): n for name, n in details.items()}
    )
    assert (counts(call), call.details.tier) == ((10, 2000, 300, 4), tier)


def test_langfuse_takes_modalities_and_sizes_out_of_the_input():
    details = {"input": 10, "input_audio": 40, "input_over_200k": 50, "input_cache_read": 2000, "output": 4}
    assert counts(generation("gemini-3.8-flash", **details, total=2104)) == (100, 2000, 0, 4)


@pytest.mark.parametrize(
    ("details", "read"),
    [
        ({"cache_read": 200_000, "cache_read_over_200k": 99_000}, 299_000),
        ({"cache_read": 200_001, "cache_read_over_200k": 1}, 200_001),
        ({"cache_read_over_200k": 50_000, "over_200k": 251_000}, 50_000),
    ],
)
def test_langsmiths_sdks_each_split_reads_at_200k_in_their_own_way(details, read):
    (call,), warnings = warned(run("gemini-3.8-flash", **details))
    assert (counts(call), warnings) == ((301_000 - read, read, 0, 4), "")


@pytest.mark.parametrize(("model", "reported"), [("models/Gemini-3.8-flash", True), ("gpt-5.5", False)])
def test_a_wrapper_round_gemini_has_no_count_on_a_miss(model, reported):
    assert one(run(model)).usage.reported is reported


def test_a_messages_response_without_cache_counts_read_nothing_but_two_logged_counts_say_nothing():
    bill = {"input_tokens": 8000, "output_tokens": 5}
    assert one(message(model="Qwen/Qwen3-32B", usage=bill)).usage.reported
    assert not one({"ts": at(0), "model": "Qwen/Qwen3-32B", "usage": bill}).usage.reported


@pytest.mark.parametrize("whole", [{}, {"gen_ai.usage.cache_read.input_tokens": "2000"}])
def test_reads_by_modality_are_parts_of_the_reads(whole):
    parts = {"gen_ai.usage.text.cache_read.input_tokens": "1500", "gen_ai.usage.image.cache_read.input_tokens": "500"}
    (call,), warnings = warned(otlp(span("a", prompt=2010, **parts, **whole)))
    assert (counts(call), warnings) == ((10, 2000, 0, 4), "")
