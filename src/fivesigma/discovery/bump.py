"""The bump hunt."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.renderers import renderer
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.core.stored import read_only
from fivesigma.core.tables import Rows
from fivesigma.discovery.backgrounds import named_background
from fivesigma.discovery.formulas import wilks_log_tail
from fivesigma.discovery.peaks import Peaks
from fivesigma.discovery.scanning import Spectrum
from fivesigma.discovery.spectra import TIE, Spectra
from fivesigma.discovery.upcrossings import Excess, euler_characteristics, upcrossing_tail
from fivesigma.fitting.costs import Binned, ModelCost, Unbinned
from fivesigma.fitting.data import as_counts, is_binned
from fivesigma.fitting.domains import Box, Limits, as_domain
from fivesigma.fitting.fitter import fit
from fivesigma.fitting.model import Sum, as_model
from fivesigma.fitting.result import Fit, FitWarning, checked_fit
from fivesigma.null.blocks import shard_notes
from fivesigma.null.methods import Asymptotic, Tilted, Toys, check_method
from fivesigma.null.spectral import LOG_BOUND, within_bound
from fivesigma.null.statistic import Tail
from fivesigma.null.toys import ToyRun

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FIRST_TOYS, _MORE_TOYS = 199, 999
# Toys that must reach the data: to stop there, and to make more plain ones worth while.
_ENOUGH, _SOME = 60, 10
# σ × skewness/6 is the error in log p of Wilks' theorem: allowed locally, and for upcrossings.
_LOCAL_ERROR, _CROSSING_ERROR = 0.1, 0.25
_GROSS_MARGIN = 10.0
_REFITTED_VALUES = 3_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bump(Excess):
    """The best peak has `n_signal` events at `position`, with `width`.

    `q` is −2Δ ln L at `positions` and `widths`, all of shape (positions, widths). `spectrum` has
    a row each for the data, the background alone, and the fit with the peak, in bins of `edges`.
    """

    position: float
    n_signal: float
    positions: Floats
    widths: Floats
    q: Floats
    edges: Floats
    spectrum: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("positions", "widths", "q", "edges", "spectrum"):
            object.__setattr__(self, name, read_only(getattr(self, name)))

    def where(self) -> Rows:
        scanned = (
            f"{self.q.size} peaks from {self.positions.min():.6g} to {self.positions.max():.6g}"
        )
        best = f"{self.n_signal:,.1f} events at {self.position:.6g}, with width {self.width:.3g}"
        return [("best peak", best), ("scan", scanned)]

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """The spectrum, above the local p-value along the scan."""
        axes: Axes = renderer("plot.bump", "plot_bump")(self, ax=ax)
        return axes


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
        positions: Where to look. The default is every half width, two widths clear of the ends.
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
        hunt = _Hunt(spectra, peaks, observed, best, seed)
        tail = hunt.global_tail(method)
        local = min(hunt.local_log_pvalue(), tail.log_pvalue)
        # For the plot of the scan, the other peaks too, as far as that is cheap.
        for slot in np.argsort(-observed.margins)[
            : int(_REFITTED_VALUES / (null.problem.cost.size + 1e4))
        ]:
            if observed.margins[slot] > 0.1:
                observed.refit(int(slot))
    edges, spectrum = _histogram(null, peaks, best, fitted)
    crossings = hunt.by_upcrossings()
    doubt = "The counts are too low for upcrossings, which are not to be trusted here."
    notes = (
        *tail.notes,
        *hunt.notes(),
        *shard_notes(method),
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


class _Hunt:
    def __init__(
        self, spectra: Spectra, peaks: Peaks, observed: Spectrum, best: int, seed: Seed
    ) -> None:
        self._spectra, self._best, self._seed = spectra, best, seed
        self._shape, self._cells = peaks.widths.shape, observed.cells
        self.q = q = float(observed.q[best])
        cells, shape, self._tilted_failures = self._cells, self._shape, 0

        def toy(rng: np.random.Generator) -> list[float]:
            spectrum = spectra.plain(cells, rng)
            if abs(spectrum.q[best] ** 0.5 - q**0.5) < spectrum.margins[best]:
                spectrum.refit(best)
            highest = spectrum.q[spectrum.highest(q)]
            return [highest, spectrum.q[best], *euler_characteristics(spectrum.q.reshape(shape))]

        self.toys = ToyRun(toy, seed)
        errors = np.clip(q**0.5, 3, 10) * spectra.skewness / 6
        self._trusts_wilks = errors[best] <= _LOCAL_ERROR
        self.trusts_crossings = bool(np.quantile(errors, 0.9) <= _CROSSING_ERROR)

    @property
    def n_failed(self) -> int:
        return self.toys.n_failed + self._tilted_failures

    def notes(self) -> tuple[str, ...]:
        return (f"{self.n_failed:,} toys failed and were thrown again.",) * bool(self.n_failed)

    def by_upcrossings(self) -> Tail:
        return upcrossing_tail(self.q, self.toys.values[:, 2:], self._shape)

    def _counted(self, column: int) -> Tail:
        values = self.toys.values[:, column]
        return Tail.from_counts(int((values >= self.q - TIE).sum()), len(values))

    def _tilted(self, cells: Any, rel_error: float, purpose: str) -> Tail:
        tail, failed = self._spectra.tilted_tail(self.q, cells, rel_error, self._seed, purpose)
        self._tilted_failures += failed
        return tail

    def global_tail(self, method: Toys | Asymptotic | Tilted | None) -> Tail:
        if isinstance(method, Toys):
            self.toys.run(method, np.array([self.q]), np.ones(1))
            return self._counted(0)
        self.toys.extend(_FIRST_TOYS)
        if isinstance(method, Asymptotic):
            return self.by_upcrossings()
        if wilks_log_tail(self.q, 1, True) + math.log(len(self._cells)) < LOG_BOUND - _GROSS_MARGIN:
            return Tail.from_log(LOG_BOUND, 0.0, "asymptotic", is_bound=True)
        rel_error, tail = (method or Tilted()).rel_error, self._counted(0)
        if (reached := tail.pvalue * (1 + _FIRST_TOYS) - 1) < _SOME:
            return within_bound(self._tilted(self._cells, rel_error, "tilted"))
        if method is not None or reached < _ENOUGH:
            self.toys.extend(
                max(_MORE_TOYS, int((1 / tail.pvalue - 1) / rel_error**2) * (method is not None))
            )
        return self._counted(0)

    def local_log_pvalue(self) -> float:
        asymptotic = wilks_log_tail(self.q, 1, True)
        if self._trusts_wilks or asymptotic < LOG_BOUND - _GROSS_MARGIN:
            return asymptotic
        if (counted := self._counted(1)).rel_error < 0.2:
            return counted.log_pvalue
        return self._tilted(self._cells[self._best :][:1], 0.1, "local").log_pvalue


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
