"""The prompt map as rows of cells. Each class of token has its own glyph, so colour is never the only signal."""

from typing import NamedTuple

from rich.text import Text

from cachetop.explain.postmortem.model import Gauge, Postmortem, Section
from cachetop.explain.wording import plural, short_count
from cachetop.history.reading.results import JudgedCall

_SECTION_GAP = 1
_TOOL_GROUPS_SHOWN = 6


class _Band(NamedTuple):
    name: str
    glyph: str
    style: str
    tokens: int


def _bands(record: JudgedCall) -> list[_Band]:
    """In the order in which they lie in the prompt. Lost tokens were paid as writes first."""
    write, uncached = record.write or 0, record.uncached or 0
    lost = min(record.lost, write + uncached) if record.outcome == "miss" else 0
    rewritten = min(lost, write)
    bands = (
        _Band("read", "█", "green", record.read or 0),
        _Band("written again" if rewritten == lost else "paid again", "▓", "red", lost),
        _Band("written", "▒", "yellow", write - rewritten),
        _Band("uncached", "░", "blue", uncached - (lost - rewritten)),
    )
    return [band for band in bands if band.tokens > 0]


def map_rows(post: Postmortem, width: int) -> list[Text]:
    """Section names, the bar, and the marks below it."""
    record, bands = post.record, _bands(post.record)
    if not bands or record.outcome == "unreported":
        return []
    sections = post.map.sections or (Section("prompt", 0, record.prompt),)
    about = "~" if post.map.sections else ""
    labels = [f"{each.name} {about}{short_count(each.end - each.start)}" for each in sections]
    names, bar, marks = Text(), Text(), Text()
    for section, name, cells in zip(sections, labels, _widths(sections, labels, width), strict=True):
        names.append(name.ljust(cells + _SECTION_GAP), "bold")
        step = (section.end - section.start) / cells
        for cell in range(cells):
            band = _band_at(bands, section.start + (cell + 0.5) * step)
            bar.append(band.glyph, band.style)
        bar.append(" " * _SECTION_GAP)
        marks.append_text(_marks(post, section, cells))
    for row in (names, bar, marks):
        row.rstrip()
    return [names, bar, marks] if marks else [names, bar]


def legend(post: Postmortem) -> list[Text]:
    """What each glyph of the map stands for, with its tokens."""
    if post.record.outcome == "unreported":
        return []
    parts = [Text.assemble((band.glyph, band.style), f" {band.tokens:,} {band.name}") for band in _bands(post.record)]
    if post.map.breakpoints:
        parts.append(Text.assemble(("◆", "cyan"), " breakpoint"))
    if post.map.broke_at is not None:
        parts.append(Text.assemble(("✗", "bold red"), " first difference"))
    return parts


def tool_group_names(post: Postmortem) -> list[str]:
    """The largest groups of tools, such as `mcp shop: 2 tools, ~1.2k`."""
    groups = post.map.tool_groups
    names = [f"{each.name}: {plural(each.tools, 'tool')}, ~{short_count(each.tokens)}" for each in groups]
    more = [f"and {len(names) - _TOOL_GROUPS_SHOWN} more"] if len(names) > _TOOL_GROUPS_SHOWN else []
    return names[:_TOOL_GROUPS_SHOWN] + more


def gauge_rows(gauge: Gauge, width: int) -> list[Text]:
    """Two bars to one scale."""
    name_width, figure_width = max(len(bar.name) for bar in gauge), max(len(bar.spelled) for bar in gauge)
    cells = max(8, width - name_width - figure_width - 3)
    longest = max(each.amount for each in gauge) or 1
    return [
        Text.assemble(
            (each.name.ljust(name_width + 2), "dim"),
            (glyph * max(1, round(cells * each.amount / longest)), style),
            (f" {each.spelled}", "bold"),
        )
        for each, glyph, style in zip(gauge, "━═", ("red", "cyan"), strict=True)
    ]


def _widths(sections: tuple[Section, ...], labels: list[str], width: int) -> list[int]:
    """In proportion, but never narrower than the label."""
    spare = max(0, width - sum(len(label) + _SECTION_GAP for label in labels))
    total = sum(each.end - each.start for each in sections) or 1
    return [
        len(label) + spare * max(0, each.end - each.start) // total
        for each, label in zip(sections, labels, strict=True)
    ]


def _band_at(bands: list[_Band], token: float) -> _Band:
    for band in bands:
        token -= band.tokens
        if token < 0:
            return band
    return bands[-1]


def _marks(post: Postmortem, section: Section, cells: int) -> Text:
    row = [Text(" ")] * (cells + _SECTION_GAP)
    size = max(1, section.end - section.start)
    for token in post.map.breakpoints:
        if section.start < token <= section.end:
            row[(token - 1 - section.start) * cells // size if token < section.end else cells - 1] = Text("◆", "cyan")
    if (broke_at := post.map.broke_at) is not None and section.start <= broke_at < section.end:
        row[(broke_at - section.start) * cells // size] = Text("✗", "bold red")
    return Text().join(row)
