"""Loads the hook only once the host imports an SDK, since every Python started pays for this file."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing `typing` would cost more than all the rest.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class _SdkFinder:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in ("anthropic", "openai") or name in self._finding:
            return None
        from importlib.util import find_spec

        self._finding.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            spec.loader = _HookingLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _HookingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__:
            module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        try:
            _load_cachetop()
            from cachetop.collectors.capture.hook import watch_all
        except Exception:  # The client still has the proxy's address, and is recorded there.
            return
        watch_all(module.__name__)


def _load_cachetop() -> None:
    """By its path, since the host must not see the packages that are installed beside it."""
    import json
    from importlib.util import module_from_spec, spec_from_file_location

    spec = spec_from_file_location("cachetop", json.loads(os.environ["CACHETOP_RUN"])["package"])
    if "cachetop" not in sys.modules and spec and spec.loader:
        package = module_from_spec(spec)
        spec.loader.exec_module(package)
        sys.modules["cachetop"] = package


def install() -> None:
    sys.meta_path.insert(0, _SdkFinder())
