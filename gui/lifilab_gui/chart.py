"""A plot to scale, of lines and markers that move every frame."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PyQt5.QtCore import QLineF, QRectF, Qt
from PyQt5.QtGui import QBrush, QPainter, QPainterPath, QPen, QTransform
from PyQt5.QtWidgets import QGraphicsItem
from pyqtgraph.graphicsItems.ScatterPlotItem import Symbols

from lifilab.support.arrays import FloatArray
from lifilab_gui.widgets import Plot

_ANGLES = np.linspace(0, 2 * np.pi, 33)
CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_SIGMAS_95 = 2.4477  # In two dimensions: the root of -2 ln(0.05).
_FAR_PX = 1e5
_MOST_MARKERS = 400  # More are drawn as dots.


class Shape:
    """A line through its points, broken at any NaN; or, given a `marker`, one at each."""

    def __init__(
        self, layer: QGraphicsItem, pen: QPen, brush: QBrush, marker: QPainterPath | None = None
    ) -> None:
        self._layer, self._pen, self._brush, self._marker = layer, pen, brush, marker
        self.points: FloatArray = np.empty((0, 2))
        self.depth = 0.0 if marker else 1.0

    def place(self, points: ArrayLike | None) -> None:
        """At one point, at rows of points, or nowhere. Any z is ignored."""
        rows = np.atleast_2d(np.asarray([] if points is None else points, float))
        self.points = rows[:, :2] if rows.size else np.empty((0, 2))
        self._layer.update()

    def paint(self, painter: QPainter, pixels: FloatArray) -> None:
        painter.setPen(self._pen)
        painter.setBrush(self._brush)
        if self._marker is None:
            # As one path, a noisy trail that crosses itself takes up to a second to stroke.
            ends = np.hstack([pixels[:-1], pixels[1:]])
            if lines := [QLineF(*line) for line in ends[np.isfinite(ends).all(axis=1)].tolist()]:
                painter.drawLines(*lines)
            return
        pixels = pixels[np.isfinite(pixels).all(axis=1)]
        if len(pixels) > _MOST_MARKERS:
            painter.setPen(QPen(self._brush if self._brush.style() else self._pen.brush(), 3))
            painter.drawPoints(pg.arrayToQPath(*pixels.T).toFillPolygon())
            return
        for x, y in pixels.tolist():
            painter.drawPath(self._marker.translated(x, y))


class Chart(Plot):
    """One item paints every shape: an item for each costs several times as much a frame."""

    def __init__(self, x_label: str = "", y_label: str = "") -> None:
        super().__init__(x_label, y_label)
        self.setAspectLocked(True)
        self._layer = _Layer(self.getViewBox())

    def add_line(self, colour: Any, width: float, dashed: bool = False) -> Shape:
        """A line of that width in pixels, which shows once it is placed."""
        style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
        pen = pg.mkPen(colour, width=width, style=style, cosmetic=False)
        return self._add(Shape(self._layer, pen, QBrush()))

    def add_markers(self, symbol: str, size: int, edge: Any, fill: Any) -> Shape:
        """Markers of a pyqtgraph symbol, `size` pixels wide, and hollow if `fill` is None."""
        pen = pg.mkPen(edge, width=1 if fill else 2, cosmetic=False)
        marker = QTransform.fromScale(size, size).map(Symbols[symbol])
        return self._add(Shape(self._layer, pen, pg.mkBrush(fill), marker))

    def remove(self, *shapes: Shape) -> None:
        self._layer.shapes = [shape for shape in self._layer.shapes if shape not in shapes]
        self._layer.update()

    def _add(self, shape: Shape) -> Shape:
        self._layer.shapes.append(shape)
        return shape


class _Layer(QGraphicsItem):
    def __init__(self, view: pg.ViewBox) -> None:
        super().__init__(view)
        self._view = view
        self.shapes: list[Shape] = []
        view.sigTransformChanged.connect(lambda: self.update())

    def boundingRect(self) -> QRectF:
        return QRectF(0, 0, _FAR_PX, _FAR_PX)  # The view clips it.

    def paint(self, painter: Any, *_: Any, **__: Any) -> None:
        painter.setRenderHint(QPainter.Antialiasing)
        to_pixels = self._view.childTransform()
        scale, shift = (to_pixels.m11(), to_pixels.m22()), (to_pixels.dx(), to_pixels.dy())
        for shape in sorted(self.shapes, key=lambda shape: -shape.depth):
            if len(shape.points):
                shape.paint(painter, (shape.points * scale + shift).clip(-_FAR_PX, _FAR_PX))


def ellipse_95(covariance_m2: FloatArray) -> FloatArray:
    """The outline about the origin that holds 95% of a 2-D Gaussian; empty if that is unknown."""
    if not np.isfinite(covariance_m2).all():
        return np.empty((0, 2))
    variances, axes = np.linalg.eigh(covariance_m2)
    return CIRCLE * (_SIGMAS_95 * np.sqrt(np.maximum(variances, 0))) @ axes.T


def strokes(*stops: FloatArray) -> FloatArray:
    """Separate lines as one: each of `stops` has the next (x, y) of every line."""
    return np.stack([*stops, stops[0] * np.nan], axis=1).reshape(-1, 2)
