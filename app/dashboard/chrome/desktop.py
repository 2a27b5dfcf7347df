"""Desktop notifications, which the terminal shows when it is sent an escape sequence."""

from collections.abc import Mapping

from cachetop.explain.wording import printable

_TITLE = "cachetop"
_LONGEST_MESSAGE = 200
_END = "\x1b\\"


def notification(message: str, environment: Mapping[str, str]) -> str:
    """The escape sequence for the terminal that `environment` describes. The message may hold logged text.

    Only one kind is sent, since a terminal that knows two would notify twice.
    """
    text, terminal = printable(message[:_LONGEST_MESSAGE]), environment.get("TERM", "")
    if "kitty" in terminal or "KITTY_WINDOW_ID" in environment:
        sequence = f"\x1b]99;;{_TITLE}: {text}{_END}"
    elif terminal.startswith(("foot", "rxvt")) or {"VTE_VERSION", "KONSOLE_VERSION"} & environment.keys():
        # A semicolon would begin another field.
        sequence = f"\x1b]777;notify;{_TITLE};{text.replace(';', ',')}{_END}"
    else:
        # The title comes first, since a message that began with a number would be taken for another command.
        sequence = f"\x1b]9;{_TITLE}: {text}{_END}"
    return _through_tmux(sequence) if environment.get("TMUX") else sequence


def _through_tmux(sequence: str) -> str:
    return "\x1bPtmux;" + sequence.replace("\x1b", "\x1b\x1b") + _END
