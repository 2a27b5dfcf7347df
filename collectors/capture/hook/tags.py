"""`cachetop.tag`, which labels the calls that a block of code makes."""

from collections.abc import Iterator
from contextlib import contextmanager

from cachetop.collectors.capture.hook.carrying import TagBlock, carry_into_threads, open_blocks, with_labels


@contextmanager
def tag(*, session: object = None, tenant: object = None, **labels: object) -> Iterator[None]:
    """Label the calls made inside the block, and in the tasks and pool jobs that it starts.

    A thread that it starts has the tags until the block ends. `session` names a conversation and `tenant` a customer.
    Any other keyword is a label, such as `feature="search"`. Blocks nest: what the inner one leaves out, it takes from
    the outer.
    """
    carry_into_threads()
    outer, block = open_blocks.get(), TagBlock(with_labels((), {"session": session, "tenant": tenant, **labels}))
    token = open_blocks.set((*outer, block))
    try:
        yield
    finally:
        block.has_ended = True
        try:
            open_blocks.reset(token)
        except ValueError:  # Web frameworks enter and leave a generator's block in different contexts.
            open_blocks.set(outer)
