"""A matplotlib figure whose text suits a printed page."""

from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text

TEXT_POINTS = 8


class JournalFigure(Figure):
    """Limits its text's size as it draws, so that no global setting of matplotlib is changed."""

    def draw(self, renderer: RendererBase) -> None:
        for text in self.findobj(Text):
            text.set_fontsize(min(float(text.get_fontsize()), TEXT_POINTS))
        super().draw(renderer)
