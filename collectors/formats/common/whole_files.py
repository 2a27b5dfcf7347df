"""The kinds of format that are not logs: another program's SQLite database, and a document that is rewritten whole.

Either may report a call again, so each call needs an id that stays the same, and `restated=True` if it can still grow.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cachetop.collectors.formats.common.base import BaseFormat, Context
from cachetop.domain.calls.records import Call

Query = Callable[[str, Sequence[object]], list[Any]]
"""Runs one SELECT with its `?` parameters, and returns the rows as tuples.

It has the function `unzstd(blob)`, which gives NULL for data that is damaged or unpacks to more than a record may hold.
"""


class DatabaseFormat(BaseFormat, frozen=True):
    """A SQLite database that its program may be writing to. It is opened read-only."""

    name: str
    tables: frozenset[str]
    """A database that has all of these is of this format. One database may be of several."""
    read: Callable[[Query, Context], Iterator[list[Call]]]
    """Called whenever the database has changed. It yields the calls that are new, a page at a time.

    Each page is stored together with `Context.memory`, so note there how far you have read before yielding it.
    """
    file_name: str = ""
    """A pattern such as `agent*.db`, by which it is found in a folder. One given as a path may have any name."""


class DocumentFormat(BaseFormat, frozen=True):
    """A file that its program writes again from the top whenever anything in it changes."""

    name: str
    file_name: str
    read: Callable[[bytes, Context], list[Call]]
    """Called with the whole file whenever it has changed. It raises `ValueError` for a half-written one."""
    opening: re.Pattern[bytes] | None = None
    """How its content begins, by which one that is given as a path is known under any name."""
