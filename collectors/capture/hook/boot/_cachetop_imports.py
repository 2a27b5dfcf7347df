"""Calls a function after certain modules are imported. It stands alone, since `run` needs it before cachetop."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # Importing `typing` would cost more than all the rest.
if TYPE_CHECKING:
    from collections.abc import Callable, Container
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def after_import(names: Container[str], callback: Callable[[], None]) -> None:
    """From now on, calls `callback` each time that one of these modules has been imported."""
    sys.meta_path.insert(0, _Finder(names, callback))


class _Finder:
    def __init__(self, names: Container[str], callback: Callable[[], None]) -> None:
        self._names, self._callback = names, callback
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._names or name in self._finding or name in sys.modules:
            return None
        from importlib.util import find_spec

        self._finding.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self._callback)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, callback: Callable[[], None]) -> None:
        self._loader, self._callback = loader, callback

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__:
            module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._callback()
