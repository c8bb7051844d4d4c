"""The default scan: Gaussians from the size of the sample down to what the events afford."""

import math

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.pairs.glance import Glance
from fivesigma.pairs.kernels import Gaussian
from fivesigma.pairs.metric import Space
from fivesigma.twosample.design import Design

# A width must hold this fraction of the events, which bounds the size of meshes and operators.
_MIN_FRACTION = 3e-4
# In four or more dimensions a small sample can show a clump where its typical event has no
# neighbour at all, so there a width need only hold this many of its pairs.
_MIN_PAIRS = 3.0
_SMALL_SAMPLES = 4000
# With unequal samples, one close pair in the smaller would outshine every real difference,
# unless it has this many.
_MIN_PAIRS_IF_UNEQUAL = 200.0
_STEPS = 13
# Broad differences are common, and only the widest kernel sees them well.
# In 4 to 8 dimensions the second is likewise the only one that sees correlations.
_LEADING_SHARES = (0.28, 0.36)


def default_widths(space: Space, design: Design, glance: Glance) -> list[float]:
    """Widest first."""
    dimensions, size = space.points.shape
    smaller = min(design.effective_sizes)
    floor = max(_MIN_FRACTION, 1 / smaller)  # one neighbour from the smaller sample
    if dimensions > 3 and size <= _SMALL_SAMPLES:
        floor = min(floor, max(_MIN_PAIRS / smaller**2, _MIN_FRACTION / 30))
    floor_of_squares = _MIN_PAIRS_IF_UNEQUAL * ((1 - 2 * design.labels.mean) / smaller) ** 2
    ratio = 2.2 if dimensions <= 8 else 1.5  # in many dimensions a kernel changes faster
    widest, *finer = (float(f"{1.2 * space.spread / ratio**step:.3g}") for step in range(_STEPS))
    widths, previous = [widest], glance.mean(Gaussian(widest))
    for width in finer:
        fraction = glance.mean(Gaussian(width))
        if fraction < floor:
            break
        if floor_of_squares and glance.mean(Gaussian(width / math.sqrt(2))) < floor_of_squares:
            break
        if fraction < 0.9 * previous:  # else ties or tight clusters make it the same kernel
            widths.append(width)
            previous = fraction
    return widths


def scan_shares(count: int, dimensions: int, is_default: bool) -> Floats:
    leading = _LEADING_SHARES if 3 < dimensions <= 8 else _LEADING_SHARES[:1]
    if count <= 3 or not is_default:
        return np.full(count, 1 / count)
    rest = count - len(leading)
    return np.array([*leading, *[(1 - sum(leading)) / rest] * rest])
