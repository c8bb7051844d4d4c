"""The map of where two samples differ."""

import numpy as np
from matplotlib.axes import Axes

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.names import required_name
from fivesigma.plot.style import WIDE, axes_or_new
from fivesigma.twosample.location import Location

_COLOURS = {1: ("#fcbba1", "#fb6a4a", "#a50f15"), -1: ("#b3d3ec", "#4292c6", "#08306b")}
_UNMARKED = "#d4d4d4"
# More points than this only paint over each other.
_MAX_POINTS = 80_000


def plot_location(
    location: Location,
    x: str | int | None = None,
    y: str | int | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    bands = location.bands
    columns = _columns(location, bands, x, y)
    ax = axes_or_new(ax, WIDE)
    coordinates = [location.values[:, column] for column in columns]
    labels = [location.columns[column] for column in columns]
    if len(columns) == 1:
        coordinates.append(location.contributions)
        labels.append("share of the statistic")
    size = float(np.clip(40_000 / len(bands), 1.5, 14))

    def scatter(chosen: Array, colour: str, label: str) -> None:
        rows = np.flatnonzero(chosen)
        shown = [values[rows[:: len(rows) // _MAX_POINTS + 1]] for values in coordinates]
        ax.scatter(shown[0], shown[1], s=size, c=colour, linewidths=0, label=label, rasterized=True)

    scatter(bands == 0, _UNMARKED, "under 1σ")
    for side, name in zip((1, -1), location.sides, strict=True):
        for band, colour in enumerate(_COLOURS[side], 1):
            scatter(
                (bands == band) & (location.excess == side), colour, f"{name} in excess, {band}σ"
            )
    ax.set_xlim(*_limits(coordinates[0], bands > 0))
    ax.set_ylim(*_limits(coordinates[1], bands > 0))
    ax.set_xlabel(labels[0], parse_math=False)
    ax.set_ylabel(labels[1], parse_math=False)
    ax.set_title(f"Global significance with {location.kernel}", parse_math=False, fontsize="medium")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=7 / size**0.5)
    return ax


def _columns(
    location: Location, bands: Array, x: str | int | None, y: str | int | None
) -> list[int]:
    chosen = [None if name is None else _column(location, name) for name in (x, y)]
    others = [column for column in _by_contrast(location, bands) if column not in chosen]
    spare = iter(sorted(others[: chosen.count(None)]))
    filled = [next(spare, None) if column is None else column for column in chosen]
    return [column for column in filled if column is not None]


def _column(location: Location, name: str | int) -> int:
    if isinstance(name, int) and 0 <= name < len(location.columns):
        return name
    return location.columns.index(required_name(name, location.columns))


def _by_contrast(location: Location, bands: Array) -> list[int]:
    """The columns, first those in which the marked events are least like the others."""
    step = len(bands) // _MAX_POINTS + 1
    values, marks = location.values[::step], (bands * location.excess)[::step]
    contrasts = []
    for column in values.T:
        bins = np.searchsorted(np.quantile(column, np.linspace(0, 1, 13)[1:-1]), column)
        sums = np.bincount(bins, marks - marks.mean())
        contrasts.append(
            (sums**2 / np.maximum(np.bincount(bins), 1)).sum() if np.ptp(column) else -1
        )
    return [int(column) for column in np.argsort(np.negative(contrasts), kind="stable")]


def _limits(values: Floats, is_marked: Array) -> tuple[float, float]:
    """All but far, unmarked outliers, which would squeeze the rest into a dot."""
    low, high = np.quantile(values, [0.01, 0.99])
    shown = values[is_marked | (np.abs(values - (low + high) / 2) <= 2 * (high - low))]
    low, high = (shown.min(), shown.max()) if len(shown) else (low, high)
    margin = 0.03 * (high - low) or 0.5
    return low - margin, high + margin
