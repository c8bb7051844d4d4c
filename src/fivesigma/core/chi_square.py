"""The χ² distribution's tail, at any depth."""

import math
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.conversion import as_numbers
from fivesigma.core.errors import InputError, whole_number
from fivesigma.core.result import Result
from fivesigma.core.too_good import too_good_notes


@overload
def prob(chi2: float, ndf: float) -> float: ...
@overload
def prob(chi2: Floats | list[float], ndf: ArrayLike) -> Floats: ...
def prob(chi2: ArrayLike, ndf: ArrayLike) -> float | Floats:
    """Prob(χ², N): the chance of a χ² at least this large with `ndf` degrees of freedom.

    >>> round(prob(11.0, 10), 2), round(prob(1100.0, 1000), 2)
    (0.36, 0.01)
    """
    values, degrees = np.asarray(chi2, dtype=float), np.asarray(ndf, dtype=float)
    if not (np.all(values >= 0) and np.all((degrees > 0) & np.isfinite(degrees))):
        raise InputError(f"chi2={chi2!r} must be 0 or more, and ndf={ndf!r} positive.")
    tail: Floats = special.chdtrc(degrees, values)
    return float(tail) if np.ndim(tail) == 0 else tail


def log_prob(chi2: float, ndf: int) -> float:
    if (tail := prob(max(chi2, 0.0), ndf)) > 1e-290:
        return math.log(tail)
    half, shape = chi2 / 2, ndf / 2  # the leading terms of the incomplete gamma's fraction
    return shape * math.log(half) - half - math.lgamma(shape) - math.log(half - shape + 1)


def deviance_roots(counts: Floats, expected: Floats) -> Floats:
    """Pulls of Poisson counts, whose tails are Gaussian at any count."""
    deviances = 2 * (special.xlogy(counts, counts / expected) - counts + expected)
    return np.asarray(np.sign(counts - expected) * np.sqrt(deviances.clip(0)))


def covariance_chi2(
    observed: ArrayLike, expected: ArrayLike, covariance: ArrayLike, *, n_fitted: int = 0
) -> Result:
    """Do Gaussian measurements with this covariance matrix agree with a prediction?

    `covariance` may also be a list of variances. Each of the `n_fitted` parameters that were
    fitted to these measurements takes a degree of freedom. The pulls ignore the correlations.

    >>> round(covariance_chi2([1, -1], [0, 0], [[1, 0.5], [0.5, 1]]).statistic, 6)
    4.0
    """
    tables: list[Any] = [x for x in (observed, expected) if hasattr(x, "iloc")]
    labels = [list(table.index) for table in tables]
    measured, predicted = as_numbers(observed, "observed"), as_numbers(expected, "expected")
    if predicted.shape not in ((), measured.shape) or (labels and labels[0] != labels[-1]):
        raise InputError("observed and expected must have the same size, and labels in one order.")
    residuals, matrix = measured - predicted, as_numbers(covariance, "covariance")
    matrix = np.diag(matrix) if matrix.ndim == 1 else matrix
    if residuals.ndim != 1 or not residuals.size or matrix.shape != (len(residuals),) * 2:
        raise InputError(
            f"{residuals.shape} measurements do not match a covariance of {matrix.shape}."
        )
    if not np.isfinite(residuals).all():
        raise InputError("the values must be finite and not missing.")
    ndf = len(residuals) - whole_number("n_fitted", n_fitted, 0, len(residuals) - 1)
    chi2 = float(np.sum((whitener(matrix) @ residuals) ** 2))
    pulls = residuals / np.sqrt(matrix.diagonal())
    return chi2_result("χ² with a covariance matrix", chi2, ndf, pulls)


def whitener(covariance: Floats) -> Floats:
    """The matrix that makes residuals independent, with unit variance."""
    if not (np.isfinite(covariance).all() and covariance.diagonal().min() > 0):
        raise InputError("the covariance must be finite, and every variance positive.")
    errors = np.sqrt(covariance.diagonal())
    correlations = covariance / np.outer(errors, errors)
    values, vectors = np.linalg.eigh(correlations)
    if not np.allclose(correlations, correlations.T, atol=1e-6) or values[0] < 1e-12 * values[-1]:
        raise InputError(
            "the covariance is not symmetric and positive definite; if the values are "
            "normalised to a total, leave one of them out."
        )
    return np.asarray((vectors / np.sqrt(values)).T / errors)


def chi2_result(test: str, chi2: float, ndf: int, pulls: Floats) -> Result:
    """For a χ² whose terms are Gaussian."""
    log_pvalue = log_prob(chi2, ndf)
    return Result(
        test=test,
        statistic=chi2,
        pvalue=max(math.exp(log_pvalue), math.ulp(0.0)),
        log_pvalue=log_pvalue,
        pvalue_error=0.0,
        is_bound=False,
        null="Gaussian",
        method="exact",
        ndf=ndf,
        pulls=pulls,
        notes=too_good_notes(math.exp(log_pvalue)),
    )
