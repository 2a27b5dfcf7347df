"""Finds a package in the program's own environment, which is seldom cachetop's."""

import os
import re
import sys
from collections.abc import Iterator
from glob import glob
from pathlib import Path

_INSTALLED_FILE = re.compile(r"(.*/(?:(?:site|dist)-packages|node_modules))/@?(\w+)")
_NAME = re.compile(r"\w+(\.\w+)*")  # it comes from a log, and must not lead out of the folder
_SITES = ("lib/python*/site-packages", "Lib/site-packages")


def package_of(file: str) -> str | None:
    """The installed package that holds a file, if any does."""
    found = _INSTALLED_FILE.match(file)
    return found[2] if found else None


def find(name: str, root: Path, caller: str) -> list[tuple[Path, Path]]:
    """The nearest copy of a package and of its plugins, such as `name_core`, each after the folder that holds it."""
    stem = name.replace(".", "/")
    for site in _sites(root, caller) if _NAME.fullmatch(name) else ():
        if found := _under(site, stem, f"@{stem}"):
            return [(site, path) for path in found + _under(site, f"{stem}_*")]
    return []


def _sites(root: Path, caller: str) -> Iterator[Path]:
    if found := _INSTALLED_FILE.match(caller):
        yield Path(found[1])
    root = root.resolve()
    above_caller = Path(caller).parents if Path(caller).is_absolute() else ()
    for folder in dict.fromkeys([root, root.parent, *above_caller]):
        yield from _under(folder, "node_modules", *(f"*/{site}" for site in _SITES))
    if active := os.environ.get("VIRTUAL_ENV"):
        yield from _under(Path(active), *_SITES)
    yield from (Path(folder) for folder in sys.path if folder.endswith("-packages"))


def _under(folder: Path, *patterns: str) -> list[Path]:
    if not os.path.isdir(folder):  # noqa: PTH112, since `is_dir` raises where it may not look
        return []
    found = (glob(pattern, root_dir=folder, include_hidden=True) for pattern in patterns)  # noqa: PTH207
    return [folder / name for names in found for name in sorted(names)]
