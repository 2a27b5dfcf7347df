"""From byte to source line: which line, of a project or of its framework, wrote the text that changed."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cachetop.audit import files, installed, templates
from cachetop.audit.adjoining import Side, squeezed
from cachetop.audit.syntax import Unreadable
from cachetop.explain.advice.switches import SWITCHES, Switches

_SUFFIXES = (
    *files.CODE_SUFFIXES, ".txt", ".md", ".mdx", ".prompt", ".prompty", ".j2", ".jinja", ".jinja2", ".tmpl", ".tpl",
    ".template", ".hbs", ".handlebars", ".mustache", ".ejs", ".liquid", ".njk", ".xml", ".yaml", ".yml", ".toml",
    ".json",
)  # fmt: skip
CONVINCING = 10  # adjoining characters; fewer, such as "is" or "time:", stand in many unrelated strings
SHORTEST_LABEL = 3  # characters, as in "ID:", which count where they open a sentence of the prompt
BEYOND_DOUBT = 30  # characters, for an edit, and where the other literal may lie beyond a long value
LONG_VALUE = 80  # characters of prompt, past which a literal that is not found may lie further out
_NEARLY = 0.75  # of the best match, from which the text alone does not decide
_LONGEST_EDIT = 400  # characters
_OUTPUT = re.compile(r"\b(?:print|console\.\w+|log\w*\.\w+|raise \w+|throw new \w+)\(\s*f?[\"'`]")
_IMPORT = re.compile(r"(?:from |import |require\()[\"']?@?(\w+)")


class Origin(NamedTuple):
    """A line of source, and how it was found."""

    note: str  # the evidence, or why there is no answer
    place: str | None = None  # such as "prompts.py:12"; a list, where a framework has the line several times
    code: str | None = None
    is_library: bool = False


class _File(NamedTuple):
    path: Path
    root: Path
    source: str
    package: str | None  # or else it is the project's own


class _Match(NamedTuple):
    file: _File
    line: int
    code: str
    left: range
    right: range
    is_edit: bool

    def beats(self, other: "_Match") -> bool:
        """On a side where both have a literal, ours stands nearer to the change, or we match clearly more."""
        is_longer = len(other.left) + len(other.right) < _NEARLY * (len(self.left) + len(self.right))
        return any(
            ours.stop <= theirs.start or (is_longer and ours.start < theirs.stop)
            for ours, theirs in ((self.left, other.left), (self.right, other.right))
            if min(len(ours), len(theirs)) >= SHORTEST_LABEL
        )


def find_origin(root: Path, *, before: str, after: str, call_site: str | None, framework: str | None) -> Origin:
    """`before` and `after` are the unchanged text on each side of the span. `call_site` is `file:line`."""
    caller = (call_site or "").replace("\\", "/").rpartition(":")[0]
    left, right, edit = Side(before, is_before=True), Side(after, is_before=False), _edit_pattern(before, after)
    project = list(_read(root, root if root.is_dir() else root.parent, None))
    # A log may name no framework, so those that the project imports count too.
    code = [file.source for file in project if file.path.suffix in files.CODE_SUFFIXES]
    imported = {name for source in code for name in _IMPORT.findall(source)}
    packages = sorted(filter(None, {framework, installed.package_of(caller), *(imported & SWITCHES.keys())}))
    searched = _holding(project, left, right, SHORTEST_LABEL)
    for name in packages:
        for site, path in installed.find(name, root, caller):
            searched += _holding(_read(path, site, name), left, right, CONVINCING)
    once = {file.path.resolve(): file for file in searched}.values()
    option = next((option for name in packages for option in _options(name, left)), "")
    matches = _best([match for file in once for match in _matches(file, left, right, edit)], has_option=bool(option))
    if matches:
        return _answer(matches, option)
    if option:
        return Origin(f"{option} Its line was not found.", is_library=True)
    return Origin(f"No line under {root} puts a value beside literal text that adjoins the change.")


def _read(path: Path, root: Path, package: str | None) -> Iterator[_File]:
    for file in files.files_under(path, _SUFFIXES) if path.is_dir() else [path]:
        with suppress(Unreadable):
            yield _File(file, root, files.read(file), package)


def _holding(candidates: Iterable[_File], left: Side, right: Side, length: int) -> list[_File]:
    """Parsing is slow, so only the files that have some of the text beside the change go on."""

    def plain(text: str) -> str:
        return "".join(text.replace("\\n", "").split()).translate(dict.fromkeys(map(ord, "{}\\")))

    openings = set(map(plain, left.openings(length) | right.openings(length)))
    return [file for file in candidates if any(map(plain(file.source).__contains__, openings))]


def _edit_pattern(before: str, after: str) -> re.Pattern[str]:
    """Finds a literal with the text of both sides. At an end of the prompt, it must go on into the change."""
    lead, follow = (
        r"[\s{}]*".join(map(re.escape, end)) for end in (squeezed(before)[-CONVINCING:], squeezed(after)[:CONVINCING])
    )
    first = "" if lead and follow else r"[^\s\0]"
    lead, follow = lead or "^", follow or r"\s*(?:\0|$)"
    return re.compile(rf"{lead}(?=\s*+({first}[^\0]{{0,{_LONGEST_EDIT}}}?){follow})")


def _matches(file: _File, left: Side, right: Side, edit: re.Pattern[str]) -> Iterator[_Match]:
    lines = file.source.split("\n")
    with suppress(Unreadable):
        for template in templates.templates(file.path, file.source):
            for is_edit, gaps in ((False, templates.holes(template)), (True, templates.edits(template, edit))):
                for gap in gaps:
                    ends = left.adjoining(gap.left), right.adjoining(gap.right)
                    if any(ends) and _is_convincing(gap, left, right, is_edit=is_edit):
                        line = gap.line(lines)
                        if not _OUTPUT.search(lines[line - 1]):
                            yield _Match(file, line, lines[line - 1].strip(), *ends, is_edit)


def _is_convincing(gap: templates.Gap, left: Side, right: Side, *, is_edit: bool) -> bool:
    label = left.adjoining(gap.left)
    matched = len(label) + len(right.adjoining(gap.right))
    if lacking := [side for side, literal in ((left, gap.left), (right, gap.right)) if side.lacks(literal)]:
        return not is_edit and matched >= BEYOND_DOUBT and len(lacking[0]) >= LONG_VALUE
    if is_edit:
        return matched >= BEYOND_DOUBT
    return matched >= CONVINCING or (len(label) >= SHORTEST_LABEL and left.opens_sentence(label))


def _best(matches: list[_Match], *, has_option: bool) -> list[_Match]:
    if has_option or not all(one.is_edit for one in matches):  # then a whole copy of the text is a log or a fixture
        matches = [one for one in matches if not one.is_edit]
    matches = [one for one in matches if not any(other.beats(one) for other in matches)]
    # A value may pass through two templates. The one whose words lead up to it is the answer, unless that is only
    # a framework's wrapping round the project's text.
    leading = [one for one in matches if len(one.left) >= SHORTEST_LABEL]
    if has_option or any(not one.file.package for one in leading):
        return leading
    return [one for one in matches if not one.file.package] or leading or matches


def _options(package: str, left: Side) -> Iterator[str]:
    switches = SWITCHES.get(package, Switches(package))
    for added in switches.added_text:
        if left.adjoining(squeezed(added.opening)):
            yield f"{switches.name} adds this text when `{added.keyword}` is true."


def _answer(matches: list[_Match], option: str) -> Origin:
    matches = sorted(matches, key=lambda one: (one.file.package or "", one.file.path, one.line))
    places = list(dict.fromkeys(f"{one.file.path.relative_to(one.file.root).as_posix()}:{one.line}" for one in matches))
    listed = " or ".join(places if len(places) <= 3 else [*places[:2], f"{len(places) - 2} more"])
    file, _, code, _, _, is_edit = matches[0]
    if file.package and all(one.file.package == file.package for one in matches):
        name = SWITCHES.get(file.package, Switches(file.package)).name
        advice = option or ("Its text may have been edited." if is_edit else "Your program may give it the value.")
        note = f"This line is not yours: it is part of {name}, in {file.root}. {advice}"
        return Origin(note, listed, code if all(one.code == code for one in matches) else None, is_library=True)
    if len(places) > 1:
        return Origin(f"The text beside the change may come from {listed}. {option}".strip())
    if is_edit:
        return Origin("The change lies inside this literal text, which suggests that it was edited.", listed, code)
    return Origin("This line's own text adjoins the change.", listed, code)
