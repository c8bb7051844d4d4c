"""The large-sample p-value, and the rule for when it may be the default."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.significance import log_from_sigma
from fivesigma.null.scan import Scan
from fivesigma.null.spectrum import Distortion
from fivesigma.null.statistic import Tail
from fivesigma.null.trials import log_union

BOUND_SIGMA = 10.0
LOG_BOUND = log_from_sigma(BOUND_SIGMA)
# The null must hold at least this far out, whatever was observed.
_ALWAYS_CHECKED = -log_from_sigma(3.0)
# A result this far past the bound stays past it, if the null is right to half the margin.
_GROSS_MARGIN = 8.0
# A bound from some members is a second way to reject, so it gets only a tenth of the rate.
_LOG_RESERVE = math.log(10)
_SHARP_ENOUGH = 0.7  # of the allowed error
_TRIALS_ERROR = 0.08
TOO_FEW = "These events are too few for the asymptotic null; leave method=None instead."


@dataclass(frozen=True)
class Spectral:
    tail: Tail
    is_valid: bool
    is_gross: bool  # past the bound, even allowing for the null's faults
    heavier: float  # the part of the error in log p that can make the true tail heavier
    noise: float = 0.0  # the part that comes from the spectrum
    log_bound: float = 0.0  # from the members that are not too skewed


def within_bound(tail: Tail) -> Tail:
    """No approximation is trusted past 10σ."""
    if tail.log_pvalue >= LOG_BOUND or tail.method == "exact":
        return tail
    return replace(Tail.from_log(LOG_BOUND, 0.0, tail.method, tail.n_draws, True), notes=tail.notes)


def beyond_draws(tail: Tail, log_bound: Callable[[], float]) -> Tail:
    """Where no draw reached the data, another valid p-value may say more."""
    if not tail.is_bound or (bound := log_bound()) >= tail.log_pvalue:
        return tail
    return within_bound(replace(Tail.from_log(bound, 0.0, "asymptotic", 0, True), notes=tail.notes))


def allowed_error(log_pvalue: float) -> float:
    """In log p: 10% in p, which past 4σ widens to keep σ within 0.5%."""
    return max(0.1, -0.01 * log_pvalue)


def spectral_tail(scan: Scan) -> Spectral:
    spectral = _from_spectra(scan)
    is_blurred = spectral.noise > _SHARP_ENOUGH * allowed_error(spectral.tail.log_pvalue)
    if spectral.is_valid and not spectral.is_gross and is_blurred:
        scan.sharpen()
        return _from_spectra(scan)
    return spectral


def _from_spectra(scan: Scan) -> Spectral:
    mixtures = [spectrum.mixture for spectrum in scan.spectra]
    if all(s.mixture.deviation <= max(s.operator.rounding, 1e-50) for s in scan.spectra):
        return Spectral(Tail(1.0, 0.0, 0.0, "asymptotic"), False, False, math.inf)
    levels = scan.levels(scan.observed(coarse=True))
    local = np.array([m.log_tail(level) for m, level in zip(mixtures, levels, strict=True)])
    textbook = scan.statistic.textbook_log_tail(float(levels[0]))
    log_pvalue = float(local[0]) if textbook is None else textbook
    if len(local) > 1:
        degrees = np.array([mixture.effective_degrees for mixture in mixtures])
        correlations = scan.statistic.correlations()
        log_pvalue = log_union(local, correlations, degrees, scan.seed.generator("trials"))
    depth = float(np.clip(-log_pvalue, _ALWAYS_CHECKED, _GROSS_MARGIN - LOG_BOUND))
    each = _distortions(scan, depth - np.log(scan.statistic.shares))
    distortion = _averaged(each, scan.statistic.shares)
    noise = scan.statistic.shares @ [s.error(t) for s, t in zip(scan.spectra, levels, strict=True)]
    errors = [distortion.total * min(1.0, log_pvalue / -depth) ** 2, float(noise)]
    errors.append(_TRIALS_ERROR * min(1.0, -log_pvalue) if len(local) > 1 else 0.0)
    tail = Tail.from_log(log_pvalue, math.hypot(*errors), "asymptotic")
    is_valid = distortion.total <= allowed_error(-depth)
    if not is_valid:
        tail = replace(tail, notes=(TOO_FEW,))
    bound = _log_bound(scan, each, depth)
    is_gross = log_pvalue < LOG_BOUND - _GROSS_MARGIN and (
        distortion.heavier < _GROSS_MARGIN / 2
        or bound < LOG_BOUND
        or _is_gross_however_skewed(scan)
    )
    return Spectral(tail, is_valid, is_gross, distortion.heavier, float(noise), bound)


def _log_bound(scan: Scan, distortions: list[Distortion], depth: float) -> float:
    """Bonferroni's, among the members whose null is good at this depth."""
    bounds = [0.0]
    rows = zip(scan.spectra, scan.observed(True), scan.statistic.shares, distortions, strict=True)
    for spectrum, value, share, distortion in rows:
        if distortion.heavier < _GROSS_MARGIN / 2:
            held = min(value, spectrum.mixture.value_at(depth - math.log(share)))
            margin = distortion.heavier + 2 * spectrum.error(held) + _LOG_RESERVE
            bounds.append(spectrum.mixture.log_tail(held) - math.log(share) + margin)
    return min(bounds)


def _is_gross_however_skewed(scan: Scan) -> bool:
    """Labels have no heavier tails than Gaussians of a larger variance (Kearns and Saul)."""
    mean = scan.statistic.labels.mean
    gain = 1.0 if mean == 0.5 else (0.5 - mean) / (math.log(1 / mean - 1) * mean * (1 - mean))
    depth = _GROSS_MARGIN - LOG_BOUND + math.log(len(scan.members))
    return any(
        value > gain * (s.mixture.value_at(depth) + s.operator.largest @ s.operator.units)
        for value, s in zip(scan.observed(coarse=True), scan.spectra, strict=True)
    )


def _distortions(scan: Scan, surprises: Floats) -> list[Distortion]:
    rng = scan.seed.generator("distortion")
    return [
        spectrum.distortion(spectrum.mixture.value_at(surprise), scan.statistic.labels, rng)
        for spectrum, surprise in zip(scan.spectra, surprises, strict=True)
    ]


def _averaged(each: list[Distortion], shares: Floats) -> Distortion:
    heavier = np.logaddexp.reduce(np.log(shares) + [member.heavier for member in each])
    return Distortion(float(heavier), float(shares @ [member.lighter for member in each]))
