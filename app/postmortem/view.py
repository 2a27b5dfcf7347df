"""A post-mortem for a terminal of any width. Named colours only, so that a theme can map them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.table import Table
from rich.text import Text

from cachetop.app.postmortem import bars
from cachetop.app.postmortem.glyphs import hex_rows, quoted, step_title
from cachetop.domain.prompts.prompt import shared_length
from cachetop.explain.postmortem.model import Excerpt, Postmortem, Step
from cachetop.explain.wording import capitalised, printable

_WIDEST = 140
_LABEL_WIDTH = 4
_WAS, _NOW = "red", "green"


@dataclass
class PostmortemView:
    post: Postmortem
    step: int | None = None
    """The difference to show, or None for all of them."""
    hex_view: bool = False

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        parts = [part for part in self._parts(min(options.max_width, _WIDEST)) if part]
        for index, part in enumerate(parts):
            yield from [Text(), *part] if index else part

    def _parts(self, width: int) -> Iterator[list[RenderableType]]:
        post = self.post
        yield [Text(printable(post.headline), "bold")]
        groups = [Text(printable(name), "dim") for name in bars.tool_group_names(post)]
        yield [*bars.map_rows(post, width), *_flowed(bars.legend(post), width), *_flowed(groups, width)]
        yield [*bars.gauge_rows(post.gauge, width)] if post.gauge else []
        for index, step in enumerate(post.steps):
            if self.step is None or index == self.step % len(post.steps):
                yield self._difference(step, index, width)
        yield self._advice()
        facts = [Text.assemble((f"{printable(name)} ", "dim"), printable(value)) for name, value in post.facts]
        yield [*_flowed(facts, width)]

    def _difference(self, step: Step, index: int, width: int) -> list[RenderableType]:
        title = Text(printable(step_title(step)), "bold cyan")
        if self.post.reshaped:
            title.append("   reshaped", "not bold yellow")
        if len(self.post.steps) > 1:
            title.append(f"   difference {index + 1} of {len(self.post.steps)}", "not bold dim")
        if not step.was.spans and not step.now.spans:
            return [title]
        was, now = _quote(step.was, _WAS), _quote(step.now, _NOW)
        if step.now.start is not None and self.hex_view:
            was, now = _hex(step.was, _WAS, width), _hex(step.now, _NOW, width)
        elif step.now.start is not None:
            was, now = _cut_to_fit(was, now, width - _LABEL_WIDTH - 1)
        table = _labelled()
        table.add_row(Text("was", _WAS), was)
        table.add_row(Text("now", _NOW), now)
        return [title, table]

    def _advice(self) -> list[RenderableType]:
        post, table = self.post, _labelled()
        for name, sentence in (("Read", post.read_stop), ("Seen", post.trigger), ("From", post.source)):
            if sentence:
                table.add_row(Text(name, "bold cyan"), Text(printable(sentence)))
        if post.fix:
            fix = _with_code(post.fix)
            if post.prediction:
                colour = "green" if post.prediction.saving >= 0 else "red"
                fix.append(f"\n{printable(capitalised(post.prediction.phrase))}", colour)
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
        styled = [(byte, f"bold reverse {colour}" if changed else "") for byte, changed in row]
        digits = Text(" ").join(Text(f"{byte:02x}", style) for byte, style in styled)
        digits.pad_right(3 * (per_row - len(row)) + 1)
        letters = ((chr(byte) if 32 <= byte < 127 else ".", style) for byte, style in styled)
        rows.append(Text.assemble((f"{offset:>7} ", "dim"), digits, *letters))
    return Text("\n").join(rows)


def _flowed(items: Iterable[Text], width: int) -> list[Text]:
    """Lines that break between items and never inside one."""
    lines: list[Text] = []
    for item in items:
        if lines and lines[-1].cell_len + 3 + item.cell_len <= width:
            lines[-1] = Text.assemble(lines[-1], "   ", item)
        else:
            lines.append(item)
    return lines
