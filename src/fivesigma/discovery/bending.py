"""More parameters for any background: a factor exp(Σ cₖ Pₖ(x)) of orthonormal polynomials."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import polynomial

from fivesigma.core.arrays import Floats
from fivesigma.core.sample import Sample
from fivesigma.discovery.spectra import Spectra, orthonormal
from fivesigma.fitting.costs import Binned, Unbinned
from fivesigma.fitting.fitter import cost_of
from fivesigma.fitting.minimising import Problem
from fivesigma.fitting.model import Model
from fivesigma.fitting.regularity import expected_covariance
from fivesigma.fitting.result import Fit, curvature_of
from fivesigma.fitting.shapes import Shape
from fivesigma.fitting.sum import Sum

_HIGHEST_DEGREE = 16
# A polynomial is a new parameter if the earlier ones leave this much of its variance unexplained.
_NEW = 0.1
# In rms of the log density. Without a limit, a few events in one peak would become the background.
_LARGEST_TERM = 1.0
# Beyond the events, and this many expected ones, the factor is constant: nothing holds it there.
_EMPTY = 0.1
_RIDGE = 1e-3


@dataclass(frozen=True)
class Terms:
    """Each row of `powers` is one polynomial's coefficients, in (x − centre)/scale."""

    powers: Floats
    centre: float
    scale: float
    reach: tuple[float, float]

    def __len__(self) -> int:
        return len(self.powers)

    def first(self, count: int) -> Terms:
        powers = self.powers[:count]
        return replace(self, powers=powers[:, : np.flatnonzero(powers.any(axis=0))[-1] + 1])

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"term of degree {np.flatnonzero(row)[-1]}" for row in self.powers)

    def reduced(self, x: Floats) -> Floats:
        return np.asarray((x.clip(*self.reach) - self.centre) / self.scale)

    def at(self, x: Floats) -> Floats:
        """Shape (points, terms)."""
        return np.asarray(polynomial.polyval(self.reduced(x), self.powers.T).T)


def new_terms(spectra: Spectra) -> Terms:
    """The polynomials, by rising degree, that the background's own parameters cannot imitate."""
    x, expected = spectra.centres, spectra.expected
    tails = np.minimum(np.cumsum(expected), np.cumsum(expected[::-1])[::-1])
    inside = np.flatnonzero((spectra.counts > 0) | (tails > _EMPTY))
    reach = float(spectra.edges[inside[0]]), float(spectra.edges[inside[-1] + 1])
    # The events have a say, since a wrong shape may expect nothing where they are.
    shares = (expected + spectra.counts) / (expected + spectra.counts).sum()
    centre = float(shares @ x)
    scale = float(np.sqrt(shares @ (x - centre) ** 2) + np.ptp(reach) * 1e-6)
    plain, roots = Terms(np.zeros(0), centre, scale, reach), np.sqrt(shares)[:, None]
    degree = min(_HIGHEST_DEGREE, inside[-1] - inside[0])
    vectors, triangle = np.linalg.qr(roots * polynomial.polyvander(plain.reduced(x), degree))
    known, kept = np.column_stack([roots, roots * spectra.slopes(spectra.theta)]), list[int]()
    for k in range(1, degree + 1):
        basis = orthonormal(known)
        if basis.shape[1] + 1 >= len(x):  # the peak needs a bin too
            break
        if 1 - np.sum((vectors[:, k] @ basis) ** 2) > _NEW:
            known, kept = np.column_stack([known, vectors[:, k]]), [*kept, k]
    return replace(plain, powers=np.triu(np.linalg.inv(triangle)).T[kept])


@dataclass(frozen=True)
class _Bent:
    shape: Shape
    terms: Terms

    def __call__(self, x: Floats, /, **values: float) -> Floats:
        theta, own = np.array(list(values.values())), len(self.shape.names)
        exponent = polynomial.polyval(self.terms.reduced(x), theta[own:] @ self.terms.powers)
        return np.asarray(self.shape.raw(x[:, None], theta[:own]) * np.exp(exponent))


def bent_fit(null: Fit, terms: Terms, start: dict[str, float]) -> tuple[Problem, Floats]:
    """The background with these terms, fitted. A yield is freed, as its level may be wrong too."""
    model, own = null.model, null.problem
    values = dict.fromkeys(terms.names, 0.0) | start
    limits = dict.fromkeys(terms.names, (-_LARGEST_TERM, _LARGEST_TERM))
    limits |= zip(own.names, map(tuple, own.limits.tolist()), strict=True)
    held = set(null.fixed)
    if held >= set(model.yields):
        held.remove(max(model.yields, key=values.__getitem__))
    parts = {
        name: Model(
            _Bent(shape, terms), model.domain, {n: values[n] for n in shape.names + terms.names}
        )
        for name, shape in zip(model.yields, model.shapes, strict=True)
    }
    bent = Sum(parts, {n: values[n] for n in parts}, limits={n: limits[n] for n in parts})
    assert own.curvature is not None
    assert isinstance(own.cost, Binned | Unbinned)
    data = own.cost.data if isinstance(own.cost, Binned) else Sample(own.cost.rates.points)
    sizes = dict(zip(own.names, own.curvature.diagonal(), strict=True))
    problem = Problem(
        cost_of(bent, data),
        bent.names,
        np.array([limits[n] for n in bent.names]),
        np.array([n not in held for n in bent.names]),
        np.diag([sizes.get(n, own.cost.size) for n in bent.names]),
    )
    # A term may come to do just what an own parameter does, as exp(cx) beside a level line.
    ridge = np.diag(_RIDGE * own.cost.size * np.isin(bent.names, terms.names))

    def curved(problem: Problem, theta: Floats) -> Problem:
        curvature = curvature_of(expected_covariance(problem, theta), theta)
        return replace(problem, curvature=curvature + ridge)

    found = curved(problem, bent.theta).minimum(bent.theta)
    return curved(replace(problem, cost=found.cost), found.theta), found.theta
