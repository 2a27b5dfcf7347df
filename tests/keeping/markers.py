"""Plants a marker in the strings of a log, and looks for it wherever cachetop could have left it."""

import base64
import json
import re
import sqlite3
from contextlib import closing, suppress
from copy import deepcopy

from cachetop.collectors.formats.common.base import Context
from cachetop.collectors.formats.search import read_record
from cachetop.history.tables.texts import unpacked

MARK = "zqx"
_FOUND = re.compile(rf"{MARK}(\d+)x".encode())
_ID = r"(?:^|[._/-])(?:uu)?id$|[a-z](?:Id|ID|Uuid|UUID)$|^id$"
_NAMES = re.compile(
    "|".join(
        [
            _ID,
            "(?i:model(?:_?name|_?alias|version)?|service(?:.name)?|version|host.name|effort|subagent_type)$",
            r"^labels/|(?:^|/)(?:key|url|region|serviceName|scope/name|trees/\d+/uri)$|Session-Id$",
            r"^(?:message/|payload/|row/event_json/|\$set/messages/\d+/)?(?:type|timestamp)$|event.name$",
        ]
    )
)
"""What the design keeps, by the path to it: ids, models, services, labels, JSON keys and the address of an API.

A record's own kind and time are no text either: a warning names a kind that is new to us.
"""
_OF_TOOLS = re.compile(r"(?:tools/\d+|content/\d+|output/\d+|toolCalls/\d+|functionCall|payload|event)/name$|toolName$")
_FREE_FORM = re.compile(r"/(?:input|args|arguments|variables|made_up|source)/(?!\d)")


def strings_of(log):
    """The path to each string that is no name. JSON within a string is looked into."""
    for number, record in enumerate(log):
        for path, words in _paths(record, (number,), ""):
            if _FREE_FORM.search(words) or not (_NAMES.search(words) or _OF_TOOLS.search(words)):
                yield path


def planted(log, paths, space):
    """The nth path's marker has the number n."""
    log = deepcopy(log)
    for number, path in enumerate(paths):
        log = _with_marker(log, path, f"{space}{MARK}{number}x")
    return log


def harmless(log, paths):
    """Those that can all have a marker with no call becoming unreadable."""
    chosen, whole = [], calls_in(log)
    assert whole
    for path in paths:
        if calls_in(planted(log, [path], " ")) == whole:
            chosen.append(path)
    return chosen


def calls_in(log):
    context, calls = Context(path="log.jsonl"), []
    for record in log:
        with suppress(ValueError):
            calls += read_record(json.dumps(record).encode(), context) or []
    return [(bool(call.prompt), len(call.details.additions)) for call in calls], len(context.sessions)


def markers_in(data):
    return {int(number) for number in _FOUND.findall(data)}


def readable(value):
    """The bytes of a stored value, and all that is packed or encoded within them."""
    data = bytes(value) if isinstance(value, bytes | memoryview) else str(value).encode()
    inner = []
    with suppress(Exception):
        inner.append(unpacked(data))
    for encoded in re.findall(rb'"(?:cursor|reading)":"([^"]*)"', data):
        inner.append(base64.b64decode(encoded))
    return b"\n".join([data, *map(readable, inner)])


def rows_of(database):
    with closing(sqlite3.connect(database)) as connection:
        tables = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return [row for table in tables for row in connection.execute(f"SELECT * FROM {table}")]


def everything_in(folder):
    """Every byte of every file, and every value of every database."""
    files = [readable(path.read_bytes()) for path in folder.rglob("*") if path.is_file()]
    return b"\n".join(
        [*files, *(readable(each) for path in folder.glob("*.db") for row in rows_of(path) for each in row)]
    )


def _paths(value, path, words):
    if isinstance(value, str):
        if (inner := _json_in(value)) is None:
            yield path, words
        else:
            yield from _paths(inner, path, words)
    elif isinstance(value, dict) and value.keys() == {"key", "value"}:  # An attribute of OTLP.
        for found, inner in _paths(value["value"], (*path, "value"), ""):
            yield found, "tools/0/name" if "tool" in value["key"] and inner.endswith("name") else value["key"]
    elif isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _paths(value[key], (*path, key), f"{words}/{key}".lstrip("/"))


def _json_in(text):
    with suppress(ValueError):
        return json.loads(text) if text[:1] in "[{" else None


def _with_marker(value, path, marker):
    if isinstance(value, str) and path:
        return json.dumps(_with_marker(json.loads(value), path, marker))
    if isinstance(value, str):
        # The last part of an agent's folder names its project, which is a service.
        return value.replace("/home/a/shop", f"/home/{marker}/shop") if value == "/home/a/shop" else value + marker
    value[path[0]] = _with_marker(value[path[0]], path[1:], marker)
    return value
