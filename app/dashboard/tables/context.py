"""What fills the context of one session, and what it costs to carry on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace
from rich.text import Text
from textual.message import Message

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import ACCENT, FAINT, MUTED
from cachetop.app.dashboard.data.scope import Scope
from cachetop.app.dashboard.session_names import session_name
from cachetop.app.dashboard.tables.columns import Column
from cachetop.app.dashboard.tables.table import Table
from cachetop.explain.context.carry_on import carry_on_sentences
from cachetop.explain.context.session import Context, Part, context_of
from cachetop.explain.wording import dollars, short_count, short_part
from cachetop.history.reading.queries import Queries

_BAR = 16


class _Answer(NamedTuple):
    context: Context | None
    asked_at: float


def _context(queries: Queries, scope: Scope, session: str) -> _Answer:
    now = scope.clock()
    return _Answer(context_of(queries, session, now), now)


def _part_name(part: Part, longest: int) -> Text:
    name, is_gone = short_part(part.name, longest), part.tokens and not part.in_context
    return Text.assemble(cells.name(name, MUTED if is_gone else ""), (" (gone)" if is_gone else "", FAINT))


def _tokens(part: Part) -> Text:
    return Text(("~" if part.estimated else "") + short_count(part.tokens)) if part.tokens else cells.nothing()


def _reads(part: Part) -> Text:
    return cells.count(part.reads if part.tokens else None, MUTED)


def _cost(part: Part) -> Text:
    return cells.money(part.usd, estimated=part.estimated)


class ContextTable(Table[Part]):
    """The parts of a session's context, each with what it has cost through all the turns that read it."""

    @dataclass
    class CarryOn(Message):
        """The sentences on what the next request costs, sent whenever they may have changed."""

        sentences: Sequence[str]

    _session: str | None = None
    _answer = _Answer(None, 0)

    def choose(self, session: str) -> None:
        """Shows this session, from when the table can next be seen."""
        self._session, self._answer = session, _Answer(None, 0)
        self.clear()
        self.post_message(self.CarryOn(()))

    def columns(self) -> Sequence[Column[Part]]:
        longest = max(24, self.size.width // 2)
        return (
            Column("Cost", 7, _cost, right=True, grows_to=11, order=lambda row: -(row.usd or 0)),
            Column("", _BAR, self._share, optional=4),
            Column("Tokens", 7, _tokens, right=True, order=lambda row: -row.tokens),
            Column("Reads", 6, _reads, right=True, order=lambda row: -row.reads),
            Column("Kind", 11, lambda row: cells.name(row.kind.replace("_", " "), MUTED), optional=5),
            Column("Part", 20, lambda row: _part_name(row, longest), grows_to=longest + 7),
        )

    def _share(self, part: Part) -> Text:
        whole = self._answer.context and self._answer.context.usd
        return cells.gauge((part.usd or 0) / whole, _BAR, ACCENT) if whole else Text()

    def key_of(self, row: Part) -> tuple[str, str, bool]:
        return row.kind, row.name, row.in_context

    def title(self) -> Text:
        context = self._answer.context
        if context is None:
            return cells.title("Context")
        name = cells.name(context.title, MUTED) if context.title else session_name(self._session, None, MUTED)
        sums = f"{short_count(context.tokens)} tokens · {dollars(context.usd)} · "
        return Text.assemble(cells.title("Context", sums), name)

    def when_empty(self) -> str:
        return "This session has no bill for each request"

    def ask(self) -> None:
        if self._session:
            self.live.groups.watch(self.show_context, _context, self._session)

    def show_context(self, answer: _Answer) -> None:
        self._answer = answer
        self.show_rows(answer.context.parts if answer.context else ())
        self.redraw()
        self.tick()

    def tick(self) -> None:
        """Counts the cache's time down between two answers."""
        context, asked_at = self._answer
        if context is None or self.live.paused:
            return
        if (costs := context.carry_on) and costs.seconds_left:
            left = costs.seconds_left - (self.live.clock() - asked_at)
            # What compacting costs depends on the cache too, so that waits for the next answer.
            cold = replace(costs, now=None, seconds_left=None, compacting=None, after_clearing=None)
            context = replace(context, carry_on=replace(costs, seconds_left=left) if left > 0 else cold)
        self.post_message(self.CarryOn([*carry_on_sentences(context.carry_on), *filter(None, [context.warning])]))
