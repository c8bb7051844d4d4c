"""The toy Dalitz decay as a model whose couplings can be fitted."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import InputError
from fivesigma.datasets.toy_dalitz import couplings, waves

if TYPE_CHECKING:
    from fivesigma.fitting.model import Model

# The pair and the spin of each resonance.
TERMS = ("flat", "ab0", "ab2", "ac1", "ac0", "bc1", "bc0")
_REFERENCE = "ac0"
_REMEMBERED = 4


def dalitz_model(*, without: Sequence[str] = ()) -> Model:
    """The model of `dalitz`, in m2ab and m2ac, at its true couplings.

    Its parameters, such as `re_bc1` and `im_bc1`, are the couplings of the terms "flat", "ab0",
    "ab2", "ac1", "bc1" and "bc0" (a pair and a spin) over that of "ac0". `without` leaves some out.

    >>> len(dalitz_model().params), len(dalitz_model(without=["bc1"]).params)
    (12, 10)
    """
    left_out = [without] if isinstance(without, str) else list(without)
    if unknown := [term for term in left_out if term not in TERMS or term == _REFERENCE]:
        raise InputError(f"without={unknown[0]!r} must be one of flat, ab0, ab2, ac1, bc1 and bc0.")
    return _model(tuple(term for term in TERMS if term not in (*left_out, _REFERENCE)))


@cache
def _model(terms: tuple[str, ...]) -> Model:
    from fivesigma.fitting.domains import DalitzPlot
    from fivesigma.fitting.model import Model

    ratios = dict(zip(TERMS, couplings() / couplings()[TERMS.index(_REFERENCE)], strict=True))
    params = {
        f"{part}_{term}": x
        for term in terms
        for part, x in (("re", ratios[term].real), ("im", ratios[term].imag))
    }
    domain = DalitzPlot(1.0, (0.1, 0.1, 0.1), names=("m2ab", "m2ac"))
    return Model(_Intensity(terms, _overlaps()), domain, params, normalised=True)


@cache
def _overlaps() -> Array:
    """The integrals of the products of two waves, from which any couplings' norm follows."""
    from fivesigma.fitting.domains import DalitzPlot
    from fivesigma.fitting.model import Model

    def envelope(x: Floats) -> Floats:
        return np.asarray((np.abs(couplings()[:, None] * waves(*x.T)) ** 2).sum(axis=0))

    rule = Model(envelope, DalitzPlot(1.0, (0.1, 0.1, 0.1))).integral(0, 1e6).rule
    at_nodes = waves(*rule.points.T)
    return np.asarray((at_nodes * rule.weights) @ at_nodes.conj().T)


class _Intensity:
    """A fit asks for the same points again and again, so their waves are remembered."""

    def __init__(self, terms: tuple[str, ...], overlaps: Array) -> None:
        self._names = [f"{part}_{term}" for term in terms for part in ("re", "im")]
        self._rows = [TERMS.index(term) for term in (_REFERENCE, *terms)]
        self._overlaps = overlaps[np.ix_(self._rows, self._rows)]
        self._recent: list[tuple[Floats, Array]] = []

    def __call__(self, x: Floats, **params: float) -> Floats:
        ratios = np.array([1.0, 0.0, *(params[name] for name in self._names)]).view(complex)
        amplitude = ratios @ self._waves(x)
        norm = (ratios @ self._overlaps @ ratios.conj()).real
        return np.asarray((amplitude.real**2 + amplitude.imag**2) / norm)

    def _waves(self, x: Floats) -> Array:
        recent = self._recent
        found = [p for p in recent if np.array_equal(p[0], x)]
        entry = found[0] if found else (x.copy(), waves(*x.T)[self._rows])
        if len(x) <= 1 << 18:
            self._recent = [entry, *(p for p in recent if p is not entry)][:_REMEMBERED]
        return entry[1]
