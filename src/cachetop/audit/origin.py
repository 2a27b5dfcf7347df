"""From byte to source line: which line of a project wrote the span of a prompt that changed."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from cachetop.audit import files, templates
from cachetop.audit.flow import Flow, find_flows
from cachetop.audit.syntax import Node, Unreadable
from cachetop.audit.templates import Side, Text
from cachetop.domain.prompts.prompt import shared_length
from cachetop.errors import CachetopError

_TEXT_SUFFIXES = (
    ".txt", ".md", ".mdx", ".prompt", ".prompty", ".j2", ".jinja", ".jinja2", ".tmpl", ".tpl", ".template",
    ".hbs", ".handlebars", ".mustache", ".ejs", ".liquid", ".njk", ".xml", ".yaml", ".yml", ".toml",
    ".json",
)  # fmt: skip
_CONVINCING = 10  # characters of constant text that need no other evidence
_SUGGESTIVE = 3  # and those that count where the flow analysis agrees
_SHORT_MATCHES = 10
_LONG_VALUE = 80  # past this much prompt, a constant that is not found may lie beyond a long value
_NEARLY = 0.75  # of the best match, from which the text alone does not decide
_VOLATILE = re.compile(r"(?:now|today|time|uuid\w*|random\w*|new Date)\(", re.IGNORECASE)
_OUTPUT = re.compile(r"\b(?:print|console\.\w+|log\w*\.\w+)\(")
_EVIDENCE = {
    "hole": "This line puts a value into the constant text that stands beside the change.",
    "edit": "The change lies inside this constant text, which suggests that it was edited.",
}


@dataclass(frozen=True)
class Origin:
    """A line of source, and how it was found."""

    note: str  # the evidence, or why there is no answer
    place: str | None = None  # such as "prompts.py:12", relative to the root
    code: str | None = None  # that line


class _File:
    def __init__(self, path: Path, root: Path) -> None:
        self.path, self.name = path, path.relative_to(root).as_posix()
        self.source = files.read(path)

    @cached_property
    def lines(self) -> list[str]:
        return self.source.split("\n")

    @cached_property
    def module(self) -> list[Node]:
        with suppress(Unreadable):
            return files.parse(self.path, self.source)
        return []

    @cached_property
    def flows(self) -> set[Flow]:
        with suppress(Unreadable):
            return find_flows(self.module)
        return set()

    def templates(self) -> list[list[Text | int]]:
        if self.path.suffix.lower() in files.CODE_SUFFIXES:
            return list(templates.templates(self.module))
        # JSON, YAML and TOML escape their strings.
        text = re.sub(r'\\[nrt]|\\(?=")', "", self.source)
        return [[Text(text, 1, len(self.lines))]]

    def rules_out(self, line: int, before: str, after: str) -> bool:
        """Every value written on this line stands beside text that the prompt does not have."""
        seams = (seam for template in self.templates() for seam in templates.seams(template, self.lines))
        fits = [seam.fit(before, after) for seam in seams if seam.is_hole and seam.line() == line]
        return bool(fits) and all(left.is_contradicted or right.is_contradicted for left, right in fits)

    def origin(self, line: int, note: str) -> Origin:
        return Origin(note, f"{self.name}:{line}", self.lines[line - 1].strip())


@dataclass(frozen=True)
class _Match:
    file: _File
    line: int
    kind: Literal["hole", "edit", "edge"]
    left: Side
    right: Side

    @property
    def place(self) -> str:
        return f"{self.file.name}:{self.line}"

    @property
    def flows(self) -> list[Flow]:
        """Those that pass through its line."""
        return [flow for flow in self.file.flows if self.line in (flow.taint.written_at, flow.taint.line)]

    @property
    def matched(self) -> int:
        return self.left.matched + self.right.matched

    @property
    def is_contradicted(self) -> bool:
        return self.left.is_contradicted or self.right.is_contradicted

    @property
    def is_convincing(self) -> bool:
        return self.matched >= _CONVINCING * (3 if self.is_contradicted else 1)

    def is_hidden_by(self, other: "_Match") -> bool:
        """The other's constant stands between ours and the change."""
        sides = ((self.left, other.left), (self.right, other.right))
        return any(theirs.gap < theirs.reach <= ours.gap for ours, theirs in sides)


@dataclass(frozen=True)
class _Caller:
    file: _File
    line: int

    def sends(self, flow: Flow) -> bool:
        return flow.line <= self.line <= flow.end_line

    def names(self, other: _File) -> bool:
        return other.path.stem in self._words

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"[\w-]+", self.file.source))


def find_origin(root: Path, *, before: str, after: str, call_site: str | None) -> Origin:
    """`before` and `after` are the unchanged text on each side of the span. `call_site` is `file:line`."""
    if not root.exists():
        raise CachetopError(f"{root}: no such file or folder")
    project = list(_read(root))
    caller = _caller(project, call_site)
    matches = _credible(list(_matches(project, before, after)), caller)
    if exact := _best([match for match in matches if match.kind != "edge"]):
        return _choose(exact, caller)
    edges = _best(matches)
    return _from_flows(caller, edges, before, after) or _from_edges(edges, root)


def _read(root: Path) -> Iterator[_File]:
    is_folder = root.is_dir()
    for path in files.files_under(root, files.CODE_SUFFIXES + _TEXT_SUFFIXES) if is_folder else [root]:
        with suppress(Unreadable):
            yield _File(path, root if is_folder else root.parent)


def _caller(project: list[_File], call_site: str | None) -> _Caller | None:
    """The program may have run under another root, so the file is the one whose path ends most alike."""
    recorded, _, line = (call_site or "").replace("\\", "/").rpartition(":")
    ending = tuple(reversed(recorded.split("/")))
    shared = {file: shared_length(ending, file.path.absolute().parts[::-1]) for file in project}
    longest = max(shared.values(), default=0)
    found = [file for file in project if shared[file] == longest > 0]
    return _Caller(found[0], int(line)) if len(found) == 1 and line.isdecimal() else None


def _matches(project: list[_File], before: str, after: str) -> Iterator[_Match]:
    words = set(re.findall(r"[^\W\d]{2,}", f"{before} {after}"))
    for file in project:
        if any(word in file.source for word in words):
            for template in file.templates():
                yield from _matches_in(file, template, before, after)


def _matches_in(file: _File, template: list[Text | int], before: str, after: str) -> Iterator[_Match]:
    for seam in templates.seams(template, file.lines):
        left, right = seam.fit(before, after)
        sides = ((left, before), (right, after))
        is_refuted = any(side.is_contradicted and len(prompt) < _LONG_VALUE for side, prompt in sides)
        if left.matched + right.matched >= _SUGGESTIVE and not is_refuted:
            yield _Match(file, seam.line(), "hole" if seam.is_hole else "edge", left, right)
    for piece in template:
        if isinstance(piece, Text) and (edit := templates.edit_in(piece, before, after, file.lines)):
            line, left, right = edit
            yield _Match(file, line, "edit", left, right)


def _credible(matches: list[_Match], caller: _Caller | None) -> list[_Match]:
    """A short match needs other evidence. Finding it is slow, so only those that could win are tried."""
    convincing = [match for match in matches if match.is_convincing]
    rivals = _best([match for match in convincing if match.kind != "edge"])
    short = [
        match
        for match in matches
        if match.kind == "hole"
        and not (match.is_convincing or match.is_contradicted)
        and all(rival.is_hidden_by(match) for rival in rivals)
    ]
    short.sort(key=lambda match: -match.matched)
    return convincing + [match for match in short[:_SHORT_MATCHES] if _is_borne_out(match, caller)]


def _is_borne_out(match: _Match, caller: _Caller | None) -> bool:
    """Flows are followed within one file, so a helper that another file calls needs a sign of its own."""
    line = match.file.lines[match.line - 1]
    is_imported = caller is not None and match.file is not caller.file and caller.names(match.file)
    if (is_imported or _VOLATILE.search(line)) and not _OUTPUT.search(line):
        return True
    return bool(match.flows)


def _best(matches: list[_Match]) -> list[_Match]:
    """One for each place, of those nearest to the change that match most."""
    sound = [match for match in matches if not match.is_contradicted] or matches
    nearest = [one for one in sound if not any(one.is_hidden_by(other) for other in sound)]
    # Where a template fits too, a whole copy of the text is a log or a fixture.
    nearest = [match for match in nearest if match.kind == "hole"] or nearest
    most = max((match.matched for match in nearest), default=0)
    return list({match.place: match for match in nearest if match.matched >= _NEARLY * most}.values())


def _choose(matches: list[_Match], caller: _Caller | None) -> Origin:
    if len(matches) == 1:
        return matches[0].file.origin(matches[0].line, _EVIDENCE[matches[0].kind])
    count = len(matches)
    for reason, holds in _tie_breakers(caller):
        matches = [match for match in matches if holds(match)] or matches
        if len(matches) == 1:
            note = f"The text beside the change fits {count} lines; this one is the likeliest, as {reason}."
            return matches[0].file.origin(matches[0].line, note)
    return _undecided("The text beside the change fits", [match.place for match in matches])


def _tie_breakers(caller: _Caller | None) -> Iterator[tuple[str, Callable[[_Match], bool]]]:
    if caller:
        yield (
            "its value flows into the recorded call",
            lambda match: match.file is caller.file and any(map(caller.sends, match.flows)),
        )
        yield "it is in the file that made the call", lambda match: match.file is caller.file
        yield "the file that made the call names its file", lambda match: caller.names(match.file)
    yield "a volatile value flows from it into a prompt", lambda match: bool(match.flows)


def _from_flows(caller: _Caller | None, edges: list[_Match], before: str, after: str) -> Origin | None:
    """With no template round the change: what the call sends, or what flows in a neighbour's file."""
    flows = [(caller.file, flow) for flow in caller.file.flows if caller.sends(flow)] if caller else []
    scope = "reaches the recorded call"
    if not flows:
        flows = [(edge.file, flow) for edge in edges for flow in edge.file.flows]
        scope = "reaches a prompt in the file with the neighbouring text"
    flows = [(file, flow) for file, flow in flows if not file.rules_out(flow.taint.written_at, before, after)]
    places = {(file, flow.taint.written_at or flow.taint.line): flow for file, flow in flows}
    if len(places) != 1:
        named = [f"{file.name}:{line}" for file, line in places]
        return _undecided("Volatile values enter the prompt at", named) if places else None
    [((file, line), flow)] = places.items()
    note = f"Inferred from data flow: {flow.taint.spelling} is the one volatile value found that {scope}."
    return file.origin(line, note)


def _from_edges(edges: list[_Match], root: Path) -> Origin:
    if not edges:
        return Origin(f"No text or data flow under {root} leads to the change.")
    places = ", ".join(edge.place for edge in edges[:3])
    return Origin(f"The text beside the change is at {places}, with no value in it.")


def _undecided(finding: str, places: list[str]) -> Origin:
    more = f" and {len(places) - 3} more" if len(places) > 3 else ""
    return Origin(f"{finding} {', '.join(sorted(places)[:3])}{more}.")
