"""What `cachetop context` prints."""

from rich import box
from rich.table import Table
from rich.text import Text

from cachetop.app.output.console import terminal
from cachetop.explain.context.carry_on import carry_on_sentences
from cachetop.explain.context.session import Context, Part
from cachetop.explain.wording import UNKNOWN, dollars, plural, printable, short_count, short_part

_PARTS_SHOWN = 15
_BAR_CELLS = 12
_NARROW = 76
_LONGEST_NAME = 60
_KINDS = {"tool_result": "result", "assistant": "model", "side_call": "side calls", "mcp": "MCP server"}


def print_context(context: Context) -> None:
    """Prints the dearest parts of a session's context, and what it costs to carry on."""
    console = terminal()
    name = context.title or context.session or "The latest conversation"
    console.print(Text.assemble((printable(name), "bold"), (f"  {printable(context.model or UNKNOWN)}", "dim")))
    console.print(
        Text.assemble(
            ("Context ", "dim"), (f"{short_count(context.tokens)} tokens", "bold"),
            ("   Spend ", "dim"), (dollars(context.usd), "bold"), f" in {plural(context.requests, 'request')}",
        )
    )  # fmt: skip
    console.print(_parts_table(context, is_narrow=console.width < _NARROW))
    for sentence in carry_on_sentences(context.carry_on):
        console.print(Text(sentence))
    if context.warning:
        console.print(Text(f"! {printable(context.warning)}", "yellow"))
    if 0 < context.unpriced < context.requests:
        console.print(Text(f"! {plural(context.unpriced, 'request')} unpriced and left out of the dollars.", "yellow"))
    basis = "The bill's tokens are shared among the parts by their bytes."
    if any(part.estimated for part in context.parts):
        basis = "~ is a size estimated from the growth of the bill."
    console.print(Text(f"A part is paid for by every request that reads it again. {basis}", "dim"))


def _parts_table(context: Context, *, is_narrow: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, padding=(0, 1, 0, 0))
    for heading in ("Cost", "Tokens", "Reads"):
        table.add_column(heading, justify="right", no_wrap=True)
    if not is_narrow:
        table.add_column("Of context", no_wrap=True)
        table.add_column("Kind", no_wrap=True)
    table.add_column("Part", overflow="fold")
    for part in context.parts[:_PARTS_SHOWN]:
        tokens = f"{'~' if part.estimated else ''}{short_count(part.tokens)}" if part.tokens else ""
        kind = Text(printable(_KINDS.get(part.kind, part.kind)), "dim")
        wide = () if is_narrow else (_bar(part, context.tokens), kind)
        cost = dollars(part.usd, estimated=part.estimated)
        table.add_row(
            cost,
            tokens,
            f"{part.reads:,}" if part.tokens else "",
            *wide,
            Text(short_part(printable(part.name), _LONGEST_NAME)),
        )
    if rest := context.parts[_PARTS_SHOWN:]:
        usd = None if context.usd is None else sum(part.usd or 0.0 for part in rest)
        more = Text(f"{plural(len(rest), 'smaller part')}; --json lists them", "dim")
        table.add_row(dollars(usd, estimated=True), *[""] * (len(table.columns) - 2), more)
    return table


def _bar(part: Part, context_tokens: int) -> Text:
    if not part.in_context:
        return Text("gone" if part.tokens else "", "dim")
    share = part.tokens / max(1, context_tokens)
    return Text.assemble(f"{share:4.0%} ", ("█" * round(share * _BAR_CELLS), "cyan"))
