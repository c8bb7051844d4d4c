"""Significances in closed form: Wilks' theorem, and a counting experiment."""

import math

import numpy as np
from scipy import special

from fivesigma.core.chi_square import deviance_roots, log_prob
from fivesigma.core.errors import InputError, finite_number, positive_number, whole_number
from fivesigma.core.result import Result
from fivesigma.null.statistic import Tail

_TAIL_TERMS = 1 << 20
# A fit leaves less than this where the best value is on the boundary.
_ZERO = 1e-4
_ROUNDING = 0.01


def wilks_log_tail(q: float, ndf: int, is_bounded: bool) -> float:
    """On a boundary, half of all experiments fit one parameter fewer (Chernoff)."""
    if not is_bounded:
        return log_prob(q, ndf)
    if q < _ZERO:
        return 0.0
    fewer = log_prob(q, ndf - 1) if ndf > 1 else -math.inf
    return float(np.logaddexp(log_prob(q, ndf), fewer)) - math.log(2)


def wilks_test(q: float, ndf: int = 1, *, bounded: bool = False) -> Result:
    """The large-sample p-value of q = −2Δ ln L, when the null hypothesis fixes `ndf` parameters.

    `bounded` says that one of them is fixed at its limit, as a signal yield is at zero. The
    models must be nested, with every other parameter still measured: a free peak position is not.
    `likelihood_ratio_test` checks all that.

    >>> round(wilks_test(9, bounded=True).pvalue, 5), round(wilks_test(9, ndf=3).sigma, 2)
    (0.00135, 1.89)
    """
    value = max(finite_number("q", q, -_ROUNDING), 0.0)
    degrees = whole_number("ndf", ndf, 1, 10**9)
    tail = Tail.from_log(wilks_log_tail(value, degrees, bool(bounded)), 0.0, "asymptotic")
    return tail.result("Likelihood-ratio test", value, wilks_name(bool(bounded)), ndf=degrees)


def wilks_name(is_bounded: bool) -> str:
    return (
        "a χ² mixture, for a parameter on its boundary"
        if is_bounded
        else "χ², for a change either way"
    )


def counting_test(n: int, background: float, uncertainty: float = 0.0) -> Result:
    """Are `n` events too many for this expected `background`?

    With an `uncertainty`, the background is taken to come from a count in a control region that
    gives this error, and p is the exact conditional one (Z_Bi of Cousins, Linnemann and Tucker,
    NIM A595 (2008) 480). It is cautious.

    >>> round(counting_test(10, 2.0).sigma, 2), round(counting_test(10, 2.0, 1.0).sigma, 2)
    (3.91, 2.65)
    """
    count, mean = whole_number("n", n, 0, 10**15), positive_number("background", background)
    error = finite_number("uncertainty", uncertainty, 0)
    if error > 1e3 * mean:
        raise InputError(f"uncertainty={error:g} dwarfs background={mean:g}; it is in events.")
    is_known = error**2 < 1e-9 * mean
    ratio = math.inf if is_known else mean / error**2  # of the control region to the signal region
    size = mean * ratio + 1
    pvalue = (
        1.0
        if not count
        else float(
            special.gammainc(count, mean)
            if is_known
            else special.betainc(count, size, 1 / (1 + ratio))
        )
    )
    if is_known and min(count, mean) > 1e6:  # where scipy's incomplete gamma falls short
        pvalue = float(special.ndtr(-deviance_roots(np.array(count - 0.5), np.array(mean))))
    log_pvalue = math.log(max(pvalue, 1e-300))
    if pvalue < 1e-290:  # sum the terms' logarithms
        k = count + np.arange(_TAIL_TERMS, dtype=float)
        if is_known:
            terms = k * math.log(mean) - mean - special.gammaln(k + 1)
        else:
            terms = (
                -special.betaln(k, size)
                - np.log(k)
                - k * math.log1p(ratio)
                - size * math.log1p(1 / ratio)
            )
        log_pvalue = float(special.logsumexp(terms))
    return Tail.from_log(log_pvalue, 0.0, "exact").result(
        "Counting experiment",
        count,
        "Poisson" if is_known else "binomial, with a control region",
        settings={"background": mean, "uncertainty": error},
    )
