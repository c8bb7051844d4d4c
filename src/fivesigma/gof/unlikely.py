"""Events where the model has next to none, which a test of the whole shape hardly feels.

For any density q, the model gives a chance of at most t to events whose own density is below
t·q. So each event has a p-value of its own, in any dimension, with no integral to take.
"""

from typing import Any

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.binning import grid_bounds
from fivesigma.core.histograms import as_histogram
from fivesigma.core.sample import Sample
from fivesigma.fitting.data import Counts, axis_order
from fivesigma.fitting.model import Model
from fivesigma.fitting.rates import BinRates
from fivesigma.gof.hypothesis import Hypothesis, is_plain
from fivesigma.null.statistic import Tail
from fivesigma.twosample.call import Call
from fivesigma.twosample.strays import count_strays, stray_tail

_DRAWN = 2000
_MOST_COUNTED = 1000


def unlikely_events(hypothesis: Hypothesis) -> Tail | None:
    """A fit only makes its own events likelier, so taking the model as fixed is cautious."""
    data, model = hypothesis.data, hypothesis.source
    if not is_plain(data):  # the test against the model's sample has counted them
        return None
    rng = hypothesis.seed.generator("unlikely")
    if not isinstance(model, Model):
        drawn = Sample(model.draw(20 * len(data) + _DRAWN, rng), columns=data.columns)
        call = Call(data, drawn, None, False, hypothesis.seed)
        return count_strays(data, drawn, lambda: call.design(None), ("the data", "the model"))
    with np.errstate(divide="ignore"):
        logs = np.log(np.ravel(model.pdf(data.values)))
    logs -= _log_cauchy(data.values, model.draw(_DRAWN, rng))
    ranks = np.arange(1, min(len(data), _MOST_COUNTED) + 1)
    rows = np.argpartition(logs, ranks[-1] - 1)[: ranks[-1]]
    rows = rows[np.argsort(logs[rows])]
    tails = special.betainc(ranks, len(data) - ranks + 1, np.exp(logs[rows].clip(max=0)))
    # The shares of the false-alarm rate, 1/k(k + 1), sum to 1.
    log_pvalues = np.log(np.maximum(tails, 1e-300) * ranks * (ranks + 1))
    where = ", ".join(f"{value:.6g}" for value in data.values[rows[0]])
    count = int(np.count_nonzero(logs < -np.log(1000 * len(data)))) or int(log_pvalues.argmin()) + 1
    text = f"{count:,} events lie where the model has next to none; the least likely is at {where}."
    return stray_tail(float(log_pvalues.min()), text)


def unlikely_flow(data: Any, counts: Counts, model: Model) -> Tail | None:
    """Too many entries beyond a histogram's axes, where the model's domain goes on.

    Too few may be a cut. The model is allowed half of each end bin too, which rounding may move.
    """
    whole, limits = as_histogram(data, "to test").flow, model.domain.limits
    if whole is None or not all(isinstance(bins[len(bins) // 2], tuple) for bins in whole.axes):
        return None
    order = axis_order(data, model.domain.names) or range(len(limits))
    tested, inside, inner = [slice(None)] * len(limits), [slice(None)] * len(limits), limits.copy()
    for own, axis, edges, ends in zip(inner, order, counts.edges, limits, strict=True):
        low, high = (not isinstance(whole.axes[axis][k], tuple) for k in (0, -1))
        inside[axis] = slice(int(low), -1 if high else None)
        is_open = ends[0] < edges[0], ends[1] > edges[-1]
        tested[axis] = slice(int(low and not is_open[0]), -1 if high and not is_open[1] else None)
        own[:] = np.where(is_open, [edges[:2].mean(), edges[-2:].mean()], ends)
    (total, squares), (within, inner_squares) = (
        (whole.sums[tuple(part)].sum(), whole.squares[tuple(part)].sum())
        for part in (tested, inside)
    )
    if not (total > within and np.all(inner[:, 0] < inner[:, 1])):
        return None
    boxes = grid_bounds([np.unique(ends) for ends in np.hstack([limits, inner])])
    shares = BinRates(model, boxes, total).shares(model.theta)
    chance = max(shares[(boxes != inner).any(axis=(1, 2))].sum(), 1e-300)
    unit = max(squares / total, (squares - inner_squares) / (total - within))  # an event's weight
    pvalue = special.betainc((total - within) / unit, within / unit + 1, chance)
    text = (
        f"{total - within:,.6g} entries lie beyond the axes, where the model has under "
        f"{chance * total:,.3g}. To leave them out, give h.to_numpy()."
    )
    return stray_tail(float(np.log(max(pvalue, 1e-300))), text)


def _log_cauchy(points: Floats, drawn: Floats) -> Floats:
    """A density with the model's middle and spread, and far longer tails."""
    low, middle, high = np.quantile(drawn, [0.05, 0.5, 0.95], axis=0)
    scale = np.where(high > low, (high - low) / 2, 1.0)
    return np.asarray(
        -(2 * np.log(np.hypot(1, (points - middle) / scale)) + np.log(np.pi * scale)).sum(1)
    )
