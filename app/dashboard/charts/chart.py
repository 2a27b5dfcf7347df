"""The base of the charts."""

from collections.abc import Sequence

from rich.text import Text

from cachetop.app.dashboard.charts.plot import AXIS_WIDTH, Layer, Plot
from cachetop.app.dashboard.colours import MUTED, OUTPUT, READ, UNCACHED, WRITE
from cachetop.app.dashboard.drawing import Drawing
from cachetop.app.dashboard.panel import Panel

LAYERS = (
    Layer("read", READ, "█"),
    Layer("write", WRITE, "▒"),
    Layer("uncached", UNCACHED, "░"),
    Layer("output", OUTPUT, "╱"),
)
_FEWEST_COLUMNS, _FEWEST_ROWS = 8, 2


class Chart(Panel, Drawing):
    def plotted(self) -> Text:
        """Empty until there is an answer."""
        raise NotImplementedError

    def draw(self) -> list[Text]:
        if self.columns < _FEWEST_COLUMNS or self.rows < _FEWEST_ROWS:
            return []
        return list(self.plotted().split("\n"))

    @property
    def columns(self) -> int:
        return self.size.width - AXIS_WIDTH

    @property
    def rows(self) -> int:
        return self.size.height - 1

    def new_plot(self) -> Plot:
        return Plot(self.columns, self.rows)

    def legend(self, layers: Sequence[Layer]) -> Text:
        swatches = (
            Text.assemble((layer.texture if self.app.no_color else "■", layer.colour), (f" {layer.name}", MUTED))
            for layer in layers
        )
        return Text(" " if self.screen.size.width < 100 else "  ").join(swatches)

    def remark(self, words: str) -> Text:
        return Text("\n" * (self.rows // 2) + words.center(self.size.width), MUTED, no_wrap=True)

    def on_resize(self) -> None:
        self.ask_if_seen()
