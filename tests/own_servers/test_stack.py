"""The one pass over a stack, against a plain LRU at each capacity."""

from collections import OrderedDict, defaultdict
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.whatif.servers.capacity import inferred_capacity
from cachetop.whatif.servers.replicas import runs_on
from cachetop.whatif.servers.trace import curve_of
from cachetop.whatif.simulator.stack import NO_PARENT, Curve, Link, tokens_within

PROMPTS = st.lists(st.lists(st.integers(0, 2), max_size=7), min_size=1, max_size=30)


def plain_lru(prompts, capacity, replicas):
    caches, reads = defaultdict(OrderedDict), []
    for prompt, replica in zip(prompts, replicas, strict=False):
        cache, keys = caches[replica], [tuple(prompt[:end]) for end in range(1, len(prompt) + 1)]
        reads.append(next((at for at, key in enumerate(keys) if key not in cache), len(keys)))
        for key in reversed(keys):
            cache[key] = cache.pop(key, None)
        while len(cache) > capacity:
            cache.popitem(last=False)
    return reads


def links_of(prompts):
    first, links = {}, []
    for at, prompt in enumerate(prompts):
        senders = [first.setdefault(tuple(prompt[:end]), at) for end in range(1, len(prompt) + 1)]
        earlier = [each for each in senders if each < at]
        links.append(Link(earlier[-1] if earlier else NO_PARENT, len(earlier), len(prompt)))
    return links


@given(PROMPTS, st.integers(0, 25), st.lists(st.sampled_from("ab"), min_size=30, max_size=30))
def test_each_request_reads_what_an_lru_on_its_replica_holds(prompts, capacity, replicas):
    runs = runs_on(replicas[: len(prompts)], links_of(prompts))
    expected = plain_lru(prompts, capacity, replicas)
    assert [tokens_within(each, capacity) for each in runs] == expected
    assert Curve(run for each in runs for run in each).at(capacity) == sum(expected)


@given(PROMPTS, st.integers(0, 25))
def test_a_trace_whose_ids_recur_anywhere_matches_only_from_the_start(prompts, capacity):
    curve = curve_of([(len(each) * 4, each) for each in prompts], 4)
    assert curve.at(capacity * 4) == 4 * sum(plain_lru(prompts, capacity, "a" * 30))


@given(PROMPTS, st.integers(7, 25))
def test_an_inferred_capacity_gives_the_same_reads_and_is_never_too_high(prompts, capacity):
    reads = plain_lru(prompts, capacity, "a" * 30)
    runs = runs_on("a" * len(prompts), links_of(prompts))
    found = inferred_capacity(runs, reads, max(map(len, prompts)))
    assert [tokens_within(each, found.tokens) for each in runs] == reads
    assert found.tokens <= capacity
    assert not found.is_disproved


def test_a_partial_block_takes_a_whole_ones_room_and_reads_only_its_tokens():
    curve = curve_of([(5, [1, 2]), (1, [3]), (5, [1, 2])], 4)
    assert [curve.at(capacity) for capacity in (4, 8, 12, None)] == [0, 4, 5, 5]


@pytest.mark.parametrize(("lost_from", "is_lower_bound"), [(1149, False), (1150, True)])
def test_a_capacity_is_known_only_with_a_loss_near_it(lost_from, is_lower_bound):
    found = inferred_capacity([[(900, 100)], [(lost_from, 100)]], [100, 0], 100)
    assert (found.tokens, found.is_lower_bound) == (1000, is_lower_bound)


@pytest.mark.parametrize(("depth", "read", "is_disproved"), [(9000, 100, False), (9000, 101, True), (1399, 101, False)])
def test_reads_far_beyond_a_capacity_disprove_it(depth, read, is_disproved):
    runs = [[(0, 1000)], [(1000, 5000)], [(depth, read)]]
    assert inferred_capacity(runs, [1000, 0, read], 100).is_disproved is is_disproved


def test_a_long_conversation_beside_a_shared_opening_needs_no_recursion():
    fresh = count(10**6)
    prompts = [[0, *range(1, turn + 2)] if turn % 2 else [0, next(fresh)] for turn in range(3000)]
    assert curve_of([(len(each), each) for each in prompts], 1).at(None) == 1500 + sum(range(3, 3000, 2))
