"""What stands in for the views until there is a request."""

from pathlib import Path

from rich.text import Text
from textual.reactive import reactive

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import ACCENT, MUTED
from cachetop.app.dashboard.panel import Panel
from cachetop.app.text.report import GETTING_DATA_IN
from cachetop.explain.wording import printable

_PLACES_SHOWN = 5
_BAR = 40


class Welcome(Panel):
    _text = reactive(Text(), layout=True)

    def update(self) -> None:
        status = self.live.collector.status
        self._text = self._loading(status.loaded) if status.loading else self._empty(ended=status.ended)

    def render(self) -> Text:
        return self._text

    def _loading(self, share: float) -> Text:
        return Text.assemble(("Reading the logs", "bold"), "\n\n", cells.gauge(share, _BAR, ACCENT), f" {share:4.0%}")

    def _empty(self, *, ended: bool) -> Text:
        lines = [
            Text("The input ended, and held no request." if ended else "No requests yet.", "bold"),
            Text("To get some in:" if ended else "They show here as soon as they are logged. To get some in:", MUTED),
            Text(),
            *(Text.assemble((f"  {command:<31}", ACCENT), purpose) for command, purpose in GETTING_DATA_IN),
        ]
        if not ended and (places := [*self.live.paths, *self.live.searched]):
            lines += [Text(), Text("Watching", MUTED)]
            lines += [Text(f"  {_place(path)}", MUTED) for path in places[:_PLACES_SHOWN]]
            if len(places) > _PLACES_SHOWN:
                lines.append(Text(f"  and {len(places) - _PLACES_SHOWN} more", MUTED))
        return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)


def _place(path: str) -> str:
    if path == "-":
        return "standard input"
    home = f"{Path.home()}/"
    return printable(f"~/{path.removeprefix(home)}" if path.startswith(home) else path)
