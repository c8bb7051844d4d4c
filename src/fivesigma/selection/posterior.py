"""Each species' probability, by Bayes' theorem."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.conversion import as_numbers
from fivesigma.core.errors import InputError
from fivesigma.core.renderers import renderer
from fivesigma.core.sample import Sample
from fivesigma.selection.estimate import Estimate
from fivesigma.selection.likelihoods import Likelihoods, likelihoods
from fivesigma.selection.mixture import fitted_amounts
from fivesigma.selection.populations import Domain

Detector = Mapping[str, Any]

_HALVES, _REFITTED_TRACKS = 16, 20_000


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
    species, detectors = _detectors(densities, readings, log, domain)
    logs = np.sum([detector.logs() for detector in detectors], axis=0)
    if impossible := int(np.isneginf(logs.max(axis=0)).sum()):
        raise InputError(
            f"{impossible:,} tracks have zero density for every species; give logarithms, with "
            "log=True, or drop them."
        )
    if isinstance(priors, str) and priors == "fit":
        amounts, modes = _fitted_priors(detectors, logs, weights)
    else:
        amounts = _by_species("priors", priors, species, logs.shape)
        if not np.all(amounts.sum(axis=0) > 0):
            raise InputError("the priors are all zero; give each species' abundance.")
        errors = dict.fromkeys(species, 0) | dict(prior_errors or {})
        relative = _by_species("prior_errors", errors, species, logs.shape) / amounts.clip(1e-300)
        modes = [relative * _along_species(axis, logs) for axis in np.eye(len(species))]
    with np.errstate(divide="ignore", invalid="ignore"):
        chances = special.softmax(logs + np.log(amounts), axis=0)
    if np.isnan(chances).any():
        raise InputError(
            "some tracks can only be of a species whose prior is zero; check the priors."
        )
    return _result(species, chances, amounts / amounts.sum(axis=0), modes)


def _result(species: list[str], chances: Floats, shares: Floats, modes: list[Floats]) -> Posterior:
    """`modes` are independent changes of the priors' logarithms, by one standard deviation."""

    def errors_of(values: Floats) -> Floats:
        changes = (values * (mode - (values * mode).sum(axis=0)) for mode in modes)
        return np.asarray(np.sqrt(sum(change**2 for change in changes)))

    def named(values: Floats) -> dict[str, Any]:
        return {n: x if x.ndim else float(x) for n, x in zip(species, values, strict=True)}

    result = Posterior(named(chances))
    result.errors, result.priors = named(errors_of(chances)), named(shares)
    if shares.size == len(species):
        spreads = errors_of(shares).reshape(len(species), -1)[:, 0]
        rows = zip(species, shares.ravel().tolist(), spreads.tolist(), strict=True)
        result.priors = {name: Estimate(x, x - error, x + error) for name, x, error in rows}
    return result


def _along_species(values: Floats, logs: Floats) -> Floats:
    return values.reshape(-1, *[1] * (logs.ndim - 1))


def _fitted_priors(
    detectors: list[Likelihoods], logs: Floats, weights: ArrayLike | None
) -> tuple[Floats, list[Floats]]:
    flat = logs.reshape(len(logs), -1)
    sizes = Sample(np.zeros(flat.shape[1]), weights=weights).shares

    def fitted(table: Floats, rows: slice) -> tuple[Floats, Floats]:
        return fitted_amounts(np.exp(table - table.max(axis=0)), sizes[rows])

    amounts, covariance = fitted(flat, slice(None))
    total, rng = amounts.sum(), np.random.default_rng(0)
    if any(detector.has_samples for detector in detectors):
        # Half of a control sample differs from the whole as the whole does from the truth.
        rows = slice(None, None, flat.shape[1] // _REFITTED_TRACKS + 1)
        whole = fitted(flat[:, rows], rows)[0]
        for _ in range(_HALVES):
            halved = np.sum([detector.halved(rng).logs(rows) for detector in detectors], axis=0)
            change = (fitted(halved, rows)[0] - whole) * total / whole.sum()
            covariance = covariance + np.outer(change, change) / _HALVES
    amounts = amounts.clip(1e-9 * total)
    values, vectors = np.linalg.eigh(covariance)
    modes = (vectors * np.sqrt(values.clip(0))).T / amounts
    return _along_species(amounts, logs), [_along_species(mode, logs) for mode in modes]


def _detectors(
    densities: Detector | Sequence[Detector], readings: Any, is_log: bool, domain: Domain
) -> tuple[list[str], list[Likelihoods]]:
    given = [densities] if isinstance(densities, Mapping) else list(densities)
    is_valid = all(isinstance(x, Mapping) and len(x) > 1 and set(x) == set(given[0]) for x in given)
    if not given or not is_valid:
        raise InputError(
            "densities must map two or more species to their densities, the same for each detector."
        )
    if isinstance(densities, Mapping) or readings is None:
        readings = [readings] * len(given)
    if len(readings) != len(given):
        raise InputError(
            f"readings must be a list with an entry for each of the {len(given)} detectors."
        )
    species = list(given[0])
    detectors = [
        likelihoods({str(name): each[name] for name in species}, x, is_log, domain)
        for each, x in zip(given, readings, strict=True)
    ]
    if len({detector.shape for detector in detectors}) > 1:
        raise InputError(
            "the detectors have different numbers of tracks; use NaN for a missing reading."
        )
    return species, detectors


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
