"""From a statistic to its p-value, by the asked method or the cheapest one that is right."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.seeds import Seed
from fivesigma.null.methods import Asymptotic, Method, Sampled, Tilted
from fivesigma.null.sampled import Draws
from fivesigma.null.scan import Scan
from fivesigma.null.spectral import LOG_BOUND, Spectral, spectral_tail
from fivesigma.null.splitting import splitting_tail
from fivesigma.null.statistic import QuadraticStatistic, Tail
from fivesigma.null.tilted import tilted_tail

_ENUMERATED = 20_000
# With no more units than this, drawing is as quick as finding the spectrum, and exact.
_ALWAYS_DRAWN = 2000
# Totals of plain draws, and how many must reach T to stop there.
_STAGES = ((199, 60), (999, 30))
# Rough core-nanoseconds: for further plain draws, and for the far tail at the default error.
_CHEAP_WORK = 2e8
_TAIL_WORK = 6e10
# Where labels are this far from Gaussian, tilting can miss part of the tail without showing it.
_TILTING_LIMIT = 1.5
_SCOUTING_DRAWS = 4999
_SHOWN_DRAWS = 1000
_BOUNDED_BELOW = 1e-3


@dataclass(frozen=True)
class Verdict:
    tail: Tail
    observed: Floats  # each member's value
    best: int  # the member that saw most
    local_log_pvalues: Floats | None  # of a scan's members, by the large-sample null
    null_distribution: Floats  # of the best member


def solve(statistic: QuadraticStatistic, method: Method | None, seed: Seed) -> Verdict:
    scan = Scan(statistic, seed)
    draws = Draws(scan)
    if isinstance(method, Asymptotic):
        tail = spectral_tail(scan).tail
    elif isinstance(method, Sampled):
        tail = draws.enumerate() if draws.can_enumerate(method.n) else draws.extend(method.n)
    elif draws.can_enumerate(_ENUMERATED):
        tail = draws.enumerate()
    else:
        tail = _automatic(scan, draws) if method is None else _tilted(scan, draws, method.rel_error)
        if tail.log_pvalue < LOG_BOUND:
            tail = Tail.from_log(LOG_BOUND, 0.0, tail.method, tail.n_draws, is_bound=True)
    coarse = not draws.count
    held = scan.observed(coarse)
    best = scan.best(held)
    if draws.count:
        null_distribution = np.ascontiguousarray(draws.values[:, best])
    else:
        null_distribution = scan.spectra[best].mixture.sample(_SHOWN_DRAWS, seed.generator("shown"))
    tail = _allowing_for_heavy_events(tail, float(scan.evidence_ratios[best]))
    local = None
    if len(held) > 1:
        local = np.array([s.mixture.log_tail(t) for s, t in zip(scan.spectra, held, strict=True)])
    return Verdict(tail, statistic.observed(coarse), best, local, null_distribution)


def _allowing_for_heavy_events(tail: Tail, evidence_ratio: float) -> Tail:
    """Where they move a small p by over a factor 2, it is known no better: give twice p, as a bound."""
    change = abs((evidence_ratio - 1) * tail.log_pvalue)
    if tail.is_bound or tail.pvalue > _BOUNDED_BELOW or change < math.log(2):
        return tail
    margin = math.log(2) if evidence_ratio < 1 else 0.0  # a gain was not granted in full
    bound = Tail.from_log(tail.log_pvalue + margin, 0.0, tail.method, tail.n_draws, is_bound=True)
    note = "A few heavy events weigh on this result, so p is a cautious bound."
    return replace(bound, notes=(*tail.notes, note))


def _automatic(scan: Scan, draws: Draws) -> Tail:
    spectral = None
    if scan.statistic.labels.size > _ALWAYS_DRAWN:
        spectral = spectral_tail(scan)
        if spectral.is_valid or spectral.is_gross:
            return replace(spectral.tail, notes=())
    for total, enough in _STAGES:
        tail = draws.extend(total)
        if draws.reached >= enough:
            return tail
        if not draws.reached:
            break
    return _further(scan, draws, Tilted().rel_error, spectral)


def _tilted(scan: Scan, draws: Draws, rel_error: float) -> Tail:
    tail = draws.extend(_STAGES[0][0])
    if draws.reached and tail.rel_error <= rel_error:
        return tail
    return _further(scan, draws, rel_error, None)


def _needed(draws: Draws, rel_error: float) -> int:
    return max(draws.count, int(1.2 * (draws.count / draws.reached - 1) / rel_error**2))


def _further(scan: Scan, draws: Draws, rel_error: float, spectral: Spectral | None) -> Tail:
    """Beyond the first draws: more of them if that is quickest, else tilting, else splitting."""
    cost = scan.statistic.cost
    if draws.reached >= 3:
        needed = _needed(draws, rel_error)
        if needed * cost <= _CHEAP_WORK or needed <= 30 / rel_error**2:
            return draws.extend(needed)
    spectral = spectral or spectral_tail(scan)
    if spectral.is_gross:
        return spectral.tail
    max_draws = max(4000, int(_TAIL_WORK * (0.1 / rel_error) ** 2 / cost))
    tail = None
    if spectral.heavier <= _TILTING_LIMIT:
        tail = tilted_tail(scan, rel_error, max_draws)
    if tail is None and spectral.tail.pvalue > 1e-4:  # splitting pays only further out
        draws.extend(max(draws.count, min(_SCOUTING_DRAWS, max_draws)))
        if draws.reached >= 4:
            tail = draws.extend(min(_needed(draws, rel_error), max(max_draws, draws.count)))
    return tail or splitting_tail(scan, rel_error, max_draws)
