"""Finds where JSON objects begin and end in text, without decoding them."""

import re
from typing import NamedTuple

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 500

Text = bytes | bytearray | memoryview

OPENING = re.compile(rb'\{\s*(?:"|$)')
_UP_TO_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"(?:[^"\\]++|\\.)*+")*+', re.DOTALL)
_STEP = {ord("{"): 1, ord("["): 1, ord("}"): -1, ord("]"): -1}


class Reach(NamedTuple):
    """How far a scan got. At depth 0, the object closed just before `end`."""

    end: int
    depth: int
    in_string: bool = False


def scan(text: Text, at: int, depth: int = 0) -> Reach:
    """Follow brackets from `at` until they balance, nest too deeply or the text ends."""
    size = len(text)
    while depth <= MAX_DEPTH:
        passed = _UP_TO_BRACKET.match(text, at)
        at = passed.end() if passed else size
        if at == size or text[at] not in _STEP:
            return Reach(size, depth, in_string=at < size)
        depth += _STEP[text[at]]
        at += 1
        if depth == 0:
            break
    return Reach(at, depth)


def end_of_whole_objects(text: Text) -> int:
    """Where the last of the complete objects at the start of the text ends, or 0."""
    end = 0
    while opening := OPENING.search(text, end):
        reach = scan(text, opening.start())
        if reach.depth:
            break
        end = reach.end
    return end
