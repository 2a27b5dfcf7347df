"""Makes a path relative to a folder that is known only by its length and hash, since its name is text."""

from collections.abc import Sequence
from zlib import crc32


def folder_mark(folder: str) -> tuple[int, int]:
    """All that `relative_to` needs to know of a folder."""
    return len(folder), crc32(folder.encode(errors="replace"))


def relative_to(folder: str | Sequence[int] | None, path: str) -> str:
    """The path without the folder, given by name or by `folder_mark`, if it lies in it."""
    if folder is None or isinstance(folder, str):
        return path.removeprefix(f"{folder}/")
    length = folder[0]
    is_within = path.startswith("/", length) and folder_mark(path[:length]) == tuple(folder)
    return path[length + 1 :] if is_within else path
