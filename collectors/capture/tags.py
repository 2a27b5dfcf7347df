"""The session and tenant that the calling code is working for."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any, NamedTuple


class Tags(NamedTuple):
    session: str | None = None
    tenant: str | None = None


_NO_TAGS = Tags()
current_tags: ContextVar[Tags] = ContextVar("cachetop_tags", default=_NO_TAGS)


@contextmanager
def tag(*, session: str | None = None, tenant: str | None = None) -> Iterator[None]:
    """Label the calls made inside the block, and in the tasks, threads and pool jobs that it starts.

    Blocks nest: what the inner one leaves out, it takes from the outer.
    """
    _carry_into_threads()
    outer = current_tags.get()
    token = current_tags.set(
        Tags(
            outer.session if session is None else str(session),
            outer.tenant if tenant is None else str(tenant),
        )
    )
    try:
        yield
    finally:
        try:
            current_tags.reset(token)
        except ValueError:  # Web frameworks enter and leave a generator's block in different contexts.
            current_tags.set(outer)


def _call_with(tags: Tags, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = current_tags.set(tags)
    try:
        return function(*args, **kwargs)
    finally:
        current_tags.reset(token)


@cache
def _carry_into_threads() -> None:
    """Tasks inherit context variables and threads do not, so hand over the tags, and nothing else."""
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(start)
    def start_tagged(thread: Any) -> None:
        if (tags := current_tags.get()) != _NO_TAGS:
            thread.run = partial(_call_with, tags, thread.run)
        start(thread)

    @wraps(submit)
    def submit_tagged(pool: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if (tags := current_tags.get()) != _NO_TAGS:
            job = partial(_call_with, tags, job)
        # The tags belong to the job: a worker started for it goes on to serve others.
        return _call_with(_NO_TAGS, submit, pool, job, *args, **kwargs)

    threading.Thread.start = start_tagged  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_tagged  # type: ignore[method-assign]
