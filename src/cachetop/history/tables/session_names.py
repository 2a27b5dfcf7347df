"""What agents call their sessions. A title or a branch is text, so a row holds its key, and when it was ingested."""

from collections.abc import Collection

from cachetop.domain.calls.records import SessionNames
from cachetop.domain.calls.text_keys import Texts as ShortTexts
from cachetop.domain.calls.text_keys import keep
from cachetop.history.engine import Engine, many
from cachetop.history.tables.texts import Texts

WRITTEN = ("title", "branch")
_COLUMNS = ("session", "agent", "parent", *(f"{name}_{part}" for name in WRITTEN for part in ("key", "since")))
_FILL_IN = "ON CONFLICT (session) DO UPDATE SET " + ", ".join(
    f"{name} = coalesce(excluded.{name}, session_names.{name})" for name in _COLUMNS[1:]
)


def save_names(engine: Engine, names: Collection[SessionNames], texts: ShortTexts, now: int) -> None:
    """Fills in or replaces what is known of each session, which may stand once. Their text is added to `texts`."""

    def kept(text: str | None) -> tuple[int | None, int | None]:
        return (keep(text, texts), now) if text else (None, None)

    rows = [(each.session, each.agent, each.parent, *kept(each.title), *kept(each.branch)) for each in names]
    engine.insert("session_names", _COLUMNS, sorted(rows), _FILL_IN)


def read_names(engine: Engine, ids: Collection[str]) -> dict[str, SessionNames]:
    """With the titles and branches that are still kept, for a user who may read text."""
    query = "SELECT session, agent, parent, title_key, branch_key FROM session_names WHERE session IN TEXTS(?)"
    rows = engine.rows(query, (many(ids),))
    texts = Texts(engine).load_short({key for row in rows for key in row[3:] if key})
    return {
        name: SessionNames(session=name, agent=agent, parent=parent, title=texts.get(title), branch=texts.get(branch))
        for name, agent, parent, title, branch in rows
    }
