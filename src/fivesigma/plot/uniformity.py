"""A histogram of p-values."""

import numpy as np
from matplotlib.axes import Axes

from fivesigma.checks.diagnosis import MEANINGS
from fivesigma.checks.uniformity import Uniformity
from fivesigma.plot.style import COLOUR_B, GREY, axes_or_new


def plot_uniformity(result: Uniformity, *, ax: Axes | None = None) -> Axes:
    ax, count = axes_or_new(ax), len(result.pvalues)
    bins = 5 if count < 100 else 10 if count < 400 else 20
    # Closed on the right, as "p ≤ 0.05" is, so that sampled p-values fill the bins evenly.
    filled = np.bincount(
        np.ceil(result.pvalues * bins - 1e-9).clip(1).astype(int) - 1, minlength=bins
    )
    mean = count / bins
    spread = 2 * (mean * (1 - 1 / bins)) ** 0.5
    ax.axhspan(mean - spread, mean + spread, color=GREY, alpha=0.5, lw=0, label="flat, ±2σ")
    ax.stairs(filled, np.linspace(0, 1, bins + 1), color=COLOUR_B, lw=1.8, label="observed")
    ax.set(
        xlabel="p-value",
        ylabel="count",
        xlim=(0, 1),
        ylim=(0, 1.25 * max(filled.max(), mean + spread)),
    )
    ax.set_title(MEANINGS[result.diagnosis], fontsize="small")
    ax.legend(frameon=False, ncols=2, loc="upper right")
    return ax
