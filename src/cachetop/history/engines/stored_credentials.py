"""Clears the credentials that earlier releases stored with a request's tools."""

import msgspec

from cachetop.history.engine import Engine, many
from cachetop.history.tables.texts import Texts

_PAGE = 500
_MAY_HOLD_ONE = "kind NOT IN ('text', 'thinking')"


def clear_stored_credentials(engine: Engine) -> None:
    """Rewrites the text of such blocks under the digests that they have, so that no prompt or verdict changes."""
    from cachetop.domain.prompts.credentials import may_hold_credentials, without_credentials

    texts = Texts(engine)
    digests = [digest for (digest,) in engine.rows(f"SELECT DISTINCT digest FROM links WHERE {_MAY_HOLD_ONE}")]
    for start in range(0, len(digests), _PAGE):
        page = texts.load(digests[start : start + _PAGE])
        stored = {digest: msgspec.json.decode(data) for digest, data in page if may_hold_credentials(data)}
        cleared = {
            digest: msgspec.json.encode(value)
            for digest, before in stored.items()
            if (value := without_credentials(before)) != before
        }
        engine.change("DELETE FROM blocks WHERE digest IN INTEGERS(?)", (many(cleared),))
        texts.save(cleared, None)
    texts.drop_loose_pieces()
