"""What all plots share."""

from collections.abc import Callable
from typing import IO, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

COLOUR_A, COLOUR_B, GREY = "#cb181d", "#2171b5", "#bdbdbd"
Size = tuple[float, float]


def axes_or_new(ax: Axes | None, size: Size = (6.0, 4.2)) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def save(draw: Callable[..., Any], target: str | IO[bytes], size: Size, dpi: int = 130) -> None:
    """Without pyplot, so that no window opens and no figure lingers."""
    figure = Figure(figsize=size, layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.06))
    draw(ax=figure.subplots())
    figure.savefig(target, dpi=dpi)
