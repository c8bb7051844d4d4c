"""Histograms of rounded values, whose bins hold whole steps and so have other edges than they say.

A histogram does not tell its values' step. But bins that hold unequal numbers of steps make a comb,
which no smooth density has and which each step predicts without a free parameter.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.lattices import usual_steps
from fivesigma.core.rounding import Grid
from fivesigma.fitting.costs import Binned, differences
from fivesigma.fitting.data import Counts
from fivesigma.fitting.domains import Integers
from fivesigma.fitting.minimising import Problem
from fivesigma.fitting.model import Model
from fivesigma.fitting.rounding import Grids, likeliest, slab_shares

# By how much a step must lower χ²; and by how many errors its comb may differ from the one seen.
_EVIDENCE, _MISMATCH = 16.0, 3.5
_NEIGHBOURS = 7
_SLACK = 0.3  # of a tooth, since a wrong shape has wrong teeth
_FINEST, _COARSEST = 1 / 300, 10  # of the steps tried, in bins
_FEWEST_BINS, _MOST_BINS = 5, 20_000


@dataclass(frozen=True)
class Comb:
    axis: int
    step: float
    edges: Floats  # of the true values in each bin
    gain: float  # in χ²
    rest: float  # χ² for each degree of freedom, with these edges
    is_sure: bool  # or else physics might have done the same, by a shift or in one end bin


def on_grids(counts: Counts, grids: Grids, limits: Floats) -> Counts:
    """For steps that are known, from the events. An end at or beyond a limit goes to that."""
    moved = []
    for edges, grid, ends in zip(counts.edges, grids, limits, strict=True):
        moved.append(edges if grid is None else _between_steps(edges, grid, ends))
    return counts.with_edges(moved)


def _between_steps(edges: Floats, grid: Grid, limits: Floats) -> Floats:
    moved, is_finite = edges.copy(), np.isfinite(edges)
    values = grid.rounded(edges[is_finite])
    nearest = grid.values[
        np.interp(values, grid.values, range(len(grid.values))).round().astype(int)
    ]
    low, high = grid.cells(values)
    values = np.where(np.abs(nearest - values) < 0.1 * (high - low), nearest, values)
    goes_up = values >= edges[is_finite]
    # `bins=` takes events on either end, or a rounding error beyond it.
    for end, is_low in ((0, True), (-1, False)):
        if is_finite[end] and abs(values[end] - edges[end]) < 1e-3 * (high - low)[end]:
            goes_up[end] = is_low
    moved[is_finite] = np.where(goes_up, low, high)
    return np.asarray(np.maximum.accumulate(moved.clip(*limits)))


def on_integers(counts: Counts, model: Model, is_closed: bool = False) -> Counts:
    """For a discrete model. numpy's last bin holds its upper edge too, and other programs' do not.

    Unless it is known that it `is_closed`, its count tells.
    """
    if not isinstance(model.domain, Integers):
        return counts
    edges = np.ceil(counts.edges[0] - 1e-9) - 0.5
    is_on_edge = counts.edges[0][-1] == edges[-1] + 0.5 < model.domain.limits[0, 1]
    if is_on_edge and (is_closed or len(edges) < 3):
        edges[-1] += is_closed
    elif is_on_edge:
        first = edges[edges < edges[-2]].max(initial=edges[-2] - 1)
        beside, own, extra = slab_shares(model, 0, np.array([first, *edges[-2:], edges[-1] + 1]))
        count_beside = counts.sums[:-1][edges[:-2] >= first].sum()
        edges[-1] += likeliest(np.array([own, own + extra]), beside, counts.sums[-1], count_beside)
    return counts.with_edges([edges])


def find_combs(cost: Binned, theta: Floats, fitted: Problem | None) -> list[Comb]:
    """For each axis, any rounding that explains what the `fitted` parameters cannot."""
    data, combs = cost.data, list[Comb]()
    if isinstance(cost.model.domain, Integers) or cost.size < _EVIDENCE:
        return combs
    shape = [len(each) - 1 for each in data.edges]
    for axis, edges in enumerate(data.edges):
        others = tuple(k for k in range(len(shape)) if k != axis)
        edges = edges.clip(*cost.model.domain.limits[axis])

        def summed(values: Floats, others: tuple[int, ...] = others) -> Floats:
            return np.asarray(cost.scale * values.reshape(*shape, -1).sum(axis=others))

        counts, expected = summed(data.sums)[:, 0], summed(cost.rates.shares(theta))[:, 0]
        expected *= counts.sum() / expected.sum()
        variances = expected + 1
        if data.variances is not None:
            squares = cost.scale * summed(data.variances)[:, 0]
            variances *= (squares + 1) / (np.abs(counts) + 1)
        pulls, ndf = (counts - expected) / np.sqrt(variances), (expected / (expected + 1)).sum()
        is_poor = pulls @ pulls > ndf + 2 * (2 * ndf) ** 0.5 or np.abs(pulls).max() > _MISMATCH
        if not (is_poor and np.isfinite(edges).all() and _FEWEST_BINS <= len(counts) <= _MOST_BINS):
            continue
        slopes = np.zeros((len(counts), 0))
        if fitted is not None and fitted.is_free.any():
            moves = differences(cost.rates.shares, theta, fitted.steps, fitted.limits)
            slopes = summed(moves) * (1e3 * fitted.steps[fitted.is_free] * data.sums.sum())
        below = _cumulative(cost.model.nearby(theta), axis, edges, counts.sum())
        seen = _Axis(data.edges[axis], edges, counts, expected, variances)
        if (comb := seen.comb(axis, below, slopes)) is not None:
            combs.append(comb)
    return combs


def _cumulative(model: Model, axis: int, edges: Floats, total: float) -> Callable[[Floats], Floats]:
    """The events expected below any point of this axis, also a little beyond its ends."""
    from scipy.interpolate import PchipInterpolator

    fine = np.unique(np.interp(np.arange(4 * len(edges) - 3) / 4, range(len(edges)), edges))
    return PchipInterpolator(fine, total * np.append(0, np.cumsum(slab_shares(model, axis, fine))))


def uncombed(model: Model, counts: Counts, combs: list[Comb]) -> tuple[Model, Counts]:
    edges, limits = list(counts.edges), model.domain.limits.copy()
    for comb in combs:
        edges[comb.axis], (low, high) = comb.edges, limits[comb.axis]
        limits[comb.axis] = min(low, comb.edges[0]), max(high, comb.edges[-1])
    is_same = np.array_equal(limits, model.domain.limits)
    return model if is_same else model.between(limits), counts.with_edges(edges)


def comb_notes(combs: list[Comb]) -> tuple[str, ...]:
    return tuple(
        f"The counts show that the values were rounded to {comb.step:g}"
        f"{f' on axis {comb.axis}' * (len(combs) > 1 or comb.axis > 0)}, so each bin was taken to "
        "hold whole steps."
        for comb in combs
    )


@dataclass(frozen=True)
class _Axis:
    given: Floats  # the edges as they were filled
    edges: Floats  # within the model's domain
    counts: Floats
    expected: Floats
    variances: Floats

    def comb(self, axis: int, below: Callable[[Floats], Floats], slopes: Floats) -> Comb | None:
        errors, widths = np.sqrt(self.variances), np.diff(self.edges)
        smooth = np.column_stack([self.expected, slopes]) / errors[:, None]
        vectors, sizes, _ = np.linalg.svd(smooth, full_matrices=False)
        basis, width = vectors[:, sizes > 1e-6], float(np.median(widths[widths > 0]))

        def rough(counts: Floats) -> Floats:
            pulls = (counts - self.expected) / errors
            return np.asarray(pulls - pulls @ basis @ basis.T)

        pulls, found = rough(self.counts), []
        ndf = max((self.expected / (self.expected + 1)).sum() - basis.shape[1], 1)
        for step in usual_steps(_FINEST * width, _COARSEST * width):
            tried = self._true_edges(step)
            tried = tried[((np.diff(tried) > 0) | (self.counts == 0)).all(axis=1)]
            if not len(tried):
                continue
            expected = np.diff(below(tried)).clip(0)
            rests = ((pulls - rough(expected)) ** 2).sum(axis=1)
            edges, expected, rest = tried[k := int(rests.argmin())], expected[k], rests[k] / ndf
            teeth, needed = rough(expected), _EVIDENCE * max(rest, 1)
            if (gain := pulls @ pulls - rests[k]) < needed:
                continue
            size = float(np.linalg.norm(teeth))
            noise = max(teeth**2 @ ((expected + 1) / (self.expected + 1)) / size**2, rest, 1) ** 0.5
            if abs(pulls @ teeth / size - size) > _MISMATCH * noise + 0.02 * size:
                continue
            if not _is_as_sharp(pulls, teeth, noise / max(rest, 1) ** 0.5):
                continue
            # Some step would match any misfit of an end bin, so that speaks only for usual ones.
            is_usual = math.log10(step) % 1 == 0 or math.isclose(step, width, rel_tol=1e-6)
            shifted = self.edges - step / 2
            if not is_usual:
                shifted[[0, -1]] = edges[[0, -1]]
            left = pulls - rough(np.diff(below(shifted)))
            is_sure = left @ left - rests[k] > needed
            if is_sure or is_usual or math.log10(2 * step) % 1 == 0:
                found.append(Comb(axis, step, edges, gain, rest, is_sure))
        return max(found, key=lambda comb: (comb.is_sure, comb.gain), default=None)

    def _true_edges(self, step: float) -> Floats:
        """For each way in which values on an edge may have been binned, and the ends been cut."""
        given, (low, high) = self.given, self.edges[[0, -1]]
        multiples = np.rint(given / step)
        ways = np.unique(list(_going_up(given, multiples, step)), axis=0)
        inner = ((multiples + 0.5 - ways) * step)[:, 1:-1]
        ends = []
        for edge, inwards in ((low, 1), (high, -1)):
            first = inwards * math.ceil(inwards * edge / step - 1e-6) * step  # the outermost value
            outer, is_on_edge = first - inwards * step / 2, abs(first - edge) < 1e-6 * step
            ends.append(
                {
                    outer,
                    edge if (edge - outer) * inwards > 0 else outer,
                    outer + inwards * step * is_on_edge,
                }
            )
        return np.array(
            [[a, *row.clip(a, b), b] for row in inner for a, b in itertools.product(*ends)]
        )


def _is_as_sharp(pulls: Floats, teeth: Floats, noise: float) -> bool:
    """A wrong shape can match an end bin's tooth in size, but then its neighbours are off too."""
    from scipy.signal import savgol_filter

    seen, sharp = (x - savgol_filter(x, min(_NEIGHBOURS, len(x)), 1) for x in (pulls, teeth))
    size = np.linalg.norm(sharp)
    return bool(seen @ sharp / size > max((1 - _SLACK) * size - _MISMATCH * noise, size / 2))


def _going_up(edges: Floats, multiples: Floats, step: float) -> Iterator[Array]:
    """Whether the value nearest to each edge is in the bin above, as numpy, boost and ROOT see it.

    For one on the edge that hangs on the last bit, and so on how the value was stored.
    """
    bins, span = np.arange(len(edges)), edges[-1] - edges[0]
    yield multiples * step > edges - 1e-6 * step
    for values in (multiples / (1 / step), multiples * step, (multiples * step).astype(np.float32)):
        yield values >= edges
        if np.allclose(np.diff(edges), span / bins[-1], rtol=1e-6, atol=0):
            yield (values - edges[0]) / span * bins[-1] >= bins
            yield bins[-1] * (values - edges[0]) / span >= bins
