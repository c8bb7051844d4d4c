"""The bump hunt."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.chi_square import deviance_roots, log_prob
from fivesigma.core.errors import InputError, whole_number
from fivesigma.core.histograms import is_binned
from fivesigma.core.repeats import with_many_repeats_grouped
from fivesigma.core.rounding import Grid
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.discovery.backgrounds import named_background
from fivesigma.discovery.hunt import Hunt
from fivesigma.discovery.peaks import Peaks
from fivesigma.discovery.result import Bump
from fivesigma.discovery.spectra import fine_edges
from fivesigma.discovery.surviving import MOST_TERMS, Search, surviving_search
from fivesigma.fitting.data import as_counts
from fivesigma.fitting.domains import Box, Limits, as_domain
from fivesigma.fitting.fitter import fit
from fivesigma.fitting.model import Model, as_model
from fivesigma.fitting.result import Fit, FitWarning, checked_fit
from fivesigma.fitting.sum import Sum
from fivesigma.null.blocks import shard_notes
from fivesigma.null.methods import Asymptotic, Tilted, Toys, check_method
from fivesigma.null.spectral import LOG_BOUND

_REFITTED_VALUES = 3_000_000
# An end of the range may be empty where this many events are expected: a chance of 3e-7.
_MISSING_EVENTS = 15
_POOR_FIT = math.log(1e-4)
# With more events than this in each of the toys' bins, the data are binned too.
_EVENTS_PER_BIN = 4
_NEEDS_COUNTS = "a bump hunt needs events without weights or groups, so that toys can be made."


def bump_hunt(
    x: Any,
    background: Any,
    *,
    width: ArrayLike | Callable[[Floats], ArrayLike],
    positions: ArrayLike | None = None,
    shape: Callable[[Floats, float, float], ArrayLike] | None = None,
    domain: Box | Limits | None = None,
    extra_terms: int | None = None,
    method: Toys | Asymptotic | Tilted | None = None,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Bump:
    """Is there a peak anywhere in this spectrum? Gives the local and the global significance.

    The background's parameters and yield are fitted with each peak, in the data and in each toy.
    Its shape is given one more parameter than the best peak needs, so that a wrong one does not
    pass for a peak.

    Args:
        x: Unweighted events of one variable, or their histogram.
        background: A `Model` or `Sum`; a fit, to keep its limits and fixed parameters; or one of
            "flat", "exponential", "power", "polynomial:N" and "exppoly:N".
        width: The peak's: a number, a function of the position, or a list to scan.
        positions: Where to look: a list of points, or a tuple (first, last) for every half width
            between. The default is every half width, two widths clear of the ends.
        shape: `shape(x, position, width)`, in place of a Gaussian. It need not be normalised.
        domain: The range, such as (105, 160), for a named background.
        extra_terms: How many parameters to add to the background, in place of that rule. Give 0
            if its shape is certain, or if you have tested it yourself.
        method: `Toys`, `Tilted` (importance sampling) or `Asymptotic` (upcrossings). The default
            throws plain toys, and goes on by importance sampling if too few reach the data.
        rng, executor: As in `energy_test`.

    >>> generator = np.random.default_rng(0)
    >>> x = np.append(generator.uniform(size=1000), generator.normal(0.4, 0.02, 80))
    >>> result = bump_hunt(x, "exponential", width=0.02, domain=(0, 1), rng=1)
    >>> round(result.position, 1), result.local_sigma > result.sigma > 5
    (0.4, True)
    """
    check_method(method, (Toys, Asymptotic, Tilted))
    if extra_terms is not None:
        extra_terms = whole_number("extra_terms", extra_terms, 0, MOST_TERMS)
    seed, (model, options) = Seed.of(rng), _background(x, background, domain)
    events = None if is_binned(x) else _events(x, model)
    span = (model.domain.within(as_counts(x).span) if events is None else model.domain).limits[0]
    peaks = Peaks(span, positions, width, shape)
    x = x if events is None else _to_fit(events, peaks)
    null = _null_fit(model, x, options)
    with running_on(executor):
        plain = Search(null.problem, null.theta, peaks)
        _check_ends(*_histogram(plain, events))
        search = surviving_search(plain, null, extra_terms)
        observed, best, (edges, spectrum) = search.observed, search.best, _histogram(search, events)
        hunt = Hunt(search, seed)
        tail = hunt.global_tail(method)
        local = min(hunt.local_log_pvalue(), tail.log_pvalue)
        # For the plot of the scan, the other peaks too, as far as that is cheap.
        for slot in np.argsort(-observed.margins)[
            : int(_REFITTED_VALUES / (null.problem.cost.size + 1e4))
        ]:
            if observed.margins[slot] > 0.1:
                observed.refit(int(slot))
    crossings = hunt.by_upcrossings()
    doubt = "The counts are too low for upcrossings, which are not to be trusted here."
    notes = (
        *tail.notes,
        *hunt.notes(),
        *shard_notes(method),
        *_misfit(spectrum, int(null.problem.is_free.sum()) + search.n_terms + 2),
        *(doubt,) * (not hunt.trusts_crossings and tail.log_pvalue != LOG_BOUND),
    )
    size = null.problem.cost.size
    return Bump(
        test="Bump hunt",
        statistic=hunt.q,
        null="upcrossings in toys" if isinstance(method, Asymptotic) else "refitted toys",
        index=tuple(map(int, np.unravel_index(best, peaks.widths.shape))),
        local_log_pvalue=local,
        upcrossing_pvalue=crossings.pvalue if hunt.trusts_crossings else None,
        position=float(peaks.positions.flat[best]),
        width=float(peaks.widths.flat[best]),
        n_signal=float(search.fitted[-1]),
        background=_described(background, null, search),
        extra_terms=search.n_terms,
        positions=peaks.positions,
        widths=peaks.widths,
        q=observed.q.reshape(peaks.widths.shape),
        edges=edges,
        spectrum=spectrum,
        n_a=round(size),
        effective_n_a=round(size),
        columns=() if events is None else events.columns or (),
        n_failed=hunt.n_failed,
        seed=seed.value,
        settings={
            "background": search.values,
            "method": None if method is None else repr(method),
        },
        null_distribution=hunt.toys.values[:, 0],
        **replace(tail, notes=notes).fields(),
    )


def _background(
    x: Any, background: Any, domain: Box | Limits | None
) -> tuple[Model, dict[str, Any]]:
    """With a yield, and with the options of its fit."""
    options: dict[str, Any] = {}
    if isinstance(background, str):
        if domain is None and not is_binned(x):
            raise InputError("a named background needs the events' range; give domain=(low, high).")
        background = named_background(
            background, as_domain(as_counts(x).span if domain is None else domain)
        )
    elif domain is not None:
        raise InputError("domain goes with a named background; a Model brings its own.")
    if isinstance(background, Fit):
        limits = dict(zip(background.values, background.problem.limits.tolist(), strict=True))
        background, options = background.model, {"fixed": background.fixed, "limits": limits}
    model = as_model(background)
    if model.domain.dimensions == 1 and is_binned(x):
        domain = model.domain.within(as_counts(x).span[:1])
    else:
        domain = model.domain
    if domain.dimensions != 1 or not domain.is_finite:
        raise InputError("a bump hunt needs a background of one variable, on a finite range.")
    return model if model.yields else Sum({"the background's yield": model}), options


def _events(x: Any, model: Model) -> Sample:
    sample = model.domain.select(Sample(x))
    has_weights = sample.weights is not None and np.any(sample.weights != 1)
    if has_weights or (sample.groups is not None and len(np.unique(sample.groups)) < len(sample)):
        raise InputError(_NEEDS_COUNTS)
    if with_many_repeats_grouped(sample) is not sample:
        raise InputError(
            "many events are copies of others, which would pass for peaks; keep one of each. If "
            "they are independent all the same, give their histogram."
        )
    return sample


def _to_fit(events: Sample, peaks: Peaks) -> Sample | tuple[Indices, Floats]:
    """Few events in rising order, and many or rounded ones in bins."""
    x, edges = events.values[:, 0], fine_edges(peaks)
    if (grid := Grid.of(x)) is not None:  # each bin takes whole steps, and none that a cut split
        values = grid.rounded(edges)
        ends, slack = np.sort(np.append(*grid.cells(values))), 0.01 * (edges[1] - edges[0])
        ends = ends[(ends >= edges[0] - 1e-4 * slack) & (ends <= edges[-1] + 1e-4 * slack)]
        return np.histogram(grid.own(x), ends[np.append(True, np.diff(ends) > slack)])
    if len(x) > _EVENTS_PER_BIN * len(edges):
        return np.histogram(x, len(edges) - 1, (edges[0], edges[-1]))
    return Sample(np.sort(x))


def _null_fit(model: Model, x: Any, options: dict[str, Any]) -> Fit:
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        null = checked_fit(fit(model, x, **options))
    if null.problem.cost.is_weighted or not null.problem.cost.size:
        raise InputError(_NEEDS_COUNTS)
    return null


def _described(background: Any, null: Fit, search: Search) -> str:
    name = background if isinstance(background, str) else "the given model"
    if not (added := [n.split()[-1] for n in search.values if n not in null.values]):
        return f"{name}, taken as certain"
    degrees = f"degree{'s' * (len(added) > 1)} {', '.join(added)}"
    return f"{name}, times exp(free terms of {degrees})"


def _check_ends(edges: Floats, spectrum: Floats) -> None:
    """A cut inside the range leaves a step, which the best peak would be taken to explain."""
    counts, _, fitted = spectrum
    first, last = np.flatnonzero(counts)[[0, -1]]
    if (missing := max(fitted[:first].sum(), fitted[last + 1 :].sum())) > _MISSING_EVENTS:
        raise InputError(
            f"the events span only about {edges[first]:.6g} to {edges[last + 1]:.6g}, and the fit "
            f"expects {missing:,.0f} beyond that; narrow the range to the cuts that they passed."
        )


def _misfit(spectrum: Floats, fitted: int) -> tuple[str, ...]:
    counts, _, expected = spectrum[:, spectrum[2] > 3]
    chi2, ndf = float((deviance_roots(counts, expected) ** 2).sum()), len(counts) - fitted
    if ndf < 1 or log_prob(chi2 / 1.1, ndf) > _POOR_FIT:
        return ()
    return (
        f"Even with the peak, the fit is poor (χ² = {chi2:,.0f} for {ndf} degrees of freedom): "
        "there may be more peaks, or this one may have another shape.",
    )


def _histogram(search: Search, events: Sample | None) -> tuple[Floats, Floats]:
    """The edges, and rows of the data, the background alone and the fit with the peak."""
    spectra, fitted = search.spectra, search.fitted
    both = spectra.expected_at(fitted[:-1]) + fitted[-1] * spectra.shares[search.best]
    rows = np.array([spectra.counts, spectra.expected, both])
    if events is None:
        return spectra.edges, rows
    widths = np.ptp(spectra.edges) / search.peaks.widths.flat[search.best]
    bins = np.clip(widths * (1 + (len(events) > 3000)), 20, 150)
    starts = np.arange(0, len(both), max(1, round(len(both) / bins)))
    return np.append(spectra.edges[starts], spectra.edges[-1]), np.add.reduceat(rows, starts, 1)
