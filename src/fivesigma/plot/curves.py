"""The K-function in its envelope."""

from matplotlib.axes import Axes

from fivesigma.gof.patterns import KResult
from fivesigma.plot.style import COLOUR_A, GREY, axes_or_new


def plot_k_function(result: KResult, *, ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    label = "global envelope: 5% of toys leave it on each side"
    ax.axhspan(result.lower, result.upper, color=GREY, alpha=0.5, lw=0, label=label)
    ax.axhline(0, color="black", lw=0.6)
    ax.plot(result.radii, result.excess, color=COLOUR_A, label="data")
    ax.set(xlabel="r", ylabel="L(r) − r", xlim=(0, result.radii[-1]))
    ax.margins(y=0.25)
    ax.legend(frameon=False, loc="upper left")
    return ax
