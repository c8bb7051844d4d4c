"""What all plots share."""

from collections.abc import Callable
from typing import IO, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from fivesigma.core.arrays import Floats

COLOUR_A, COLOUR_B, GREY = "#cb181d", "#2171b5", "#bdbdbd"
Size = tuple[float, float]
WIDE = (7.6, 5.2)
DATA: dict[str, Any] = {"fmt": "o", "ms": 2.5, "lw": 1, "color": "black"}


def axes_or_new(ax: Axes | None, size: Size = (6.0, 4.2)) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def plain_legend(ax: Axes) -> None:
    for text in ax.legend(frameon=False).get_texts():
        text.set_parse_math(False)


def lower_panel(ax: Axes, height: float, label: str) -> Axes:
    ax.tick_params(labelbottom=False)
    panel = ax.inset_axes((0, -height - 0.05, 1, height), sharex=ax)
    panel.set_xlabel(label, parse_math=False)
    return panel


def make_room(ax: Axes) -> None:
    """A tall inset shrinks with its axes, so the layout takes several passes to settle."""
    figure = ax.figure
    if isinstance(figure, Figure) and isinstance(
        engine := figure.get_layout_engine(), ConstrainedLayoutEngine
    ):
        for _ in range(3):
            engine.execute(figure)


def pull_panel(ax: Axes, edges: Floats | None, pulls: Floats, label: str) -> Axes:
    panel = lower_panel(ax, 0.26, label)
    panel.axhspan(-2, 2, color=GREY, alpha=0.35, lw=0)
    if edges is not None:
        panel.stairs(pulls.clip(0), edges, fill=True, color=COLOUR_A)
        panel.stairs(pulls.clip(None, 0), edges, fill=True, color=COLOUR_B)
    limit = max(3.5, 1.1 * float(np.abs(pulls[np.isfinite(pulls)]).max(initial=0)))
    panel.set(ylim=(-limit, limit), ylabel="pull")
    return panel


def save(draw: Callable[..., Any], target: str | IO[bytes], size: Size, dpi: int = 130) -> None:
    """Without pyplot, so that no window opens and no figure lingers."""
    figure = Figure(figsize=size, layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.06))
    draw(ax=figure.subplots())
    figure.savefig(target, dpi=dpi)
