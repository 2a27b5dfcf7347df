"""Hands a call's tags and its calling line on to the threads, pool jobs and tasks that do the work."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any

from cachetop.collectors.capture.hook.call_site import STARTED_AT, own_line, pool_job

Tags = tuple[tuple[str, str], ...]


class TagBlock:
    """The tags of one `with tag(...)`, or of one pool job."""

    def __init__(self, tags: Tags) -> None:
        self.tags, self.has_ended = tags, False


open_blocks: ContextVar[tuple[TagBlock, ...]] = ContextVar("cachetop_tags", default=())
"""The outermost first. A task has a copy, and so keeps their tags after they end."""
_starters_blocks: ContextVar[tuple[TagBlock, ...]] = ContextVar("cachetop_starters_tags", default=())
"""Those in which this thread was started. They lapse as they end, since a worker goes on to serve other callers."""


def current_tags() -> Tags:
    """Those that a call made here and now has. Of two with one name, the later holds."""
    return tuple(pair for block in _blocks_in_force() for pair in block.tags)


def _blocks_in_force() -> tuple[TagBlock, ...]:
    return (*(block for block in _starters_blocks.get() if not block.has_ended), *open_blocks.get())


def with_labels(earlier: Tags, labels: Mapping[str, object]) -> Tags:
    """Adds or replaces labels, as text. None leaves a label as it was."""
    given = {name: value for name, value in labels.items() if value is not None}
    texts = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in given.items()}
    return tuple((dict(earlier) | texts).items())


def _run_thread(blocks: tuple[TagBlock, ...], run: Callable[[], object]) -> None:
    _starters_blocks.set(blocks)
    open_blocks.set(())  # Where threads inherit the context, they would keep these for life.
    run()


def _run_job(tags: Tags, line: str | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    block, earlier = TagBlock(tags), getattr(pool_job, "started_at", None)
    own, inherited = open_blocks.set((block,) if tags else ()), _starters_blocks.set(())
    pool_job.started_at = line
    try:
        return function(*args, **kwargs)
    finally:
        pool_job.started_at, block.has_ended = earlier, True
        open_blocks.reset(own)
        _starters_blocks.reset(inherited)


@cache
def carry_into_threads() -> None:
    """Tasks inherit context variables and threads do not, so hand over the tags, and nothing else of the context.

    A plain thread gets no calling line: it may be a worker that goes on to serve other callers.
    """
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(start)
    def start_tagged(thread: Any) -> None:
        if blocks := _blocks_in_force():
            thread.run = partial(_run_thread, blocks, thread.run)
        start(thread)

    @wraps(submit)
    def submit_tagged(pool: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not any(kind.__name__ == "InterpreterPoolExecutor" for kind in type(pool).__mro__):  # It pickles its jobs.
            job = partial(_run_job, current_tags(), own_line(), job)
        # The tags belong to the job: a worker started for it goes on to serve others.
        return _run_job((), None, submit, pool, job, *args, **kwargs)

    threading.Thread.start = start_tagged  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_tagged  # type: ignore[method-assign]


def carry_into_tasks(loop_class: Any) -> None:
    """Makes each new task remember the line that started it, since frameworks call models from tasks of their own."""
    create_task = loop_class.create_task

    @wraps(create_task)
    def create_and_note(*args: Any, **options: Any) -> Any:
        task = create_task(*args, **options)
        with suppress(AttributeError):  # A task factory may make anything.
            setattr(task, STARTED_AT, own_line())
        return task

    loop_class.create_task = create_and_note
