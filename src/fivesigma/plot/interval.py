"""How an interval came about: its likelihood scan, or its belt."""

import numpy as np
from matplotlib.axes import Axes
from scipy.interpolate import PchipInterpolator

from fivesigma.intervals.feldman_cousins import belt
from fivesigma.intervals.result import Interval
from fivesigma.plot.style import COLOUR_A, COLOUR_B, GREY, axes_or_new


def plot_interval(result: Interval, *, ax: Axes | None = None) -> Axes:
    ax, level = axes_or_new(ax), f"{100 * result.cl:.4g}% CL"
    if result.observed is None:
        _scan(ax, result, level)
    else:
        seen, lower, upper = belt(result).T
        step = None if result.background is None else "mid"
        ax.fill_between(seen, lower, upper, step=step, color=GREY, lw=0, label=f"belt, {level}")  # type: ignore[arg-type]
        ax.vlines(
            result.observed, result.lower, result.upper, color=COLOUR_A, lw=2.5, label="observed"
        )
        ax.set(
            xlabel="measurement" if step is None else "events seen",
            ylabel=result.name,
            ylim=(lower.min(), None),
        )
        ax.margins(x=0)
    ax.legend(frameon=False)
    return ax


def _scan(ax: Axes, result: Interval, level: str) -> None:
    values, rises = result.scan.T
    # Its signed root is nearly straight, and so is safe to interpolate.
    roots = PchipInterpolator(values, np.sign(values - result.estimate) * np.sqrt(rises.clip(0)))
    fine = np.linspace(values[0], values[-1], 300)
    ax.axvspan(
        max(result.lower, values[0]),
        min(result.upper, values[-1]),
        color=GREY,
        alpha=0.5,
        lw=0,
        label=level,
    )
    ax.plot(fine, roots(fine) ** 2, color=COLOUR_B, label=result.method.split(";")[0])
    marker = "o" if result.seed is not None else ""
    ax.plot(
        result.critical[:, 0],
        result.critical[:, 1],
        "--",
        marker=marker,
        ms=3,
        color=COLOUR_A,
        label="rejected above",
    )
    ax.set(ylabel="−2Δ ln L", ylim=(0, None), xlim=(values[0], values[-1]))
    ax.set_xlabel(result.name, parse_math=False)
