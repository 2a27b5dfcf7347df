"""Moves into `blocks` the text that formats 1 to 3 kept among calls' facts, sessions' names and sources' states.

Text that had been pruned, or that no setting ever governed, is dropped.
"""

import re
import time
from collections import defaultdict
from typing import Any

import msgspec
from msgspec.structs import replace

from cachetop.domain.calls.error_kinds import kind_of_error
from cachetop.domain.calls.folders import folder_mark
from cachetop.domain.calls.records import Addition
from cachetop.domain.calls.sources import Skip
from cachetop.domain.calls.text_keys import Texts as ShortTexts
from cachetop.domain.calls.text_keys import keep
from cachetop.domain.prompts.hashed_text import hash_text
from cachetop.domain.prompts.params import spelled, with_text_apart
from cachetop.domain.prompts.protocol_words import OTHER, is_protocol_word
from cachetop.history.engine import Engine, many
from cachetop.history.tables.calls import FACTS
from cachetop.history.tables.erasing import note_deleted_text
from cachetop.history.tables.notes import PRUNINGS, read_notes
from cachetop.history.tables.prompts import PromptHead
from cachetop.history.tables.sources import read_sources
from cachetop.history.tables.texts import Texts

_PAGE = 2000
_MAY_HOLD_TEXT = " OR ".join(f"""strpos(facts, '"{name}":') > 0""" for name in ("params", "additions", "error"))
_QUOTED_WORDS = re.compile(r""" (['"]).*[a-z]{2}.*\1""", re.IGNORECASE)


def gather_text(engine: Engine) -> None:
    """Inside the migration's transaction, once the tables have their new columns."""
    gathered, now = _Gathered(engine), int(time.time())
    unpruned_since = _unpruned_since(engine)
    _from_calls(engine, gathered, now, unpruned_since)
    _from_sessions(engine, gathered, now, is_unpruned=not unpruned_since)
    for key, source in read_sources(engine).items():
        cursor = msgspec.json.decode(source.cursor or b"{}")
        _clear_memory(cursor.get("memory"))
        skips = tuple(Skip(each.line, _QUOTED_WORDS.sub("", each.reason)) for each in source.skips)
        state = msgspec.json.encode(replace(source, cursor=msgspec.json.encode(cursor), skips=skips))
        engine.change("UPDATE sources SET state = ? WHERE key = ?", (state, key))
    for column in ("role", "kind"):
        made_up = [
            word for (word,) in engine.rows(f"SELECT DISTINCT {column} FROM links") if not is_protocol_word(word)
        ]
        if made_up:
            engine.change(f"UPDATE links SET {column} = ? WHERE {column} IN TEXTS(?)", (OTHER, many(made_up)))
    for column in ("title", "branch", "text_since", "text_until"):
        engine.change(f"ALTER TABLE session_names DROP COLUMN {column}")
    if engine.value("SELECT 1 FROM sources UNION ALL SELECT 1 FROM calls LIMIT 1"):
        if engine.is_shared:  # The planner's statistics hold samples of each column.
            engine.change("ANALYZE calls, sources")
        note_deleted_text(engine, now)


class _Gathered(defaultdict[int | None, ShortTexts]):
    """Texts by their end. None leaves that to the first collector, since a mere reader may be migrating."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(dict)
        self._texts, self._endless = Texts(engine), set[int]()

    def save(self) -> None:
        self[None] = {key: text for key, text in self[None].items() if key not in self._endless}
        self._endless.update(self[None])
        for until, texts in self.items():
            self._texts.save_short(texts, until)
        self.clear()


def _from_calls(engine: Engine, gathered: _Gathered, now: int, unpruned_since: float) -> None:
    after = 0
    select = f"SELECT seq, facts, ts, text_since, text_until FROM calls WHERE seq > ? AND ({_MAY_HOLD_TEXT})"
    while rows := engine.rows(f"{select} ORDER BY seq LIMIT {_PAGE}", (after,)):
        changes, after = [], rows[-1][0]
        for seq, packed, ts, since, until in rows:
            facts = FACTS.decode(packed)
            if facts.prompt:
                facts.prompt = _without_text(facts.prompt, gathered[until] if since else {}, is_hashed=facts.body < 0)
            has_names = bool(since) if facts.prompt else (ts or 0) >= unpruned_since
            additions = tuple(_parted(each, gathered[until] if has_names else None) for each in facts.details.additions)
            error = facts.details.error and kind_of_error(facts.details.error)
            facts.details = replace(facts.details, additions=additions, error=error)
            if (repacked := msgspec.json.encode(facts).decode()) != packed:
                changes.append((repacked, since or (now if any(each.text for each in additions) else None), seq))
        engine.change_each("UPDATE calls SET facts = ?, text_since = ? WHERE seq = ?", changes)
        gathered.save()


def _from_sessions(engine: Engine, gathered: _Gathered, now: int, *, is_unpruned: bool) -> None:
    rows = engine.rows("SELECT session, title, text_since, text_until, branch FROM session_names")
    changes = [
        (
            *((keep(title, gathered[until]), since) if title else (None, None)),
            *((keep(branch, gathered[until]), since or now) if branch and (title or is_unpruned) else (None, None)),
            session,
        )
        for session, title, since, until, branch in rows
    ]
    columns = "title_key = ?, title_since = ?, branch_key = ?, branch_since = ?"
    engine.change_each(f"UPDATE session_names SET {columns} WHERE session = ?", changes)
    gathered.save()


def _unpruned_since(engine: Engine) -> float:
    """A call that started after this was ingested later than any text that has been pruned."""
    if not read_notes(engine, PRUNINGS)[0]:
        return 0
    oldest = (engine.value(f"SELECT min(text_since) FROM {table}") for table in ("calls", "session_names"))
    return float(min(filter(None, oldest), default=float("inf")))


def _without_text(head: PromptHead, texts: ShortTexts, *, is_hashed: bool) -> PromptHead:
    """In a request that was hashed, for `keep_text`, some members had stayed readable. They are hashed now."""
    readable = (path for path, value in head.params.items() if is_hashed and value[0] != "<" and path != "betas")
    hashed = {path: spelled(hash_text(msgspec.json.decode(head.params[path]), path)) for path in readable}
    params, apart = with_text_apart(head.params | hashed)
    for text in () if is_hashed else apart.values():
        keep(text, texts)
    return replace(head, params=params)


def _parted(addition: Addition, texts: ShortTexts | None) -> Addition:
    """`Read src/app.py` was one name. Without `texts`, only the tool is left of it."""
    name, text = addition.name, ""
    if addition.kind == "skill":
        name, text = "", name
    elif addition.kind == "tool_result" and name != "unknown tool":
        name, _, text = name.partition(" ")
    return replace(addition, name=name, text=keep(text, texts) if text and texts is not None else 0)


def _tool_in(kind: str, name: str) -> str:
    return _parted(Addition(kind, name, 0), None).name


def _clear_memory(memory: Any) -> None:
    """The few results that wait for an agent's next call keep their tool and their size."""
    if not isinstance(memory, dict):
        return
    for name, value in list(memory.items()):
        if name in ("additions", "results") and isinstance(value, list):
            memory[name] = [[kind, _tool_in(kind, tool), size] for kind, tool, size in value]
        elif name == "tools" and isinstance(value, dict):
            memory[name] = {at: [kind, _tool_in(kind, tool), 0] for at, (kind, tool) in value.items()}
        elif name == "cwd" and isinstance(value, str):
            memory.update(cwd=folder_mark(value), project=re.split(r"[/\\]", value.rstrip("/\\"))[-1] or None)
        elif name == "branch":
            del memory[name]
        else:
            _clear_memory(value)
