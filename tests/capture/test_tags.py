import asyncio
import contextvars
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic

import cachetop
from tests.capture.support import ASK, spooled


def tags():
    return [(record.get("session"), record.get("tenant")) for record in spooled()]


def test_blocks_nest_and_end(client):
    with cachetop.tag(session="s", tenant="acme"):
        with cachetop.tag(session=7):
            client.messages.create(**ASK)
        stream = client.messages.create(**ASK, stream=True)
    list(stream)
    client.messages.create(**ASK)
    assert tags() == [("7", "acme"), ("s", "acme"), (None, None)]


def test_threads_keep_their_own_session_and_take_their_starters_tenant(client):
    all_inside = threading.Barrier(4)

    def serve(name):
        with cachetop.tag(session=name):
            all_inside.wait()
            client.messages.create(**ASK, system=name)

    threads = [threading.Thread(target=serve, args=(name,)) for name in "abcd"]
    with cachetop.tag(tenant="acme"):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert sorted(tags()) == [(name, "acme") for name in "abcd"]
    assert all(record["session"] == record["request"]["system"] for record in spooled())


def test_a_long_lived_worker_loses_each_tag_when_its_block_ends(client):
    jobs = queue.Queue()

    def work():
        while jobs.get():
            client.messages.create(**ASK)
            jobs.task_done()

    def serve():
        jobs.put(True)
        jobs.join()

    worker = threading.Thread(target=work)
    with cachetop.tag(session="outer"):
        with cachetop.tag(tenant="first"):
            worker.start()
            serve()
        serve()
    with cachetop.tag(tenant="second"):
        serve()
    jobs.put(False)
    worker.join()
    assert tags() == [("outer", "first"), ("outer", None), (None, None)]


def test_a_pool_job_and_its_own_thread_keep_the_tags_after_the_block(client):
    has_ended = threading.Event()

    def job():
        has_ended.wait()
        client.messages.create(**ASK)
        thread = threading.Thread(target=client.messages.create, kwargs=ASK)
        thread.start()
        thread.join()

    with ThreadPoolExecutor(1) as pool:
        with cachetop.tag(tenant="acme"):
            pool.submit(job)
        has_ended.set()
    assert tags() == [(None, "acme")] * 2


async def test_a_task_keeps_the_tags_after_the_block(options):
    async with cachetop.watch(anthropic.AsyncAnthropic(**options)) as client:
        with cachetop.tag(tenant="acme"):
            task = asyncio.create_task(client.messages.create(**ASK))
        await task
    assert tags() == [(None, "acme")]


def test_a_pools_worker_takes_the_tags_of_each_job(client):
    with ThreadPoolExecutor(1) as pool:
        for tenant in ("first", "second"):
            with cachetop.tag(tenant=tenant):
                pool.submit(client.messages.create, **ASK).result()
        pool.submit(client.messages.create, **ASK).result()
    assert tags() == [(None, "first"), (None, "second"), (None, None)]


async def test_tasks_keep_their_own(options):
    async def serve(name):
        with cachetop.tag(session=name):
            await asyncio.sleep(0)
            await client.messages.create(**ASK, system=name)

    async with cachetop.watch(anthropic.AsyncAnthropic(**options)) as client:
        with cachetop.tag(tenant="acme"):
            await asyncio.gather(*map(serve, "abcd"))
    assert sorted(tags()) == [(name, "acme") for name in "abcd"]
    assert all(record["session"] == record["request"]["system"] for record in spooled())


def test_a_block_may_end_in_another_context_than_it_began(client):
    block = cachetop.tag(session="s")
    contextvars.copy_context().run(block.__enter__)
    block.__exit__(None, None, None)
    client.messages.create(**ASK)
    assert tags() == [(None, None)]
