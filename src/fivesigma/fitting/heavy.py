"""A few heavy events, which might as well have landed where a parameter is measured.

The sandwich takes the variance from where they did land. So it is raised to what they would give if
they were spread over their range like the other events.
"""

import numpy as np

from fivesigma.core.arrays import Floats

# Up to this many events are rare. They are heavy at this many times the weight of the next.
_RARE, _HEAVY = 300, 3.0
_NEIGHBOURS = 3


def heavy_squares(weights: Floats) -> Floats:
    """The squared weights of the rare heavy events, and 0 for the others."""
    sizes, rank = np.abs(weights), max(len(weights) - _RARE - 1, len(weights) // 2)
    return np.where(sizes > _HEAVY * np.partition(sizes, rank)[rank], sizes**2, 0.0)


def heavy_variances(sums: Floats, variances: Floats) -> Floats:
    """What such events add to each bin. They show as a mean weight above those on both sides."""
    means = np.where(sums > 0, variances / np.where(sums > 0, sums, 1), np.inf)
    padded = np.pad(means, _NEIGHBOURS, mode="reflect")
    least = np.lib.stride_tricks.sliding_window_view(padded, _NEIGHBOURS).min(axis=1)
    beside = np.maximum(least[: len(sums)], least[_NEIGHBOURS + 1 :])
    return np.where((sums > 0) & (means > _HEAVY * beside), variances, 0.0)


def unseen_variance(scores: Floats, points: Floats, counts: Floats, squares: Floats) -> Floats:
    """`squares` are those of the heavy events, in each row. The scores must be whitened."""
    added = np.zeros((scores.shape[1],) * 2)
    if (number := np.count_nonzero(is_heavy := squares > 0)) < 2:
        return added
    low, high = points[is_heavy].min(axis=0), points[is_heavy].max(axis=0)
    margin = np.nan_to_num(high - low) / (number - 1)
    shares = np.abs(counts) * ((points >= low - margin) & (points <= high + margin)).all(axis=1)
    added = (scores.T * (shares * (squares.sum() / shares.sum()) - squares)) @ scores
    sizes, directions = np.linalg.eigh(added)
    return np.asarray(directions * sizes.clip(0) @ directions.T)
