"""Cuts, efficiencies, ROC curves and classifiers."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fivesigma.core.arrays import Floats
from fivesigma.core.sample import Sample
from fivesigma.plot.style import COLOUR_A, COLOUR_B, DATA, GREY, axes_or_new, plain_legend
from fivesigma.selection.classifiers import Classifier
from fivesigma.selection.estimate import BinnedEstimate
from fivesigma.selection.merit import BestCut
from fivesigma.selection.performance import Performance, weighted_level
from fivesigma.selection.posterior import Posterior
from fivesigma.selection.roc import Roc

_BINS = 50
_SHOWN_POINTS = 4000


def plot_binned(result: BinnedEstimate, *, ax: Axes | None = None) -> Axes:
    ax, edges = axes_or_new(ax), result.edges
    errors = np.nan_to_num([result.values - result.lower, result.upper - result.values]).clip(0)
    ax.errorbar((edges[1:] + edges[:-1]) / 2, result.values, errors, np.diff(edges) / 2, **DATA)
    ax.axhline(0, color=GREY, lw=0.7)
    ax.set(xlabel="x", ylabel=result.name, xlim=(edges[0], edges[-1]))
    return ax


def plot_roc(result: Roc, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    contaminations = np.geomspace(max(1 / result.sides[1].size, 1e-4), 1, 150)
    values, lower, upper = result.band(contaminations)
    (line,) = ax.semilogx(
        contaminations, values, label=f"{label + ': ' if label else ''}area {result.area:.3f}"
    )
    ax.fill_between(contaminations, lower, upper, color=line.get_color(), alpha=0.25, lw=0)
    ax.set(
        xlabel="contamination (background accepted)",
        ylabel="efficiency",
        xlim=(contaminations[0], 1),
    )
    plain_legend(ax)
    return ax


def _shared_edges(columns: list[tuple[Floats, Floats]]) -> Floats:
    ends = [weighted_level(x, shares, kept) for x, shares in columns for kept in (0.999, 0.001)]
    low, high = min(ends), max(ends)
    if high - low < 100 and not any(np.any(x % 1) for x, _ in columns):
        return np.arange(low - 0.5, high + 1)
    return np.linspace(low, high if high > low else low + 1, _BINS + 1)


def plot_performance(result: Performance, *, ax: Axes | None = None) -> Axes:
    ax, signal = axes_or_new(ax), result.populations["signal"]
    names = (
        signal.sample.columns
        if signal.sample
        else signal.model.domain.names
        if signal.model
        else None
    )
    tables = {name: each.weighted_points for name, each in result.populations.items()}
    colours = [COLOUR_A, COLOUR_B, *(f"C{k}" for k in range(2, len(tables)))]
    if signal.dimensions == 1:
        edges = _shared_edges([(points[:, 0], shares) for points, shares in tables.values()])
        for (name, (points, shares)), colour in zip(tables.items(), colours, strict=False):
            ax.stairs(
                np.histogram(points[:, 0], edges, weights=shares)[0],
                edges,
                color=colour,
                lw=1.5,
                label=name,
            )
        x = np.linspace(edges[0], edges[-1], 1000)
        is_inside = result.region.accepts(
            Sample(x.round() if edges[1] - edges[0] == 1 else x, columns=names)
        )
        ax.fill_between(
            x,
            0,
            1,
            is_inside.tolist(),
            color=GREY,
            alpha=0.4,
            lw=0,
            transform=ax.get_xaxis_transform(),
            label="accepted",
        )
        ax.set(ylabel="share", xlim=(edges[0], edges[-1]))
    else:
        rng = np.random.default_rng(0)
        for (name, (points, shares)), colour in zip(tables.items(), colours, strict=False):
            shown = points[
                rng.choice(len(points), _SHOWN_POINTS, p=np.abs(shares) / np.abs(shares).sum())
            ]
            is_inside = result.region.accepts(Sample(shown, columns=names))
            for rows, alpha, word in ((is_inside, 0.9, "accepted"), (~is_inside, 0.2, "rejected")):
                ax.scatter(
                    shown[rows, 0],
                    shown[rows, 1],
                    5,
                    colour,
                    alpha=alpha,
                    lw=0,
                    label=f"{name}, {word}",
                )
        ax.set_ylabel(names[1] if names else "x1", parse_math=False)
    ax.set_xlabel(names[0] if names else "x", parse_math=False)
    plain_legend(ax)
    return ax


def plot_best_cut(result: BestCut, *, ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    ax.plot(result.scan[:, 0], result.scan[:, 1], color=COLOUR_B, label="on the events that chose")
    ax.axhspan(result.merit.lower, result.merit.upper, color=COLOUR_A, alpha=0.2, lw=0)
    ax.axhline(result.merit, color=COLOUR_A, lw=1, label="the best cut, on other events")
    ax.set_xlabel(result.scanned, parse_math=False)
    ax.set(ylabel=result.name, ylim=(0, None))
    plain_legend(ax)
    return ax


def plot_classifier(result: Classifier, *, ax: Axes | None = None) -> Axes:
    ax, pairs = axes_or_new(ax), result.training_scores
    edges = _shared_edges([(held.values[:, 0], held.shares) for _, held in pairs])
    for name, colour, (seen, held) in zip(
        ("signal", "background"), (COLOUR_A, COLOUR_B), pairs, strict=True
    ):
        trained = np.histogram(seen.values[:, 0], edges, weights=seen.shares)[0]
        shares, variances = (
            np.histogram(held.values[:, 0], edges, weights=held.shares**k)[0] for k in (1, 2)
        )
        style: dict[str, Any] = {**DATA, "color": colour}
        ax.stairs(trained, edges, fill=True, color=colour, alpha=0.25, label=f"{name}, trained on")
        ax.errorbar(
            (edges[1:] + edges[:-1]) / 2,
            shares,
            np.sqrt(variances),
            label=f"{name}, held out",
            **style,
        )
    ax.set(xlabel="score", ylabel="share")
    ax.margins(y=0.35)
    ax.legend(frameon=False, ncols=2, fontsize="x-small", loc="upper center")
    return ax


def plot_posterior(result: Posterior, *, ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    for name, chances in result.items():
        counts, edges = np.histogram(chances, 40, (0, 1))
        ax.stairs(counts, edges, lw=1.5, label=str(name))
    ax.set(xlabel="probability of the species", ylabel="tracks", yscale="log", xlim=(0, 1))
    plain_legend(ax)
    return ax
