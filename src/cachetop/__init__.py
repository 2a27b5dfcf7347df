"""`top` for LLM prompt caches.

The names in `__all__` are the whole Python API. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["expect_stable", "tag", "watch"]

_HOMES = {
    "expect_stable": "cachetop.app.expect",
    "tag": "cachetop.collectors.capture.hook.tags",
    "watch": "cachetop.collectors.capture.hook.start",
}

if TYPE_CHECKING:
    from cachetop.app.expect import expect_stable
    from cachetop.collectors.capture.hook.start import watch
    from cachetop.collectors.capture.hook.tags import tag
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'cachetop' has no attribute {name!r}")
        globals()[name] = getattr(import_module(_HOMES[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
