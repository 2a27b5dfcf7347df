"""`top` for LLM prompt caches.

The names in `__all__` are the whole Python API. Every submodule is private.
"""

__version__ = "0.1.0"
__all__: list[str] = []
