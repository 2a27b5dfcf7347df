"""How far each source has been read."""

from collections.abc import Collection

import msgspec

from cachetop.domain.sources import Source
from cachetop.store.database import Database, as_json

_SOURCE = msgspec.json.Decoder(Source)


def read_sources(db: Database, keys: Collection[str] | None = None) -> dict[str, Source]:
    if keys is None:
        rows = db.execute("SELECT key, state FROM sources")
    else:
        rows = db.execute(
            "SELECT key, state FROM sources WHERE key IN (SELECT value FROM json_each(?))", (as_json(keys),)
        )
    return {key: _SOURCE.decode(state) for key, state in rows}
