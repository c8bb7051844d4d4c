"""The bump hunt."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats
from fivesigma.core.chi_square import deviance_roots, log_prob
from fivesigma.core.errors import InputError
from fivesigma.core.histograms import is_binned
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.discovery.backgrounds import named_background
from fivesigma.discovery.hunt import Hunt
from fivesigma.discovery.peaks import Peaks
from fivesigma.discovery.result import Bump
from fivesigma.discovery.spectra import Spectra
from fivesigma.fitting.costs import Binned, ModelCost, Unbinned
from fivesigma.fitting.data import as_counts
from fivesigma.fitting.domains import Box, Limits, as_domain
from fivesigma.fitting.fitter import fit
from fivesigma.fitting.model import as_model
from fivesigma.fitting.result import Fit, FitWarning, checked_fit
from fivesigma.fitting.sum import Sum
from fivesigma.null.blocks import shard_notes
from fivesigma.null.methods import Asymptotic, Tilted, Toys, check_method
from fivesigma.null.spectral import LOG_BOUND

_REFITTED_VALUES = 3_000_000
# An end of the range may be empty where this many events are expected: a chance of 3e-7.
_MISSING_EVENTS = 15
_POOR_FIT = math.log(1e-4)


def bump_hunt(
    x: Any,
    background: Any,
    *,
    width: ArrayLike | Callable[[Floats], ArrayLike],
    positions: ArrayLike | None = None,
    shape: Callable[[Floats, float, float], ArrayLike] | None = None,
    domain: Box | Limits | None = None,
    method: Toys | Asymptotic | Tilted | None = None,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Bump:
    """Is there a peak anywhere in this spectrum? Gives the local and the global significance.

    The background's parameters and yield are fitted with each peak, in the data and in each toy.
    The result is only as good as the background's shape.

    Args:
        x: Unweighted events of one variable, or their histogram.
        background: A `Model` or `Sum`; a fit, to keep its limits and fixed parameters; or one of
            "flat", "exponential", "power", "polynomial:N" and "exppoly:N".
        width: The peak's: a number, a function of the position, or a list to scan.
        positions: Where to look: a list of points, or a tuple (first, last) for every half width
            between. The default is every half width, two widths clear of the ends.
        shape: `shape(x, position, width)`, in place of a Gaussian. It need not be normalised.
        domain: The range, such as (105, 160), for a named background.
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
    seed, (null, columns) = Seed.of(rng), _background_fit(x, background, domain)
    span = null.model.domain.limits[0]
    peaks = Peaks(span, positions, width, shape)
    with running_on(executor):
        spectra = Spectra(null.problem, null.theta, peaks, span)
        observed = spectra.observed()
        best = observed.highest()
        fitted = observed.refit(best).theta
        edges, spectrum = _histogram(null, peaks, best, fitted)
        _check_ends(edges, spectrum)
        hunt = Hunt(spectra, peaks, observed, best, seed)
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
        *_misfit(spectrum, int(null.problem.is_free.sum()) + 2),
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
        n_signal=float(fitted[-1]),
        positions=peaks.positions,
        widths=peaks.widths,
        q=observed.q.reshape(peaks.widths.shape),
        edges=edges,
        spectrum=spectrum,
        n_a=round(size),
        effective_n_a=round(size),
        columns=columns,
        n_failed=hunt.n_failed,
        seed=seed.value,
        settings={
            "background": dict(null.values),
            "method": None if method is None else repr(method),
        },
        null_distribution=hunt.toys.values[:, 0],
        **replace(tail, notes=notes).fields(),
    )


def _background_fit(
    x: Any, background: Any, domain: Box | Limits | None
) -> tuple[Fit, tuple[str, ...]]:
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
    model, columns = as_model(background), tuple[str, ...]()
    model = model if model.yields else Sum({"the background's yield": model})
    if not is_binned(x):
        sample = model.domain.select(Sample(x))
        x = sample.select(sample.names, np.argsort(sample.values[:, 0]))
        columns = sample.columns or ()
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        null = checked_fit(fit(model, x, **options))
    if null.problem.cost.is_weighted or not null.problem.cost.size:
        raise InputError(
            "a bump hunt needs events without weights or groups, so that toys can be made."
        )
    if null.model.domain.dimensions != 1 or not null.model.domain.is_finite:
        raise InputError("a bump hunt needs a background of one variable, on a finite range.")
    return null, columns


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
        f"Even with the peak, the fit is poor (χ² = {chi2:,.0f} for {ndf} degrees of freedom): the "
        "significance may come from a wrong shape, or there may be more peaks.",
    )


def _histogram(null: Fit, peaks: Peaks, best: int, fitted: Floats) -> tuple[Floats, Floats]:
    cost, model = null.problem.cost, null.model
    assert isinstance(cost, ModelCost)
    if isinstance(cost, Binned):
        edges, counts = cost.data.edges[0], cost.counts
    else:
        assert isinstance(cost, Unbinned)
        low, high = model.domain.limits[0]
        bins = np.clip((high - low) / peaks.widths.flat[best] * (1 + (cost.size > 3000)), 20, 150)
        counts, edges = np.histogram(cost.rates.points[:, 0], int(bins), (low, high))

    def background(theta: Floats) -> Floats:
        total = theta[model.yield_indices].sum()
        return np.asarray(
            total * np.diff(model.nearby(theta).cdf(edges)) if total > 0 else 0 * counts
        )

    peak = fitted[-1] * peaks.in_bins(edges)[best]
    return edges, np.array([counts, background(null.theta), background(fitted[:-1]) + peak])
