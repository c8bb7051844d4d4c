"""Upper limits on effect sizes, so that a null result says what it excludes."""

import math

from fivesigma.core.arrays import Floats
from fivesigma.core.sample import Sample

_Z = 1.645  # 95%, one-sided


def share_limit(observed: float, a: Sample, b: Sample) -> float:
    """For the largest difference in share among some sets of events.

    It is at least that of the set which truly differs most, whose error is largest at a half.
    """
    variance = sum(float(shares @ shares) for shares in (a.group_shares, b.group_shares)) / 4
    return observed + _Z * math.sqrt(variance)


def energy_limit(observed: float, null_distribution: Floats) -> float | None:
    """For T. A true T adds at most 4Tλ to its variance, with λ the null's largest eigenvalue."""
    if len(null_distribution) < 2:
        return None
    variance, observed = float(null_distribution.var()), max(observed, 0.0)
    gain = 2 * _Z**2 * math.sqrt(variance / 2)
    return observed + gain + math.sqrt(gain**2 + 2 * gain * observed + _Z**2 * variance)
