"""What is said of a miss that its reader cannot prevent."""

from typing import NamedTuple

from cachetop.domain.problems.problem import Whose


class NotYours(NamedTuple):
    """It stands in place of a fix, which is just its words."""

    whose: Whose
    words: str
