"""What a panel asks of the screen round it."""

from dataclasses import dataclass

from textual.message import Message

from cachetop.app.dashboard.data.pages import Narrowing
from cachetop.history.reading.results import JudgedCall


@dataclass
class Explain(Message):
    """Open the post-mortem of a request, or of the newest in the list."""

    record: JudgedCall | None
    among: Narrowing


@dataclass
class Search(Message):
    text: str


class Highlighted(Message):
    """The cursor of a table may be on another row."""


@dataclass
class OpenSession(Message):
    session: str


class WarningsChanged(Message):
    pass
