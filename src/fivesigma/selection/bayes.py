"""What needs the numbers of each kind of event: purity, and each species' probability."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.conversion import as_numbers
from fivesigma.core.errors import FitError, InputError, finite_number
from fivesigma.core.renderers import renderer
from fivesigma.core.sample import Sample
from fivesigma.fitting.costs import Cost
from fivesigma.fitting.minimising import Problem
from fivesigma.selection.estimate import Estimate, propagated
from fivesigma.selection.populations import Domain, as_points, population

Detector = Mapping[str, Any]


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


class Posterior(dict[str, Any]):
    """Each species' probability. `errors` are those from the uncertain `priors`, which sum to 1."""

    errors: dict[str, Any]
    priors: dict[str, Any]

    def plot(self, *, ax: Any = None) -> Any:
        """How each species' probability is spread over the tracks."""
        return renderer("plot.selection", "plot_posterior")(self, ax=ax)


def posterior(
    densities: Detector | Sequence[Detector],
    priors: Mapping[str, ArrayLike] | Literal["fit"],
    *,
    readings: Any = None,
    prior_errors: Mapping[str, ArrayLike] | None = None,
    weights: ArrayLike | None = None,
    log: bool = False,
    domain: Domain = None,
) -> Posterior:
    """The probability that each track is of each species, by Bayes' theorem.

    Args:
        densities: For each species, its density at each track's reading; or, with `readings`, its
            distribution or control sample, as in `performance`. A list has one such dict for each
            independent detector.
        priors: Each species' abundance in this very sample, in any units, or "fit" to fit them to
            these tracks.
        readings: The tracks' measurements; a list for several detectors. NaN, here or as all of
            a track's densities, means that the detector has no reading for it.
        prior_errors: Of the priors, in the same units and independent.
        weights: Of the tracks, for "fit".
        log: Declares that `densities` are logarithms.

    >>> round(posterior({"pi": 0.2, "K": 1.0}, priors={"pi": 5, "K": 1})["K"], 6)
    0.5
    """
    detectors = [densities] if isinstance(densities, Mapping) else list(densities)
    if not detectors or not all(
        isinstance(each, Mapping) and len(each) > 1 and set(each) == set(detectors[0])
        for each in detectors
    ):
        raise InputError(
            "densities must map two or more species to their densities, the same for each detector."
        )
    species = list(detectors[0])
    seen = (
        [readings]
        if isinstance(densities, Mapping)
        else [None] * len(detectors)
        if readings is None
        else list(readings)
    )
    if len(seen) != len(detectors):
        raise InputError(
            f"readings must be a list with an entry for each of the {len(detectors)} detectors."
        )
    tables = [
        _log_likelihoods([each[name] for name in species], x, log, domain)
        for each, x in zip(detectors, seen, strict=True)
    ]
    if len({table.shape for table in tables}) > 1:
        raise InputError(
            "the detectors have different numbers of tracks; use NaN for a missing reading."
        )
    logs = np.sum(tables, axis=0)
    if impossible := int(np.isneginf(logs.max(axis=0)).sum()):
        raise InputError(
            f"{impossible:,} tracks have zero density for every species; give logarithms, with "
            "log=True, or drop them."
        )
    if isinstance(priors, str) and priors == "fit":
        flat = logs.reshape(len(species), -1)
        amounts, covariance = fitted_amounts(
            np.exp(flat - flat.max(axis=0)),
            None if weights is None else Sample(flat[0].clip(0, 0), weights=weights).weights,
        )
        relative = covariance / np.outer(amounts, amounts).clip(1e-300)
        amounts, root = amounts.reshape(-1, *[1] * (logs.ndim - 1)), _root(relative)
    else:
        amounts = _by_species("priors", priors, species, logs.shape)
        if not np.all(amounts.sum(axis=0) > 0):
            raise InputError("the priors are all zero; give each species' abundance.")
        root = np.eye(len(species))
    with np.errstate(divide="ignore", invalid="ignore"):
        chances = special.softmax(logs + np.log(amounts), axis=0)
    if np.isnan(chances).any():
        raise InputError(
            "some tracks can only be of a species whose prior is zero; check the priors."
        )
    is_fitted = isinstance(priors, str)
    scales = (
        1.0
        if is_fitted
        else _by_species(
            "prior_errors",
            dict.fromkeys(species, 0) | dict(prior_errors or {}),
            species,
            logs.shape,
        )
        / amounts.clip(1e-300)
    )

    def errors_of(shares: Floats) -> Floats:
        changes = (np.reshape(mode, (-1, *[1] * (logs.ndim - 1))) * scales for mode in root.T)
        return np.asarray(
            np.sqrt(sum((shares * (each - (shares * each).sum(axis=0))) ** 2 for each in changes))
        )

    def plain(values: Floats) -> dict[str, Any]:
        return {
            name: x.item() if x.size == 1 and values.size < logs.size + (logs.ndim == 1) else x
            for name, x in zip(species, values, strict=True)
        }

    result, shares = Posterior(plain(chances)), amounts / amounts.sum(axis=0)
    result.errors, result.priors = plain(errors_of(chances)), plain(shares)
    if shares.size == len(species):
        spreads = errors_of(shares).reshape(len(species), -1)[:, 0]
        result.priors = {
            n: Estimate(x, x - e, x + e)
            for n, x, e in zip(species, shares.ravel(), spreads, strict=True)
        }
    return result


def _by_species(what: str, given: Any, species: list[str], shape: tuple[int, ...]) -> Floats:
    if not isinstance(given, Mapping) or set(given) != set(species):
        raise InputError(
            f"{what} must give a number for each of {', '.join(map(str, species))}; priors may "
            "also be 'fit'."
        )
    arrays = [as_numbers(given[name], what) for name in species]
    if any(x.shape not in ((), shape[1:]) or not np.all((x >= 0) & np.isfinite(x)) for x in arrays):
        raise InputError(
            f"{what} must be finite and not negative: one number, or one for each track."
        )
    stacked = np.array(np.broadcast_arrays(*arrays))
    return stacked.reshape(*stacked.shape, *[1] * (len(shape) - stacked.ndim))


def _root(covariance: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(values.clip(0)))


def _log_likelihoods(sources: list[Any], readings: Any, is_log: bool, domain: Domain) -> Floats:
    """Shape (species, …), and zero for a track without a reading."""
    if readings is not None:
        populations = [population(source, domain, "of a species") for source in sources]
        points = as_points(readings, populations[0].dimensions, allow_missing=True)
        is_read, logs = ~np.isnan(points).any(axis=1), np.zeros((len(sources), len(points)))
        if is_read.any():
            logs[:, is_read] = [each.log_density(points[is_read]) for each in populations]
        return logs[:, 0] if np.isscalar(readings) else logs
    if any(callable(source) or hasattr(source, "cdf") for source in sources):
        raise InputError("these densities are distributions; give the tracks' readings too.")
    arrays = [as_numbers(source, "densities") for source in sources]
    if len({each.shape for each in arrays}) > 1:
        raise InputError(
            "each species needs one density for each track; for control samples, give readings."
        )
    values = np.array(arrays)
    is_missing = np.isnan(values)
    if (
        np.any(is_missing.any(axis=0) != is_missing.all(axis=0))
        or np.any(values == np.inf)
        or (not is_log and np.any(values < 0))
    ):
        raise InputError(
            "densities must be finite and not negative (for logarithms give log=True), or NaN "
            "for all species."
        )
    with np.errstate(divide="ignore"):
        return np.where(is_missing, 0.0, values if is_log else np.log(values))


class _Mixture(Cost):
    title = "the species' numbers"

    def __init__(self, likelihoods: Floats, weights: Floats) -> None:
        self._likelihoods, self._weights, self.size = likelihoods, weights, weights.sum()

    def __call__(self, theta: Floats) -> float:
        return 2 * float(
            theta.sum() - self._weights @ np.log(np.fmax(theta @ self._likelihoods, 1e-300))
        )


def fitted_amounts(likelihoods: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The most likely number of each species, and its covariance. Shape (species, tracks)."""
    count, tracks = likelihoods.shape
    weights = (
        np.ones(tracks)
        if weights is None
        else np.asarray(weights) * (weights.sum() / (weights @ weights))
    )

    def scores(amounts: Floats) -> Floats:
        return np.asarray(likelihoods / np.fmax(amounts @ likelihoods, 1e-300))

    start = np.full(count, weights.sum() / count)
    information = (scores(start) * np.abs(weights)) @ scores(start).T
    values = np.linalg.eigvalsh(information)
    if not weights.sum() > 0 or values[0] < 1e-10 * values[-1]:
        raise FitError(
            "these tracks cannot tell the species apart, so their numbers cannot be fitted."
        )
    limits = np.tile([0, np.inf], (count, 1))
    problem = Problem(
        _Mixture(likelihoods, weights),
        tuple(map(str, range(count))),
        limits,
        np.ones(count, bool),
        information,
    )
    amounts = problem.minimum(start).theta
    each = scores(amounts)
    inverse = np.linalg.pinv((each * weights) @ each.T)
    return amounts, inverse @ ((each * weights**2) @ each.T) @ inverse
