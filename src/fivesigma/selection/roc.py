"""The ROC curve of a score, and the area under it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError, fraction
from fivesigma.core.jit import jit
from fivesigma.core.renderers import renderer
from fivesigma.core.repeats import with_many_repeats_grouped
from fivesigma.core.sample import Sample, effective_size
from fivesigma.core.tables import Rows, Tabulated
from fivesigma.core.threads import threaded_map
from fivesigma.intervals.profile import ONE_SIGMA, sigmas
from fivesigma.selection.efficiency import OUTSIDE, interval_ends, powers
from fivesigma.selection.estimate import Estimate
from fivesigma.selection.populations import Domain, Population, Sampled, population

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_FEW_EVENTS = 30


@dataclass(frozen=True)
class _Side:
    """Scores in rising order."""

    scores: Floats
    shares: Floats  # empty where all are equal
    is_exact: bool
    size: float  # effective

    def ends(self, thresholds: Floats, cl: float, inflation: float) -> Floats:
        """Of the share at or above each threshold."""
        below = np.searchsorted(self.scores, thresholds)
        if len(self.shares):
            sums = np.cumsum(powers(np.append(0, self.shares) * self.size), axis=1)
            failing, total = sums[:, below], sums[:, -1:]
        else:
            failing, total = np.tile(below.astype(float), (4, 1)), np.full((4, 1), len(self.scores))
        ends = interval_ends(
            (total - failing) / inflation,
            failing / inflation,
            cl,
            "weighted" if len(self.shares) else "clopper-pearson",
        )
        return ends[[0, 0, 0]] if self.is_exact else ends


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Roc(Tabulated):
    """What a cut at each of the falling `thresholds` keeps of signal, and of background."""

    thresholds: Floats
    efficiency: Floats
    contamination: Floats
    area: Estimate
    cl: float
    sides: tuple[_Side, _Side]
    inflation: float = 1.0  # of variances, by groups

    @cached_property
    def _rising(self) -> Floats:
        """Negative weights make the curve double back."""
        return np.maximum.accumulate(self.contamination)

    def inflated(self, factor: float) -> Roc:
        """With its variances multiplied."""
        area = self.area
        ends = area + factor**0.5 * (np.array([area.lower, area.upper]) - area)
        lower, upper = ends if area.notes else ends.clip(0, 1)
        wider = Estimate(area, lower, upper, area.notes)
        return replace(self, area=wider, inflation=self.inflation * factor)

    def band(self, contaminations: ArrayLike) -> Floats:
        """Rows of the efficiency at each contamination, and the ends of its own interval."""
        asked = np.atleast_1d(np.asarray(contaminations, float))
        values = np.interp(asked, self._rising, self.efficiency)
        cuts = self.thresholds[(np.searchsorted(self._rising, asked, side="right") - 1).clip(0)]
        own, other = (side.ends(cuts, self.cl, self.inflation) for side in self.sides)
        # A cut that accepts more background than was seen means less signal at this contamination.
        moved = (
            np.interp(asked - (other[[2, 1]] - other[0]), self._rising, self.efficiency) - values
        )
        down, up = np.hypot(own[1:] - own[0], moved)
        lower = np.maximum(values - down, np.minimum(values, 0))
        upper = np.minimum(values + up, np.maximum(values, 1))
        return np.stack([values, lower, upper])

    def efficiency_at(self, contamination: float) -> Estimate:
        return Estimate(*self.band(fraction("contamination", contamination))[:, 0])

    def plot(self, *, label: str | None = None, ax: Axes | None = None) -> Axes:
        """The curve, in its band."""
        axes: Axes = renderer("plot.selection", "plot_roc")(self, label=label, ax=ax)
        return axes

    def table(self) -> tuple[str, Rows]:
        rows = [(f"efficiency at {x:.0%}", repr(self.efficiency_at(x))) for x in (0.01, 0.1)]
        rows += [("note", "High scores are kept, and the signal lies low; negate them.")] * (
            self.area.upper < 0.45
        )
        return "ROC curve", [("area", repr(self.area)), *rows]


def roc(signal: Any, background: Any, *, cl: float = ONE_SIGMA, domain: Domain = None) -> Roc:
    """Efficiency against contamination, for a cut that keeps high scores.

    Each side is the scores of a sample, which may have weights and groups, or their distribution.
    The area is the chance that signal scores above background, with half of any ties. Its
    interval is DeLong's.

    >>> roc([2, 3, 4], [1, 2, 3]).area.real
    0.7777777777777778
    """
    sources = [population(signal, domain), population(background, domain, "background")]
    if any(each.dimensions != 1 for each in sources):
        raise InputError(
            "roc takes one score for each event; for several variables, train a classifier."
        )
    sources = _with_copies_grouped(sources)
    first, second = threaded_map(_sorted, sources, "Sorting")
    thresholds, kept, accepted, sums = _sweep(
        first.scores, first.shares, second.scores, second.shares
    )
    area = float(sums[0])
    parts = [
        sums[3] - 2 * area * sums[2] + area**2 * sums[1],
        sums[6] - 2 * area * sums[5] + area**2 * sums[4],
    ]
    plain = variance = sum(
        max(part, 0.0)
        for part, side in zip(parts, (first, second), strict=True)
        if not side.is_exact
    )
    if any(each.sample and each.sample.groups is not None for each in sources):
        curves = ((1 - accepted, sources[0]), (kept, sources[1]))
        variance = sum(
            _by_groups(s.sample, thresholds, curve, area) for curve, s in curves if s.sample
        )
    sizes = [
        _independent(each.sample, side)
        for each, side in zip(sources, (first, second), strict=True)
        if each.sample
    ]
    return Roc(
        thresholds=thresholds,
        efficiency=kept,
        contamination=accepted,
        area=_area(area, variance, sizes, cl),
        cl=cl,
        sides=(first, second),
        inflation=max(variance / plain, 1.0) if plain else 1.0,
    )


def _with_copies_grouped(sources: list[Population]) -> list[Population]:
    """Scores that both samples have tie by chance, as a tree's do."""

    def grouped(side: int) -> Population:
        if (own := sources[side].sample) is None:
            return sources[side]
        return Sampled(with_many_repeats_grouped(own, sources[1 - side].sample, side))

    return list(threaded_map(grouped, [0, 1], "Checking"))


def _sorted(source: Population) -> _Side:
    sample = source.sample
    if sample is not None and sample.weights is None:
        return _Side(np.sort(sample.values[:, 0]), np.zeros(0), False, len(sample))
    points, shares = source.weighted_points
    order = np.argsort(points[:, 0])
    return _Side(points[order, 0], shares[order], sample is None, effective_size(shares))


def _by_groups(sample: Sample, thresholds: Floats, curve: Floats, area: float) -> float:
    slots = np.searchsorted(-thresholds, -sample.values[:, 0])
    terms = sample.shares * ((curve[slots] + curve[slots - 1]) / 2 - area)
    sums = (
        terms
        if sample.groups is None
        else np.bincount(np.unique(sample.groups, return_inverse=True)[1], terms)
    )
    return float(sums @ sums)


def _independent(sample: Sample, side: _Side) -> float:
    """The effective number of events, or of groups."""
    if sample.groups is None:
        return side.size
    units = np.unique(sample.groups, return_inverse=True)[1]
    return effective_size(np.bincount(units, sample.shares).astype(float))


def _area(area: float, variance: float, sizes: list[float], cl: float) -> Estimate:
    events, inside = min(sizes, default=math.inf), min(max(area, 0.0), 1.0)
    # A few events can show too little scatter, so what two Gaussians would give weighs in.
    both = inside - 2 * float(special.owens_t(float(special.ndtri(inside)), 3**-0.5))
    typical = (both - inside**2) * sum(1 / size for size in sizes)
    variance += max(typical - variance, 0.0) * _FEW_EVENTS / (_FEW_EVENTS + events)
    half = sigmas(cl) * math.sqrt(variance * (1 + 1 / events))
    if not -1e-9 <= area <= 1 + 1e-9:
        return Estimate(area, area - half, area + half, (OUTSIDE,))
    if min(area, 1 - area) < 1e-9:  # no overlap was seen, which bounds how much there is
        unseen = -math.expm1(math.log((1 - cl) / 2) / events)
        return Estimate(round(area), *((1 - unseen, 1.0) if area > 0.5 else (0.0, unseen)))
    ends = special.expit(special.logit(area) + np.array([-half, half]) / (area * (1 - area)))
    return Estimate(area, *ends)


@jit
def _sweep(
    x: Floats, x_shares: Floats, y: Floats, y_shares: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """From the top down. The sums are the area, and each side's Σw², Σw²F and Σw²F²."""
    i, j, count = len(x) - 1, len(y) - 1, 1
    thresholds, kept, accepted = np.empty(i + j + 3), np.zeros(i + j + 3), np.zeros(i + j + 3)
    thresholds[0], x_unit, y_unit = np.inf, 1 / len(x), 1 / len(y)
    signal = background = area = x0 = x1 = x2 = y0 = y1 = y2 = 0.0
    while i >= 0 or j >= 0:
        level = max(x[i] if i >= 0 else -np.inf, y[j] if j >= 0 else -np.inf)
        gained = gained_squares = lost = lost_squares = 0.0
        while i >= 0 and x[i] == level:
            share = x_shares[i] if len(x_shares) else x_unit
            gained, gained_squares, i = gained + share, gained_squares + share * share, i - 1
        while j >= 0 and y[j] == level:
            share = y_shares[j] if len(y_shares) else y_unit
            lost, lost_squares, j = lost + share, lost_squares + share * share, j - 1
        beaten, beating = 1 - background - lost / 2, signal + gained / 2
        area += gained * beaten
        x0 = x0 + gained_squares
        x1 = x1 + gained_squares * beaten
        x2 = x2 + gained_squares * beaten**2
        y0, y1, y2 = y0 + lost_squares, y1 + lost_squares * beating, y2 + lost_squares * beating**2
        signal, background = signal + gained, background + lost
        thresholds[count], kept[count], accepted[count] = level, signal, background
        count += 1
    return (
        thresholds[:count],
        kept[:count],
        accepted[:count],
        np.array([area, x0, x1, x2, y0, y1, y2]),
    )
