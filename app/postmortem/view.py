"""A post-mortem for a terminal of any width. Named colours only, so that a theme can map them."""

from collections.abc import Iterable, Iterator

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.table import Table
from rich.text import Text

from cachetop.app.postmortem import bars
from cachetop.app.postmortem.glyphs import hex_rows, quoted, step_title
from cachetop.domain.prompts.prompt import shared_length
from cachetop.explain.postmortem.model import Excerpt, Postmortem, Step
from cachetop.explain.wording import plural, printable, short_count

_WIDEST = 140
_TOOL_GROUPS_SHOWN = 6
_LABEL_WIDTH = 4
_WAS, _NOW = "red", "green"


def postmortem_view(post: Postmortem, *, step: int | None, hex_view: bool = False) -> RenderableType:
    """`step` is the difference to show, or None for all of them."""
    return _View(post, step, hex_view)


def tool_group_names(post: Postmortem) -> list[str]:
    """The largest groups of tools, such as `mcp shop: 2 tools, ~1.2k`."""
    groups = post.map.tool_groups
    names = [f"{each.name}: {plural(each.tools, 'tool')}, ~{short_count(each.tokens)}" for each in groups]
    more = [f"and {len(names) - _TOOL_GROUPS_SHOWN} more"] if len(names) > _TOOL_GROUPS_SHOWN else []
    return names[:_TOOL_GROUPS_SHOWN] + more


class _View:
    def __init__(self, post: Postmortem, step: int | None, hex_view: bool) -> None:
        self._post, self._step, self._hex_view = post, step, hex_view

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        parts = [part for part in self._parts(min(options.max_width, _WIDEST)) if part]
        for index, part in enumerate(parts):
            yield from [Text(), *part] if index else part

    def _parts(self, width: int) -> Iterator[list[RenderableType]]:
        post = self._post
        yield [Text(printable(post.headline), "bold")]
        groups = [Text(printable(name), "dim") for name in tool_group_names(post)]
        yield [*bars.map_rows(post, width), *_flowed(bars.legend(post), width), *_flowed(groups, width)]
        yield [*bars.gauge_rows(post.gauge, width)] if post.gauge else []
        for index, step in enumerate(post.steps):
            if self._step is None or index == self._step % len(post.steps):
                yield self._difference(step, index, width)
        yield self._advice()
        facts = [Text.assemble((f"{printable(name)} ", "dim"), printable(value)) for name, value in post.facts]
        yield [*_flowed(facts, width)]

    def _difference(self, step: Step, index: int, width: int) -> list[RenderableType]:
        title = Text(printable(step_title(step)), "bold cyan")
        if self._post.reshaped:
            title.append("   reshaped", "not bold yellow")
        if len(self._post.steps) > 1:
            title.append(f"   difference {index + 1} of {len(self._post.steps)}", "not bold dim")
        if not step.was.spans and not step.now.spans:
            return [title]
        was, now = _quote(step.was, _WAS), _quote(step.now, _NOW)
        if step.now.start is not None and self._hex_view:
            was, now = _hex(step.was, _WAS, width), _hex(step.now, _NOW, width)
        elif step.now.start is not None:
            was, now = _cut_to_fit(was, now, width - _LABEL_WIDTH - 1)
        table = _labelled()
        table.add_row(Text("was", _WAS), was)
        table.add_row(Text("now", _NOW), now)
        return [title, table]

    def _advice(self) -> list[RenderableType]:
        post, table = self._post, _labelled()
        for name, sentence in (("Read", post.read_stop), ("Seen", post.trigger)):
            if sentence:
                table.add_row(Text(name, "bold cyan"), Text(printable(sentence)))
        if post.source:
            table.add_row(Text("From", "bold cyan"), Text(printable(post.source)))
        if post.fix:
            fix = _with_code(post.fix)
            if post.prediction:
                phrase = post.prediction.phrase
                fix.append(
                    f"\n{printable(phrase[:1].upper() + phrase[1:])}", "green" if post.prediction.saving >= 0 else "red"
                )
            table.add_row(Text("Fix", "bold green"), fix)
        for index, line in enumerate(post.evidence):
            table.add_row(Text("" if index else "Note", "bold yellow"), _with_code(line))
        return [table] if table.rows else []


def _labelled() -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(min_width=_LABEL_WIDTH, no_wrap=True)
    table.add_column(overflow="fold")
    return table


def _with_code(sentence: str) -> Text:
    text = Text(printable(sentence))
    text.highlight_regex("`[^`]+`", "cyan")
    return text


def _quote(excerpt: Excerpt, colour: str) -> Text:
    return Text.assemble(*((span.text, f"bold reverse {colour}" if span.changed else "") for span in quoted(excerpt)))


def _cut_to_fit(was: Text, now: Text, width: int) -> tuple[Text, Text]:
    """One line each. Both lose the same start, so that the first difference stands in one column."""
    lead = was.plain[: shared_length(was.plain, now.plain)]
    room = max(width // 2, width - (max(was.cell_len, now.cell_len) - cell_len(lead)))
    if cell_len(lead) > room:
        start = next((at for at in range(len(lead)) if cell_len(lead[at:]) < room), len(lead))
        was, now = Text("…") + was[start:], Text("…") + now[start:]
    for side in (was, now):
        side.truncate(max(1, width), overflow="ellipsis")
    return was, now


def _hex(excerpt: Excerpt, colour: str, width: int) -> Text:
    per_row, rows = 16 if width >= 80 else 8, []
    for offset, row in hex_rows(excerpt, per_row):
        styles = [f"bold reverse {colour}" if changed else "" for _, changed in row]
        digits = Text(" ").join(Text(f"{byte:02x}", style) for (byte, _), style in zip(row, styles, strict=True))
        digits.pad_right(3 * (per_row - len(row)) + 1)
        letters = (
            (chr(byte) if 32 <= byte < 127 else ".", style) for (byte, _), style in zip(row, styles, strict=True)
        )
        rows.append(Text.assemble((f"{offset:>7} ", "dim"), digits, *letters))
    return Text("\n").join(rows)


def _flowed(items: Iterable[Text], width: int) -> list[Text]:
    """Lines that break between items and never inside one."""
    lines: list[Text] = []
    for item in items:
        if lines and cell_len(lines[-1].plain) + 3 + cell_len(item.plain) <= width:
            lines[-1] = Text.assemble(lines[-1], "   ", item)
        else:
            lines.append(item)
    return lines
