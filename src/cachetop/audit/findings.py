"""Turns the flows in a file into findings: one for each volatile value, with its reason and fix."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cachetop.audit import files
from cachetop.audit.flow import Flow, find_flows
from cachetop.audit.values import Kind

_SILENCER = re.compile(r"(#|//|/\*).*\bcachetop:\s*ignore\b", re.IGNORECASE)
_ONLY_COMMENT = re.compile(r"\s*(#|//|\{?/\*)")
_MOVE_IT = "Send it in the newest message, or after the last cache breakpoint."
_WORDING = {
    Kind.CLOCK: ("A clock reading, {what}, reaches {where}, so the cached prefix changes with time", _MOVE_IT),
    Kind.RANDOM: ("A UUID or random value, {what}, reaches {where}, so the cached prefix never repeats", _MOVE_IT),
    Kind.IDENTITY: ("A user or session id, {what}, reaches {where}, so the cached prefix is not shared", _MOVE_IT),
    Kind.UNSORTED_JSON: (
        "Unsorted JSON from {what} reaches {where}, so equal data can give different bytes",
        "Sort the keys (in Python, sort_keys=True).",
    ),
    Kind.SET_ORDER: (
        "The iteration order of {what} reaches {where}, and it differs between processes",
        "Iterate over sorted(...) instead.",
    ),
    Kind.PER_USER: (
        "A tool list built for each user, from {what}, reaches {where}, so users share no cached prefix",
        "Send everyone the same tools, and check permission when one is called.",
    ),
    Kind.ADDED_TEXT: (
        "{what} puts changing text into {where}, so the cached prefix changes with it",
        "Turn it off, and send that text in the newest message.",
    ),
}


class Finding(NamedTuple):
    """A volatile value, at the line where it comes from."""

    line: int
    kind: Kind
    reason: str
    fix: str


def audit(path: Path) -> list[Finding]:
    """The findings in one source file, by line. Raises `Unreadable` for a file that cannot be read or parsed."""
    source = files.read(path)
    lines = source.split("\n")
    flows = sorted(find_flows(files.parse(path, source)), key=_position)
    findings: dict[tuple[int, Kind], Finding] = {}
    for flow in _without_echoes(flows):
        if not any(_is_silenced(lines, line) for line in (flow.taint.line, flow.taint.written_at, flow.line)):
            findings.setdefault((flow.taint.line, flow.taint.kind), _finding(flow))
    return list(findings.values())


def _position(flow: Flow) -> tuple[int, int, int, str, str]:
    return flow.taint.line, flow.line, flow.taint.kind.value, flow.taint.spelling, flow.section


def _without_echoes(flows: list[Flow]) -> Iterator[Flow]:
    """One tool list is one finding, however many tests shape it, and none if the id itself is in it."""
    covered = {flow.line for flow in flows if flow.section == "tools" and flow.taint.kind is Kind.IDENTITY}
    for flow in flows:
        if flow.taint.kind is not Kind.PER_USER:
            yield flow
        elif flow.line not in covered:
            covered.add(flow.line)
            yield flow


def _is_silenced(lines: list[str], line: int) -> bool:
    """By a comment on the line, or alone on the line above."""
    if not 0 < line <= len(lines):
        return False
    above = lines[line - 2] if line > 1 else ""
    return bool(_SILENCER.search(lines[line - 1]) or (_ONLY_COMMENT.match(above) and _SILENCER.search(above)))


def _finding(flow: Flow) -> Finding:
    taint = flow.taint
    reason, fix = _WORDING[taint.kind]
    where = f"the {flow.section}" + ("" if flow.line == taint.line else f" at line {flow.line}")
    return Finding(taint.line, taint.kind, reason.format(what=taint.spelling, where=where), fix)
