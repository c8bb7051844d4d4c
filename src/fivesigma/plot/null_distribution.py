"""A statistic's null distribution, and its observed value."""

import numpy as np
from matplotlib.axes import Axes

from fivesigma.core.errors import InputError
from fivesigma.core.result import Result
from fivesigma.plot.style import COLOUR_A, GREY, axes_or_new


def plot_null_distribution(result: Result, *, ax: Axes | None = None) -> Axes:
    draws = result.null_distribution
    if not len(draws):
        raise InputError("this result holds no draws; run the test with method=fs.Permutation().")
    ax = axes_or_new(ax)
    low, high = draws.min(), draws.max()
    span = high - low or abs(high) or 1.0
    # A far observation would squeeze the null into one bin, so it becomes an arrow.
    is_far = result.statistic > high + 4 * span
    edges = np.linspace(low - 0.02 * span, high + 0.02 * span, 41)
    ax.stairs(np.histogram(draws, edges)[0], edges, fill=True, color=GREY, label="null hypothesis")
    label = f"observed, {result.statistic:.3g}"
    if is_far:
        place = ax.get_xaxis_transform()
        ax.plot(high + 0.3 * span, 0.3, ">", color=COLOUR_A, ms=10, transform=place, label=label)
    else:
        ax.axvline(result.statistic, color=COLOUR_A, label=label)
    ax.set_xlabel(
        f"statistic with {result.kernel}" if result.kernel else "statistic", parse_math=False
    )
    ax.set_ylabel("draws")
    ax.locator_params(axis="x", nbins=6)
    ax.legend(loc="upper right")
    return ax
