"""What agents call their sessions. A title or a branch is text, so a row holds its key, and when it was ingested."""

from collections.abc import Collection

from msgspec import Struct

from cachetop.domain.calls.records import Ending, SessionNames
from cachetop.domain.calls.text_keys import Texts as ShortTexts
from cachetop.domain.calls.text_keys import keep
from cachetop.history.engine import Engine, columns_of, many
from cachetop.history.tables.texts import Texts

WRITTEN = ("title", "branch")


class NamesRow(Struct):
    """A row of `session_names`."""

    session: str
    agent: str | None
    parent: str | None
    ending: Ending | None = None
    ended_after: str | None = None
    reread_at: float | None = None
    title_key: int | None = None
    title_since: int | None = None
    branch_key: int | None = None
    branch_since: int | None = None


_FILL_IN = "ON CONFLICT (session) DO UPDATE SET " + ", ".join(
    f"{name} = coalesce(excluded.{name}, session_names.{name})" for name in columns_of(NamesRow) if name != "session"
)
_TITLE_IF_NONE = "UPDATE session_names SET title_key = ?, title_since = ? WHERE session = ? AND title_key IS NULL"


def save_names(engine: Engine, names: Collection[SessionNames], texts: ShortTexts, now: int) -> None:
    """Fills in or replaces what is known of each session, which may stand once. Their text is added to `texts`."""
    rows, openings = [], []
    for given in sorted(names, key=lambda given: given.session):
        row = NamesRow(given.session, given.agent, given.parent, given.ending, given.ended_after, given.reread_at)
        rows.append(row)
        if given.title:
            row.title_key, row.title_since = keep(given.title, texts), now
        elif given.first_prompt:
            openings.append((keep(given.first_prompt, texts), now, given.session))
        if given.branch:
            row.branch_key, row.branch_since = keep(given.branch, texts), now
    engine.insert_named("session_names", rows, _FILL_IN)
    if openings:
        engine.change_each(_TITLE_IF_NONE, openings)


def read_names(engine: Engine, ids: Collection[str]) -> dict[str, SessionNames]:
    """With the titles and branches that are still kept, for a user who may read text."""
    rows = engine.select(NamesRow, "session_names WHERE session IN TEXTS(?)", (many(ids),))
    texts = Texts(engine).load_short({key for row in rows for key in (row.title_key, row.branch_key) if key})
    return {
        row.session: SessionNames(
            session=row.session, agent=row.agent, parent=row.parent, ending=row.ending, ended_after=row.ended_after,
            reread_at=row.reread_at, title=texts.get(row.title_key or 0), branch=texts.get(row.branch_key or 0),
        )
        for row in rows
    }  # fmt: skip
