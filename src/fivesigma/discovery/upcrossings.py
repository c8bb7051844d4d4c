"""The look-elsewhere effect from how often toys pass a low level.

Gross and Vitells, EPJ C 70 (2010) 525; for two scanned parameters, Astropart. Phys. 35 (2011) 230.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.conversion import as_numbers
from fivesigma.core.errors import InputError
from fivesigma.core.result import Result
from fivesigma.core.significance import format_from_log, sigma_from_log
from fivesigma.core.summary import sigma_text
from fivesigma.core.tables import Rows
from fivesigma.discovery.formulas import wilks_log_tail
from fivesigma.null.methods import Asymptotic, Toys, check_method
from fivesigma.null.spectral import within_bound
from fivesigma.null.statistic import Tail

LEVELS = np.array([1.0, 4.0])
_ENOUGH_REACHED = 25
_FEWEST_TOYS = 10
# Toys must pass the levels as often as χ² says, to this fraction, besides their own scatter.
_SHAPE_TOLERANCE = 0.25


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Excess(Result):
    """The largest excess of a scan, at `index`. `pvalue` and `sigma` are global.

    `upcrossing_pvalue` is the global p of Gross and Vitells, or None where it is not trusted.
    """

    derived = ("sigma", "local_sigma", "trials_factor")

    index: tuple[int, ...]
    local_log_pvalue: float
    upcrossing_pvalue: float | None

    @property
    def local_pvalue(self) -> float:
        return max(math.exp(self.local_log_pvalue), math.ulp(0.0))

    @property
    def local_sigma(self) -> float:
        return sigma_from_log(self.local_log_pvalue)

    @property
    def trials_factor(self) -> float:
        """NaN where p is only a bound."""
        return math.nan if self.is_bound else math.exp(self.log_pvalue - self.local_log_pvalue)

    def where(self) -> Rows:
        return [("largest at", f"index {', '.join(map(str, self.index))}")]

    def table(self) -> tuple[str, Rows]:
        title, (pvalue, significance, *rest) = super().table()
        log_local = self.local_log_pvalue
        local = f"{sigma_text(log_local, False)}, p = {format_from_log(log_local)}"
        rows = [(f"global {label}", text) for label, text in (pvalue, significance)]
        rows += [
            ("local", local),
            *[("trials factor", f"{self.trials_factor:.3g}")] * (not self.is_bound),
        ]
        if self.upcrossing_pvalue is not None and self.method != "asymptotic":
            rows.append(("by upcrossings", f"p = {self.upcrossing_pvalue:.2g}"))
        return title, rows + self.where() + rest


def euler_characteristics(scans: Floats) -> Floats:
    """Of the part of each (…, rows, columns) scan above each level: its pieces, less its holes."""
    above = scans[..., None, :, :] > LEVELS[:, None, None]
    across, down = above[..., 1:] & above[..., :-1], above[..., 1:, :] & above[..., :-1, :]
    squares = across[..., 1:, :] & across[..., :-1, :]
    corners, first, second, faces = (
        part.sum(axis=(-2, -1)) for part in (above, across, down, squares)
    )
    return np.asarray(corners - first - second + faces, float)


def upcrossing_tail(q: float, counts: Floats, shape: tuple[int, ...], sides: int = 1) -> Tail:
    """`counts` are the toys' Euler characteristics, shape (toys, levels)."""
    means = counts.mean(axis=0)
    log_pvalue = _log_expected(q, means, shape, sides)
    # No fewer crossings than one toy in all would have shown.
    errors = np.maximum(counts.std(axis=0) / len(counts) ** 0.5, 1 / len(counts))
    shifts = [_log_expected(q, means + step, shape, sides) - log_pvalue for step in np.diag(errors)]
    return Tail.from_log(log_pvalue, float(np.linalg.norm(shifts)), "asymptotic")


def _log_expected(q: float, means: Floats, shape: tuple[int, ...], sides: int) -> float:
    local = wilks_log_tail(q, 1, sides == 1)
    crossings = means - sides * special.ndtr(-np.sqrt(LEVELS))
    steps = max(shape) - 1
    if not steps:
        return local
    if min(shape) > 1:
        plain, growing = np.linalg.solve(
            np.column_stack([[1, 1], np.sqrt(LEVELS)]), crossings * np.exp(LEVELS / 2)
        )
        factor = max(plain + max(growing, 0.0) * q**0.5, crossings[0] * math.exp(LEVELS[0] / 2))
    else:
        factor = _on_grid(q, crossings[0] / (2 * sides * steps)) * 2 * sides * steps
    by_crossings = np.logaddexp(local, math.log(max(factor, 1e-300)) - q / 2)
    return float(min(by_crossings, local + math.log(math.prod(shape)), 0.0))


def _on_grid(q: float, rate: float) -> float:
    """A step of the grid crosses level z with chance 2T(z, a), in Owen's T; this is T e^(q/2).

    For fine steps it is the constant of Gross and Vitells. Coarse ones miss some high peaks.
    """
    slopes = np.linspace(0, 1, 400) ** 2 * 3
    slope = float(np.interp(rate, special.owens_t(LEVELS[0] ** 0.5, slopes), slopes))
    x = (np.arange(2000) + 0.5) / 2000 * min(slope, 9 / (q**0.5 + 1e-9))
    return float(np.sum(np.exp(-q * x**2 / 2) / (1 + x**2)) * 2 * x[0] / (2 * np.pi))


def look_elsewhere(
    scan: ArrayLike,
    toys: ArrayLike,
    *,
    two_sided: bool = False,
    method: Toys | Asymptotic | None = None,
) -> Excess:
    """The global significance of a scan that was made elsewhere, as in pyhf or Combine.

    `scan` is q₀ = −2Δ ln L at each point of a grid in one or two parameters, in order, and `toys`
    the same for each background-only toy. q₀ is 0 for a deficit, unless `two_sided`. Toys give p
    where enough of them reach the data, and their upcrossings beyond that, if they look as
    Wilks' theorem says. `method=Toys()` or `Asymptotic()` forces either.

    >>> z = np.random.default_rng(0).normal(size=(100, 20))
    >>> result = look_elsewhere([0] * 19 + [25], z.clip(0) ** 2)
    >>> round(result.local_sigma, 1), round(result.sigma, 1)
    (5.0, 4.4)
    """
    check_method(method, (Toys, Asymptotic))
    observed, thrown = as_numbers(scan, "scan"), as_numbers(toys, "toys")
    if (
        observed.ndim not in (1, 2)
        or not observed.size
        or thrown.shape[1:] != observed.shape
        or len(thrown) < _FEWEST_TOYS
    ):
        raise InputError(
            f"scan has shape {observed.shape} and toys {thrown.shape}; give a grid in one or two "
            f"parameters, and {_FEWEST_TOYS} or more toys of the same, stacked along a first axis."
        )
    if not all(np.all(np.isfinite(x) & (x > -0.1)) for x in (observed, thrown)):
        raise InputError(
            "scan and toys must hold q = −2Δ ln L, which is finite and not negative; mend "
            "failed fits."
        )
    q, sides = max(float(observed.max()), 0.0), 1 + bool(two_sided)
    grids = thrown.reshape(len(thrown), len(observed), -1)
    maxima = grids.max(axis=(1, 2))
    by_toys = Tail.from_counts(int((maxima >= q * (1 - 1e-9) - 1e-6).sum()), len(maxima))
    by_crossings = upcrossing_tail(q, euler_characteristics(grids), grids.shape[1:], sides)
    doubt = _doubt(grids, sides)
    is_far = by_toys.pvalue * (1 + len(maxima)) <= _ENOUGH_REACHED and q > LEVELS[1]
    uses_crossings = isinstance(method, Asymptotic) or (method is None and is_far and not doubt)
    tail = replace(within_bound(by_crossings) if uses_crossings else by_toys, notes=doubt)
    others: dict[str, Any] = {
        "null_distribution": maxima,
        "settings": {"two_sided": bool(two_sided)},
    }
    return Excess(
        test="Look-elsewhere effect",
        statistic=q,
        null=f"upcrossings in {len(maxima):,} toys" if uses_crossings else "toys",
        index=tuple(map(int, np.unravel_index(observed.argmax(), observed.shape))),
        local_log_pvalue=wilks_log_tail(q, 1, sides == 1),
        upcrossing_pvalue=None if doubt else by_crossings.pvalue,
        **tail.fields() | others,
    )


def _doubt(grids: Floats, sides: int) -> tuple[str, ...]:
    for level in (1e-3, *LEVELS):
        shares, wanted = (grids > level).mean(axis=(1, 2)), sides * special.ndtr(-(level**0.5))
        scatter = max(shares.std(), wanted) if shares.std() == 0 else shares.std()
        if (
            abs(shares.mean() - wanted)
            > _SHAPE_TOLERANCE * wanted * min(1, level**0.5 + 0.4)
            + 3 * scatter / len(shares) ** 0.5
        ):
            return (
                f"The toys pass q = {level:g} at {shares.mean():.1%} of their points, not "
                f"{wanted:.1%}, so upcrossings and the local p are not to be trusted: counts are "
                "low, or two_sided is wrong.",
            )
    return ()
