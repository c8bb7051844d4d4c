"""The purity of a selected sample."""

from fivesigma.core.errors import InputError, finite_number
from fivesigma.selection.estimate import Estimate, propagated


def purity(
    efficiency: float, contamination: float, n_signal: float, n_background: float
) -> Estimate:
    """The share of signal among the accepted events: εS/(εS + βB).

    `n_signal` and `n_background` are the yields before the cut; they are never assumed equal.
    Any of the four may be an `Estimate`, whose interval is carried through.

    >>> round(purity(efficiency=0.8, contamination=0.05, n_signal=10, n_background=1000), 3)
    0.138
    """
    given = {
        "efficiency": efficiency,
        "contamination": contamination,
        "n_signal": n_signal,
        "n_background": n_background,
    }
    for name, value in given.items():
        if finite_number(name, value, 0) > 1 and not name.startswith("n_"):
            raise InputError(f"{name}={float(value)!r} must be a fraction from 0 to 1.")
    rates = [x if isinstance(x, Estimate) else Estimate(x) for x in given.values()]
    signal, background = (propagated(float.__mul__, rates[k], rates[k + 2]) for k in (0, 1))
    if not signal + background > 0:
        raise InputError("no event is accepted, so there is no purity.")
    found = propagated(
        lambda s, b: max(s, 0) / max(max(s, 0) + max(b, 0), 1e-300), signal, background
    )
    return Estimate(found, max(found.lower, 0.0), min(found.upper, 1.0), found.notes)
