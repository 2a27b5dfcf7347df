"""Named numbers that the history keeps about itself."""

from cachetop.domain.calls.verdict import RULES_VERSION
from cachetop.history.engine import Engine, overwriting

NEXT_SEQ = "next_seq"
"""The seq of the next call. None is ever reused, even after pruning, because `tail` follows them."""
PRUNINGS = "prunings"
"""How often rows have been deleted, other than expired text, after which a writer must forget what it holds."""
RULES = "rules"
"""The `RULES_VERSION` of the verdicts, or the one that they are being brought to. Format 1 had none."""
REJUDGED_POSITION, REJUDGED_TIE = "rejudged position", "rejudged tie"
"""While stored calls are being judged again, the place of the last one that is done."""
COPIES_IN_LOG, COPIES_IN_PAGES = "copies in log", "copies in pages"
"""Set while deleted text may be left in SQLite's write-ahead log, and since when it may be left in its pages."""
SET_ASIDE = "set aside"
"""How many records could not be stored."""


def read_notes(engine: Engine, *names: str) -> list[int | None]:
    query = f"SELECT name, value FROM notes WHERE name IN ({', '.join('?' * len(names))})"
    rows: dict[str, int | None] = dict(engine.rows(query, names))
    return [rows.get(name) for name in names]


def has_our_rules(engine: Engine) -> bool:
    """Whether every stored call has been filed and judged by today's rules."""
    return read_notes(engine, RULES, REJUDGED_POSITION) == [RULES_VERSION, None]


def write_note(engine: Engine, name: str, value: int | None) -> None:
    engine.insert("notes", ("name", "value"), [(name, value)], overwriting("name", "value"))


def add_to_note(engine: Engine, name: str, amount: int) -> None:
    add = "ON CONFLICT (name) DO UPDATE SET value = notes.value + excluded.value"
    engine.insert("notes", ("name", "value"), [(name, amount)], add)


def notes_under(engine: Engine, heading: str) -> dict[str, int]:
    """Those whose names are the heading, a space and a word, by that word."""
    rows = engine.rows("SELECT name, value FROM notes WHERE name > ? AND name < ?", (f"{heading} ", f"{heading}!"))
    return {name.rpartition(" ")[2]: value for name, value in rows}


def drop_notes(engine: Engine, heading: str) -> None:
    """The note of that name, and those under it."""
    engine.change("DELETE FROM notes WHERE name >= ? AND name < ?", (heading, f"{heading}!"))
