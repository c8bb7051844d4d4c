"""A bump hunt's spectrum, above its scan."""

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from fivesigma.core.summary import sigma_text
from fivesigma.discovery.result import Bump
from fivesigma.plot.style import (
    COLOUR_A,
    COLOUR_B,
    DATA,
    GREY,
    WIDE,
    axes_or_new,
    lower_panel,
    make_room,
)

_HIGHEST_SIGMA = 37.0


def plot_bump(result: Bump, *, ax: Axes | None = None) -> Axes:
    """The scan is an inset below `ax`: its `child_axes[0]`."""
    ax, edges, (counts, background, both) = axes_or_new(ax, WIDE), result.edges, result.spectrum
    ax.errorbar((edges[1:] + edges[:-1]) / 2, counts, np.sqrt(counts), label="data", **DATA)
    ax.stairs(both, edges, baseline=None, color=COLOUR_A, lw=1.4, label="with the best peak")
    ax.stairs(background, edges, baseline=None, color=COLOUR_B, lw=1.4, label="background alone")
    ax.set(ylabel="events", xlim=(edges[0], edges[-1]), ylim=(0, None))
    local = sigma_text(result.local_log_pvalue, False)
    whole = sigma_text(result.log_pvalue, result.is_bound)
    ax.set_title(f"At {result.position:.5g}: local {local}, global {whole}", fontsize="medium")
    ax.legend(frameon=False)

    panel = lower_panel(ax, 0.5, "".join(result.columns) or "x")
    sigmas = np.sqrt(result.q.max(axis=1)).clip(max=_HIGHEST_SIGMA)
    top = max(3, int(np.ceil(sigmas.max())))
    for sigma in range(1, top + 1, top // 6 + 1):
        panel.axhline(special.ndtr(-sigma), color=GREY, lw=0.7)
        panel.text(
            1.01,
            special.ndtr(-sigma),
            f"{sigma}σ",
            va="center",
            fontsize="small",
            transform=panel.get_yaxis_transform(),
        )
    panel.semilogy(result.positions[:, 0], special.ndtr(-sigmas), color="black", lw=1.2)
    panel.set(ylabel="local p, by Wilks", ylim=(special.ndtr(-min(top + 0.3, _HIGHEST_SIGMA)), 1))
    make_room(ax)
    return ax
