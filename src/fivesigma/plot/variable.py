"""One variable's two histograms, above their pulls."""

from matplotlib.axes import Axes

from fivesigma.comparing.comparison import Variable
from fivesigma.plot.style import COLOUR_A, COLOUR_B, axes_or_new, pull_panel

_MAX_LABELS = 30


def plot_variable(variable: Variable, *, ax: Axes | None = None) -> Axes:
    """The pulls are an inset below `ax`: its `child_axes[0]`."""
    ax, overlay = axes_or_new(ax), variable.overlay
    edges = overlay.edges
    first, second = overlay.shares
    first_errors, second_errors = overlay.errors
    centres = (edges[1:] + edges[:-1]) / 2
    band = {"baseline": second - second_errors, "fill": True, "alpha": 0.25}
    ax.stairs(second + second_errors, edges, color=COLOUR_B, **band)
    ax.stairs(second, edges, color=COLOUR_B, label="b")
    ax.errorbar(centres, first, first_errors, fmt="o", ms=2.5, lw=1, color=COLOUR_A, label="a")
    ax.set_ylabel("share of the sample")
    ax.set_xlim(edges[0], edges[-1])
    ax.set_ylim(bottom=min(0.0, overlay.shares.min()))
    ax.legend(frameon=False)
    panel = pull_panel(ax, edges, overlay.pulls, variable.name)
    if overlay.labels:
        step = len(overlay.labels) // _MAX_LABELS + 1
        labels = [label[:16] for label in overlay.labels[::step]]
        rotation = 90 if sum(map(len, labels)) > 36 else 0
        panel.set_xticks(centres[::step], labels, rotation=rotation, parse_math=False)
    return ax
