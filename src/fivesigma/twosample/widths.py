"""The default scan: Gaussians from the size of the sample down to what the events afford."""

import math

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.pairs.glance import Glance
from fivesigma.pairs.kernels import Gaussian
from fivesigma.pairs.metric import Space
from fivesigma.twosample.design import Design

# A width must hold this many events of the smaller sample around a typical event...
MIN_NEIGHBOURS = 1.0
# ...and this fraction of all events, which bounds the size of meshes and of the null's operator.
MIN_FRACTION = 3e-4
_HALVINGS = 13


def default_widths(space: Space, design: Design, glance: Glance) -> list[float]:
    """Widest first."""
    floor = max(MIN_FRACTION, MIN_NEIGHBOURS / min(design.effective_sizes))
    # In many dimensions a kernel changes faster with its width.
    ratio = 2.0 if len(space.points) <= 8 else math.sqrt(2)
    widths = [float(f"{space.spread:.3g}")]
    previous = glance.mean(Gaussian(widths[0]))
    for step in range(1, _HALVINGS):
        width = float(f"{space.spread / ratio**step:.3g}")
        fraction = glance.mean(Gaussian(width))
        if fraction < floor:
            break
        if fraction < 0.9 * previous:  # else ties or tight clusters make it the same kernel
            widths.append(width)
            previous = fraction
    return widths


def default_shares(count: int) -> Floats:
    """The widest kernel gets half: broad differences are common, and it alone sees them well."""
    if count == 1:
        return np.ones(1)
    return np.array([0.5] + [0.5 / (count - 1)] * (count - 1))
