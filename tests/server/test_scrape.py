import socket
from base64 import b64encode
from unittest.mock import ANY

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.collectors import scrape
from cachetop.collectors.scrape import Scraper
from cachetop.errors import CachetopError
from tests.server.engine import serve_page, vllm_page, vllm_sizes


@pytest.fixture
def server():
    with serve_page(vllm_page((60, 100, [0.2]))) as served:
        yield served


def sample_each(server, *pages):
    scraper = Scraper(server.url)
    for server.page in pages:
        stats = scraper.sample()
    return stats


def sglang_page(prompt, **read_by_source):
    lines = [f'sglang:cached_tokens_total{{model_name="m",cache_source="{k}"}} {v}' for k, v in read_by_source.items()]
    return "\n".join([f'sglang:prompt_tokens_total{{model_name="m"}} {prompt}', *lines, ""])


def test_the_first_sample_sums_every_engine_over_its_life(server):
    stats = sample_each(server, vllm_page((60, 100, [0.2]), (40, 300, [0.4, 0.6])))
    assert stats[:3] == ("vllm", 0.25, pytest.approx(400))


def test_later_samples_count_nothing_twice(server):
    first, second = vllm_page((60, 100, [0.2])), vllm_page((60, 200, [0.2, 0.4]))
    assert sample_each(server, first, first, second)[:3] == ("vllm", 0.3, pytest.approx(300))


@pytest.mark.parametrize(
    ("after", "ratio"),
    [
        (vllm_page((10, 50, [])), 70 / 150),
        (vllm_page((20, 300, [0.2])), 80 / 400),
        (vllm_page((140, 300, [0.2]), created=2.0), 200 / 400),
    ],
    ids=["both fell", "one fell", "neither fell"],
)
def test_a_restart_loses_nothing(server, after, ratio):
    assert sample_each(server, vllm_page((60, 100, [0.2])), after, after).hit_ratio == pytest.approx(ratio)


def test_one_engine_restarts_alone(server):
    before, after = vllm_page((60, 100, []), (0, 100, [])), vllm_page((60, 100, []), (0, 40, []))
    assert sample_each(server, before, after).hit_ratio == 60 / 240


def test_sglang_sums_its_cache_tiers_and_restarts_without_them(server):
    pages = sglang_page(100, device=30, host=10), sglang_page(20), sglang_page(100, device=60)
    assert sample_each(server, *pages)[:3] == ("sglang", 0.5, None)


@pytest.mark.parametrize("page", [vllm_page((0, 0, [])), sglang_page(0), sglang_page(100, device="NaN")])
def test_what_the_server_does_not_say_is_unknown(server, page):
    assert sample_each(server, page)[1:] == (None, None, None, None, ANY)


def test_an_sglang_that_has_had_no_hit_has_no_counter_of_them(server):
    assert sample_each(server, sglang_page(100)).hit_ratio == 0


def test_sglang_counts_streamed_prompts_apart_and_restarts_as_one(server):
    def page(streamed, whole, read):
        lines = [
            f'sglang:prompt_tokens_total{{is_streaming="{k}"}} {v}' for k, v in (("true", streamed), ("false", whole))
        ]
        return "\n".join([*lines, f'sglang:cached_tokens_total{{cache_source="device"}} {read}', ""])

    assert sample_each(server, page(60, 40, 10), page(20, 30, 20)).hit_ratio == 30 / 150


def test_hits_from_an_offloaded_cache_count_too(server):
    external = 'vllm:external_prefix_cache_hits_total{engine="0",model_name="qwen"} 80\n'
    assert sample_each(server, vllm_page((10, 100, [])) + external).hit_ratio == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("page", "sizes"),
    [
        (
            vllm_page((1, 2, [])) + vllm_sizes(block_size=32, kv_cache_size_tokens=16384, num_gpu_blocks=600),
            (32, 16384),
        ),
        (vllm_page((1, 2, [])) + vllm_sizes(block_size=16, num_gpu_blocks=500), (16, 8000)),
        (vllm_page((1, 2, [])) + vllm_sizes(block_size=16, num_gpu_blocks=None), (16, None)),
        (sglang_page(5) + "sglang:page_size 64\nsglang:max_total_num_tokens 9e4\nsglang:page_size_x 1\n", (64, 90_000)),
    ],
    ids=["vllm", "older vllm", "not yet known", "sglang"],
)
def test_the_block_size_and_the_capacity(server, page, sizes):
    stats = sample_each(server, page)
    assert (stats.block, stats.capacity) == sizes


@pytest.mark.parametrize(("path", "asked"), [("", "/metrics"), ("/v1/", "/metrics"), ("/a/b?c=d", "/a/b?c=d")])
def test_the_address_of_the_server_stands_for_its_page(server, path, asked):
    Scraper(server.url + path).sample()
    assert server.seen == [(asked, None)]


def test_a_redirect_is_followed_only_within_the_server(server):
    server.redirects = {"/metrics": "/metrics/"}
    assert Scraper(server.url).sample().hit_ratio == 0.6
    with serve_page() as other:
        server.redirects = {"/metrics": f"{other.url}/metrics"}
        with pytest.raises(CachetopError, match="status 307"):
            Scraper(server.url).sample()
        assert other.seen == []


@pytest.mark.parametrize("query", ["token=secret", "token=secret word"])
def test_credentials_are_never_shown(server, query):
    server.status = 401
    with pytest.raises(CachetopError, match=f"cannot scrape {server.url}/metrics: ") as caught:
        Scraper(server.url.replace("//", "//me:secret@") + f"/metrics?{query}").sample()
    assert "secret" not in str(caught.value)


def test_credentials_are_sent(server):
    Scraper(server.url.replace("//", "//me:p%40ss@")).sample()
    assert server.seen == [("/metrics", f"Basic {b64encode(b'me:p@ss').decode()}")]


@pytest.mark.parametrize("url", ["", "localhost:8000", "file:///secret", "http://", "http://[", "http://me:1/secret@a"])
def test_other_addresses_are_refused(url):
    with pytest.raises(CachetopError, match="http or https URL") as caught:
        Scraper(url)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        ("<html>", "no vLLM or SGLang counters"),
        ("go_goroutines 3\n", "no vLLM or SGLang counters"),
        ("vllm:prefix_cache_hits_total many\n", "text format"),
        ("#" * 2000, "is over"),
    ],
    ids=["html", "another program", "broken", "too large"],
)
def test_a_wrong_page_is_named(server, monkeypatch, page, reason):
    monkeypatch.setattr(scrape, "LARGEST_PAGE", 1000)
    with pytest.raises(CachetopError, match=reason):
        sample_each(server, page)


def test_a_page_cut_short_is_not_a_restart(server):
    server.bytes_withheld = 3
    with pytest.raises(CachetopError, match="cut short"):
        Scraper(server.url).sample()


def test_a_server_that_is_down_or_silent(monkeypatch):
    monkeypatch.setattr(scrape, "TIMEOUT_SECONDS", 0.1)
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        scraper = Scraper(f"http://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(CachetopError, match="connection refused"):
            scraper.sample()
        listener.listen()
        with pytest.raises(CachetopError, match="timed out"):
            scraper.sample()


@given(st.text('{}="\\, a1e-.#\n'))
def test_any_page_gives_a_ratio_or_one_line(server, rest):
    try:
        ratio = sample_each(server, f"vllm:prefix_cache_queries_total 5\nvllm:prefix_cache_hits_total{rest}").hit_ratio
    except CachetopError as error:
        assert "text format" in str(error)
    else:
        assert ratio is None or 0 <= ratio <= 1
