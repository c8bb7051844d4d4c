"""Which background a bump hunt uses: one parameter more than its best peak needs.

A wrong shape leaves a smooth excess that passes for a peak, and whose yield changes when the
background gains parameters. A real peak's does not. The study is validation/backgrounds.py.
"""

from functools import cached_property

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.chi_square import deviance_roots
from fivesigma.core.errors import FitError, InputError
from fivesigma.discovery.bending import Terms, bent_fit, new_terms
from fivesigma.discovery.peaks import Peaks
from fivesigma.discovery.spectra import Spectra, orthonormal
from fivesigma.fitting.minimising import Problem
from fivesigma.fitting.result import Fit

MOST_TERMS = 12
# Several, since a symmetric spectrum has no use for every second one.
_TRIED_TERMS = 3
# A series that needs more terms than this converges slowly, and gets a second spare one.
_SLOW_TERMS = 3
# The χ² of the change in yield that chance explains, and the share of q that does not matter.
_CHANCE, _SLIGHT = 4.0, 0.03
# The q at which another peak is real.
_ANOTHER = 20.0
# A peak is gone if this share of its q is left.
_SWALLOWED = 0.1
# A dip counts within these widths of a peak of this σ, if it has this σ and half the peak's.
_DIP_WIDTHS, _CLAIMED, _DIP = 5.0, 4.0, 3.0


class Search:
    """The data's best peak on one background, whose fit without a peak is at `theta`."""

    def __init__(self, problem: Problem, theta: Floats, peaks: Peaks, n_terms: int = 0) -> None:
        self.peaks, self.n_terms = peaks, n_terms
        self.spectra = Spectra(problem, theta, peaks)
        self.observed = self.spectra.observed()
        self.best = self.observed.highest()
        self.fitted = self.observed.refit(self.best).theta  # the peak's yield is last
        self.q = float(self.observed.q[self.best])
        self.values = dict(zip(problem.names, theta.tolist(), strict=True))
        self._background = self.spectra.expected_at(self.fitted[:-1])
        self._roots = np.sqrt(self._background + self.fitted[-1] * self.spectra.shares[self.best])
        self._pulls = self.spectra.counts / self._roots - self._roots

    @cached_property
    def _shapes(self) -> Floats:
        """How each peak would move the pulls."""
        return np.asarray(self.spectra.shares / self._roots)

    @cached_property
    def _own(self) -> Floats:
        """How the background's parameters can."""
        slopes = self.spectra.slopes(self.fitted[:-1])
        return orthonormal(slopes * (self._background / self._roots)[:, None])

    def _scores(self, fitted: list[int]) -> Floats:
        """Each peak's signed significance, once these ones have been fitted."""
        basis = orthonormal(np.column_stack([self._own, *self._shapes[fitted]]))
        sizes = np.vecdot(self._shapes, self._shapes)
        left = sizes * (1 + 1e-6) - np.sum((self._shapes @ basis) ** 2, axis=1)
        sigmas = self._shapes @ (self._pulls - basis @ (basis.T @ self._pulls)) / np.sqrt(left)
        # By the Poisson likelihood, on the 1/sizes events under each: one event is no 100σ.
        return deviance_roots((1 / sizes + sigmas / np.sqrt(sizes)).clip(0), 1 / sizes)

    @cached_property
    def _others(self) -> tuple[list[int], float]:
        """Further peaks, or the flanks of a wider one; and what they gain beyond chance."""
        found, gain = list[int](), 0.0
        for _ in range(_TRIED_TERMS):
            sigmas = self._scores([self.best, *found])
            if sigmas.max() < _ANOTHER**0.5:
                break
            found, gain = [*found, int(sigmas.argmax())], gain + sigmas.max() ** 2 - _ANOTHER
        return found, gain

    def _changes(self, tried: Floats, others: list[int]) -> tuple[Floats, float]:
        """The χ² of the yield's change as each term joins in, and what all gain in the fit."""
        known = orthonormal(np.column_stack([self._own, *self._shapes[others]]))
        columns = np.column_stack([self._shapes[self.best], tried])
        vectors, triangle = np.linalg.qr(columns - known @ (known.T @ columns))
        pulls = self._pulls @ vectors[:, 1:]
        levers = triangle[0, 1:] @ np.linalg.pinv(triangle[1:, 1:])
        return np.cumsum(levers * pulls) ** 2 / np.cumsum(levers**2).clip(1e-300), pulls @ pulls

    def survives(self, terms: Terms) -> bool:
        """Would the next terms leave the yield alone? This is Hausman's test, linearised."""
        tried = terms.at(self.spectra.centres)[:, self.n_terms :][:, :_TRIED_TERMS]
        tried = tried * (self._background / self._roots)[:, None]
        changes, gain = self._changes(tried, [])
        if self._others[1] > gain:  # else the terms would be spent on imitating those
            changes = self._changes(tried, self._others[0])[0]
        return bool(np.all(changes <= _CHANCE + _SLIGHT * self.q))

    def check_not_swallowed(self, plain: Search) -> None:
        """Many terms can imitate a real peak at an end of the range, or a wider one."""
        if self.n_terms <= _TRIED_TERMS:
            return
        position, width = (x.flat[plain.best] for x in (self.peaks.positions, self.peaks.widths))
        is_near = np.abs(self.spectra.centres - position) < _DIP_WIDTHS * width
        factors = (self._background / plain.spectra.expected)[is_near]
        # A steep tail at an end is much like half a peak, but has no top.
        has_top = 0 < factors.argmax() < len(factors) - 1
        gain = plain.q + plain._deviance() - self._deviance()
        if has_top and plain.q > max(_ANOTHER, gain / 2, self.q / _SWALLOWED):
            raise InputError(
                f"a peak near {position:.6g} explains most of what "
                f"{self.n_terms} more background parameters do, so it cannot be told from a wrong "
                "shape. Widen the range if it is at an end, or try larger widths."
            )

    def _deviance(self) -> float:
        return float(np.sum(deviance_roots(self.spectra.counts, self._roots**2) ** 2))

    def check_dips(self) -> None:
        """A step or a gap leaves a dip, which is as significant as the peak beside it."""
        positions, width = self.peaks.positions.ravel(), self.peaks.widths.flat[self.best]
        is_near = np.abs(positions - positions[self.best]) < _DIP_WIDTHS * width
        sigmas, height = -self._scores([self.best]) * is_near, self.q**0.5
        if height > _CLAIMED and sigmas.max() > max(_DIP, height / 2):
            where = positions[sigmas.argmax()]
            raise _undecided(f"the data have a dip of {sigmas.max():.0f}σ near {where:.6g}")


def surviving_search(plain: Search, null: Fit, count: int | None) -> Search:
    """With `count` more terms, or by default one more than the fewest that the peak survives."""
    if count == 0:
        return plain
    terms = new_terms(plain.spectra)
    if len(terms) < (count or 1):
        raise InputError(
            "the bins are too few to give the background more parameters; use finer ones, or "
            "extra_terms=0 if its shape is certain."
        )

    def extended(last: Search, number: int) -> Search:
        return Search(*bent_fit(null, terms.first(number), last.values), plain.peaks, number)

    if count is not None:
        return extended(plain, count)
    search, streak = plain, int(plain.survives(terms))
    most = min(len(terms), MOST_TERMS)
    for number in range(1, most + 1):
        try:
            search = extended(search, number)
        except FitError:  # too few terms can drive the background's own parameters to a fold
            continue
        streak = streak + 1 if search.survives(terms) else 0
        if streak > 1 + (number > _SLOW_TERMS) or (streak and number == most):
            search.check_not_swallowed(plain)
            search.check_dips()
            return search
    raise _undecided(f"the best peak has not settled after {most} more parameters")


def _undecided(reason: str) -> InputError:
    return InputError(
        f"no smooth background fits, so a peak cannot be told from its faults: {reason}. Narrow "
        "the range, or put any step, gap or known peak into the background's model."
    )
