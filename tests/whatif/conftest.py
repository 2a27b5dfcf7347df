import json
import re
from itertools import accumulate

import pytest

from tests import provider


@pytest.fixture(params=["bytes", "words"])
def tokenizer(request, monkeypatch):
    """The double counts four bytes as a token. Counting words and signs makes JSON much denser than prose."""
    by_bytes = provider._prefixes

    def by_words(body, scope):
        blocks = (provider._unmarked(block) for _, block in provider._keyed_blocks(body))
        texts = (block.get("text") or json.dumps(block, ensure_ascii=False) for block in blocks)
        sizes = accumulate(4 + len(re.findall(r"[^\W\d]+|\d{1,3}|[^\w\s]", text)) for text in texts)
        return [prefix._replace(tokens=size) for prefix, size in zip(by_bytes(body, scope), sizes, strict=True)]

    if request.param == "words":
        monkeypatch.setattr(provider, "_prefixes", by_words)
    return request.param
