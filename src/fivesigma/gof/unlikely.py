"""Events where the model has next to none, which a test of the whole shape hardly feels.

For any density q, the model gives a chance of at most t to events whose own density is below
t·q. So each event has a p-value of its own, in any dimension, with no integral to take.
"""

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.sample import Sample
from fivesigma.fitting.model import Model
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


def _log_cauchy(points: Floats, drawn: Floats) -> Floats:
    """A density with the model's middle and spread, and far longer tails."""
    low, middle, high = np.quantile(drawn, [0.05, 0.5, 0.95], axis=0)
    scale = np.where(high > low, (high - low) / 2, 1.0)
    return np.asarray(
        -(2 * np.log(np.hypot(1, (points - middle) / scale)) + np.log(np.pi * scale)).sum(1)
    )
