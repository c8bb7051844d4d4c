"""Tests of one variable, from its two distribution functions.

All take weights, groups and ties, and the `method`, `exchangeable`, `rng` and `executor` of
`energy_test`. Their effect size is the largest gap between the distribution functions.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError, positive_number
from fivesigma.core.result import Result
from fivesigma.core.seeds import RngLike
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.null.methods import Method
from fivesigma.twosample.call import Call
from fivesigma.twosample.cramer import Cramer, Variant
from fivesigma.twosample.effects import share_limit
from fivesigma.twosample.kolmogorov import Kolmogorov
from fivesigma.twosample.ranking import rank

TITLES = {
    "ks": "Kolmogorov–Smirnov test",
    "cvm": "Cramér–von Mises test",
    "ad": "Anderson–Darling test",
    "watson": "Watson test",
}


def ks_test(
    x: Any,
    y: Any,
    *,
    method: Method | None = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """Kolmogorov–Smirnov: the largest gap D between the distribution functions.

    Exact, ties included, for unweighted samples of up to many thousands. Weak in the tails.

    >>> ks_test([1, 2, 3, 4, 5], [6, 7, 8, 9, 10]).pvalue == 2 / 252
    True
    """
    call = Call.checked(x, y, method, exchangeable, rng).unweighted()
    return _test(call, None, *call.one_variable(), executor)


def cvm_test(
    x: Any,
    y: Any,
    *,
    method: Method | None = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """Cramér–von Mises: the squared gap, summed over the pooled events (Anderson, 1962).

    >>> round(cvm_test([1, 2, 3], [4, 5, 6]).statistic, 4)
    0.5278
    """
    call = Call.checked(x, y, method, exchangeable, rng).unweighted()
    return _test(call, "cvm", *call.one_variable(), executor)


def ad_test(
    x: Any,
    y: Any,
    *,
    method: Method | None = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """Anderson–Darling: as Cramér–von Mises, with more weight in the tails. A good first choice.

    The statistic is A² of Scholz and Stephens (1987), their first version, not standardised.

    >>> ad_test(range(50), range(100, 150), rng=1).sigma > 9
    True
    """
    call = Call.checked(x, y, method, exchangeable, rng).unweighted()
    return _test(call, "ad", *call.one_variable(), executor)


def watson_test(
    x: Any,
    y: Any,
    *,
    period: float = 2 * math.pi,
    method: Method | None = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """Watson's U², for angles: the result does not depend on where the circle is cut.

    Angles are in radians; for degrees give `period=360`.

    >>> watson_test([0.1, 0.2, 6.2], [3.0, 3.1, 3.2]).pvalue
    0.3
    """
    call, turn = (
        Call.checked(x, y, method, exchangeable, rng).unweighted(),
        positive_number("period", period),
    )
    angles = call.one_variable()
    if (span := max(np.ptp(each) for each in angles)) > 2.001 * turn:
        raise InputError(
            f"the angles span {span:.4g}, over two periods of {turn:.4g}; for degrees give "
            "period=360, or else wrap them first."
        )
    # Rounded, so that an angle and the same one a turn later stay tied.
    first, second = (np.round(each / turn % 1, 11) % 1 for each in angles)
    result = _test(call, "watson", first, second, executor)
    return replace(
        result, effect_size=None, effect_limit=None, settings={**result.settings, "period": turn}
    )


def _test(
    call: Call, variant: Variant | None, x: Floats, y: Floats, executor: ExecutorLike
) -> Result:
    with running_on(executor):
        return of_values(call, variant, x, y)


def of_values(
    call: Call, variant: Variant | None, x: Floats, y: Floats, counts_strays: bool = False
) -> Result:
    ranking = rank(call, x, y)
    parts = (ranking.design, ranking.cells, ranking.count)
    statistic = Kolmogorov(ranking) if variant is None else Cramer(*parts, variant)
    verdict = call.solved(statistic, ranking.design, counts_strays)
    return replace(
        call.result(TITLES[variant or "ks"], ranking.design, verdict),
        effect_size=ranking.largest_gap,
        effect_limit=share_limit(ranking.largest_gap, call.a, call.b),
        effect_meaning="a cut can keep {} more of one sample than of the other",
    )
