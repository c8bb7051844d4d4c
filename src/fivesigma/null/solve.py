"""From a statistic to its p-value, by the asked method or the cheapest one that is right."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.seeds import Seed
from fivesigma.core.significance import log_from_sigma
from fivesigma.null.labels import SignFlips
from fivesigma.null.methods import Asymptotic, Method, Sampled, Tilted
from fivesigma.null.sampled import Draws
from fivesigma.null.scan import Scan
from fivesigma.null.skew import allowing_for_heavy_events
from fivesigma.null.spectral import LOG_BOUND, Spectral, beyond_draws, spectral_tail, within_bound
from fivesigma.null.splitting import splitting_tail
from fivesigma.null.statistic import Statistic, Tail
from fivesigma.null.tilted import tilted_tail

_ENUMERATED = 20_000
# Totals of plain draws, and how many must reach T to stop there.
_STAGES = ((199, 60), (999, 30))
# Rough core-nanoseconds: for first draws, for further ones, and for the far tail.
_FREE_WORK = 1e7
_CHEAP_WORK = 2e8
_MOST_PLAIN_DRAWS = 9999
_TAIL_WORK = 6e10
# Where labels are this far from Gaussian, tilting can miss part of the tail without showing it.
_TILTING_LIMIT = 1.5
_SCOUTING_DRAWS = 4999
_FEWEST_SPLITTING_STEPS = 15_000
# Where fewer steps than this can be afforded, a bound past 5σ is given in place of splitting.
_QUICK_SPLITTING_STEPS = 1_000_000
_QUICK_COST = _TAIL_WORK / _QUICK_SPLITTING_STEPS
_LOG_DISCOVERY = log_from_sigma(5.0)
_SHOWN_DRAWS = 1000
_GOES_ON = "A far tail would take long with this many events; method=fs.Tilted(0.3) goes on."


@dataclass(frozen=True)
class Verdict:
    tail: Tail
    observed: Floats  # each member's value
    best: int  # the member that saw most
    local_log_pvalues: Floats | None  # of a scan's members, by the large-sample null
    null_distribution: Floats  # of the best member


def solve(
    statistic: Statistic, method: Method | None, seed: Seed, rival: Tail | None = None
) -> Verdict:
    """`rival` is another test's p-value for the same question, which stands if it is smaller."""
    scan = Scan(statistic, seed)
    draws = Draws(scan)
    if isinstance(method, Asymptotic):
        tail = _asymptotic(scan)
    elif isinstance(method, Sampled):
        tail = draws.run(method)
    elif draws.can_enumerate(_ENUMERATED):
        tail = draws.enumerate()
    else:
        is_found = rival is not None and rival.log_pvalue < _LOG_DISCOVERY
        tail = (
            _tilted(scan, draws, method.rel_error) if method else _automatic(scan, draws, is_found)
        )
        tail = within_bound(_possible(tail, statistic))
    coarse = not draws.count
    held = scan.observed(coarse)
    best = scan.best(held)
    if draws.count:
        null_distribution = np.ascontiguousarray(draws.values[:, best])
    elif tail.method == "asymptotic" and scan.spectra:
        null_distribution = scan.spectra[best].mixture.sample(_SHOWN_DRAWS, seed.generator("shown"))
    else:
        null_distribution = np.zeros(0)
    tail = allowing_for_heavy_events(tail, float(scan.evidence_ratios[best]))
    if rival is not None and rival.log_pvalue < tail.log_pvalue:
        tail = rival
    local = None
    if len(held) > 1:
        local = np.array([s.mixture.log_tail(t) for s, t in zip(scan.spectra, held, strict=True)])
    observed = statistic.observed(coarse) + statistic.offset
    return Verdict(tail, observed, best, local, null_distribution + statistic.offset)


def _possible(tail: Tail, statistic: Statistic) -> Tail:
    """No estimate may be less likely than the one observed labelling."""
    lowest = -statistic.labels.log_count
    if tail.log_pvalue >= lowest - 1e-6:
        return tail
    return replace(tail, log_pvalue=lowest, pvalue=math.exp(lowest), is_bound=False)


def _asymptotic(scan: Scan) -> Tail:
    tail = scan.statistic.formula(is_asked=True) or (
        spectral_tail(scan).tail if scan.spectra else None
    )
    if tail is None:
        raise InputError("this test has no asymptotic null for such input; leave method=None.")
    return tail


def _automatic(scan: Scan, draws: Draws, is_found: bool) -> Tail:
    """Where a difference `is_found` already, no far tail is worth its time."""
    statistic, spectral = scan.statistic, None
    if closed := statistic.formula(is_asked=False):
        return closed
    if statistic.labels.size > statistic.drawn_up_to and scan.spectra:
        spectral = spectral_tail(scan)
        if spectral.is_valid or spectral.is_gross:
            return replace(spectral.tail, notes=())
    if not statistic.drawn_up_to:  # draws that cost next to nothing buy a smoother p-value
        draws.extend(int(np.clip(_FREE_WORK / statistic.cost, _STAGES[0][0], _MOST_PLAIN_DRAWS)))
    for total, enough in _STAGES:
        tail = draws.extend(total)
        if draws.reached >= enough:
            return tail
        if not draws.reached:
            break
    if isinstance(statistic.labels, SignFlips) and not scan.spectra:
        log_bound = statistic.log_flip_bound(float(scan.observed()[0]))
        if draws.reached or log_bound > -math.log(_MOST_PLAIN_DRAWS):
            affordable = int(np.clip(_TAIL_WORK / 100 / statistic.cost, 999, _MOST_PLAIN_DRAWS))
            tail = draws.extend(affordable)
        return beyond_draws(tail, lambda: log_bound)
    return (
        tail if is_found and statistic.cost > _QUICK_COST else _further(scan, draws, None, spectral)
    )


def _tilted(scan: Scan, draws: Draws, rel_error: float) -> Tail:
    tail = draws.extend(_STAGES[0][0])
    if draws.reached and tail.rel_error <= rel_error:
        return tail
    return _further(scan, draws, rel_error, None)


def _needed(draws: Draws, rel_error: float) -> int:
    return max(draws.count, int(1.2 * (draws.count / draws.reached - 1) / rel_error**2))


def _further(
    scan: Scan, draws: Draws, asked_error: float | None, spectral: Spectral | None
) -> Tail:
    """Beyond the first draws: more of them if that is quickest, else tilting, else splitting."""
    cost, rel_error = scan.statistic.cost, asked_error or Tilted().rel_error
    if draws.reached >= 3:
        needed = _needed(draws, rel_error)
        if needed * cost <= _CHEAP_WORK or needed <= 30 / rel_error**2:
            return draws.extend(needed)
    affordable = _TAIL_WORK * (0.1 / rel_error) ** 2 / (cost + 2 * scan.statistic.labels.size)
    max_draws = max(4000, int(affordable))
    tail, may_be_near = scan.statistic.far_formula(), True
    if scan.spectra:
        spectral = spectral or spectral_tail(scan)
        if spectral.is_gross:
            return replace(spectral.tail, notes=())
        if spectral.heavier <= _TILTING_LIMIT:
            tail = tilted_tail(scan, rel_error, max_draws)
        is_slow = asked_error is None and affordable < _QUICK_SPLITTING_STEPS
        if tail is None and is_slow and spectral.log_bound < _LOG_DISCOVERY:
            bound = Tail.from_log(spectral.log_bound, 0.0, "asymptotic", is_bound=True)
            return replace(bound, notes=(_GOES_ON,) * (spectral.log_bound > LOG_BOUND))
        may_be_near = spectral.tail.pvalue > 1e-4
    if tail is None and may_be_near:  # splitting pays only further out
        draws.extend(min(_SCOUTING_DRAWS, max_draws))
        if draws.reached >= 4:
            tail = draws.extend(min(_needed(draws, rel_error), max_draws))
    if tail is None and asked_error is None and affordable < _FEWEST_SPLITTING_STEPS:
        tail = replace(draws.extend(max_draws), notes=(_GOES_ON,))
    return tail or splitting_tail(scan, asked_error, max_draws)
