"""What is tested: the data, what stands for the model, and how toys repeat the fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import FitError, InputError
from fivesigma.core.pairing import check_weights, checked_sample
from fivesigma.core.repeats import check_copies, with_repeats_grouped
from fivesigma.core.rounding import Grid
from fivesigma.core.sample import Sample, annotated
from fivesigma.core.seeds import Seed
from fivesigma.fitting.costs import Binned, Unbinned
from fivesigma.fitting.data import Counts
from fivesigma.fitting.domains import as_argument
from fivesigma.fitting.fitter import fit as run_fit
from fivesigma.fitting.model import Model, as_model
from fivesigma.fitting.rates import EventRates
from fivesigma.fitting.result import Fit, checked_fit, is_minuit
from fivesigma.fitting.shapes import checked_events, is_distribution
from fivesigma.gof.scores import with_scores
from fivesigma.gof.unrounding import check_cut_alike, unrounded

# Scores are projected out with at least this many events, and this many for each parameter.
_PROJECTED_EVENTS, _EVENTS_PER_PARAMETER = 80, 30
_OTHER_DATA = (
    "the fit was made to other events or weights than these; fit these, or give fit.model to test "
    "the fitted values as they stand."
)
_FIXED_NOTE = (
    "The model is treated as fixed. If it was fitted to these events, p is too large: give {}."
)


@dataclass(frozen=True)
class Callbacks:
    """A model that is fitted elsewhere, such as in zfit or an amplitude fitter.

    `fit(events)` returns the parameters, in any form, and raises an error if it fails.
    `generate(parameters, n, rng)` returns n events. Events are (n,) or (n, D) arrays.

    >>> normal = Callbacks(
    ...     generate=lambda p, n, rng: rng.normal(*p, n), fit=lambda x: (x.mean(), x.std())
    ... )
    """

    generate: Callable[[Any, int, np.random.Generator], Any]
    fit: Callable[[Floats], Any]

    def __post_init__(self) -> None:
        if not (callable(self.generate) and callable(self.fit)):
            raise InputError("Callbacks takes generate(parameters, n, rng) and fit(events).")


class Generator:
    """Callbacks, fitted to some events. What they generate is rounded as the data were."""

    def __init__(self, callbacks: Callbacks, events: Floats, grids: list[Grid | None]) -> None:
        self.callbacks, self.grids = callbacks, grids
        try:
            self._parameters = callbacks.fit(as_argument(events))
        except Exception as error:
            raise FitError(f"the fit callback failed ({error!r}).") from error
        if getattr(self._parameters, "valid", True) is False:
            raise FitError("the fit callback returned a fit that is not valid.")

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        events = self.callbacks.generate(self._parameters, count, rng)
        pairs = zip(self.grids, checked_events(events, count, len(self.grids)).T, strict=True)
        return np.column_stack([x if grid is None else grid.rounded(x) for grid, x in pairs])


Source = Model | Generator


@dataclass(frozen=True)
class Hypothesis:
    data: Sample
    source: Source  # as fitted to the data
    fit: Fit | None
    seed: Seed
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, data: Any, model: Any, minuit: Any, seed: Seed) -> Hypothesis:
        sample, fit = checked_sample(data, "of data"), None
        check_weights(sample, "the data")
        if len(sample) < 2:
            raise InputError("there is 1 event; a test needs at least 2.")
        if isinstance(model, Callbacks):
            if not is_plain(sample):
                raise InputError(
                    "toys cannot be made for weighted or grouped events; give a Model."
                )
            generator = Generator(model, sample.values, [None] * len(sample.names))
            if any(grids := [Grid.of(column) for column in sample.values.T]):
                drawn = generator.draw(4 * len(sample), seed.generator("rounding")).T
                generator.grids = [
                    None if Grid.of(x) else grid for grid, x in zip(grids, drawn, strict=True)
                ]
                for grid, x, made in zip(generator.grids, sample.values.T, drawn, strict=True):
                    if grid is not None:
                        check_cut_alike(grid, x, made)
            return cls(sample, generator, None, seed)
        notes: tuple[str, ...] = ()
        if minuit is not None:
            model, notes = _refitted(model, sample, minuit)
        if isinstance(model, Fit):
            fit, model = checked_fit(model), model.model
        source = as_model(model, lambda: sample.values)
        sample = source.domain.select(sample)
        sample = with_repeats_grouped(given := annotated(sample, notes=()))
        check_copies(given, sample, "the data")
        sample, copies = annotated(sample, notes=()), sample.notes
        if fit is not None:
            _check_same_events(fit, sample)
        elif source.names:
            notes = (_FIXED_NOTE.format("the fit, or minuit="),)
        fit = fit if fit is not None and fit.problem.is_free.any() else None
        sample, source, fit, rounding = unrounded(sample, source, fit, seed)
        return cls(sample, source, fit, seed, (*notes, *copies, *rounding))

    @property
    def is_fixed(self) -> bool:
        return self.fit is None and isinstance(self.source, Model)

    @property
    def may_project(self) -> bool:
        """Whether the fit is regular enough for a first-order correction."""
        if self.fit is None:
            return self.is_fixed
        needed = max(_PROJECTED_EVENTS, _EVENTS_PER_PARAMETER * self.fit.problem.is_free.sum())
        return bool(self.data.effective_size >= needed and not self.fit.at_limit)

    def model(self, test: str) -> Model:
        if not isinstance(self.source, Model):
            raise InputError(f"test={test!r} needs the density; give an fs.Model or its fit.")
        return self.source

    def slopes(self, function: Callable[[Floats], Floats]) -> Floats:
        """Along independent combinations of the fitted parameters, for one standard deviation."""
        assert self.fit is not None
        return self.fit.problem.independent_slopes(function, self.fit.theta)

    def against_sample(self, size: int) -> tuple[Sample, Sample]:
        """The data and a sample of the model, which carry the fit's scores."""
        model = self.source
        model = model.rehearsed(len(self.data)) if isinstance(model, Model) else model
        drawn = Sample(model.draw(size, self.seed.generator("model")), columns=self.data.columns)
        if self.fit is None or not isinstance(model, Model):
            return self.data, drawn

        def scores(sample: Sample) -> Floats:
            rates = EventRates(model, np.ascontiguousarray(sample.values))

            def log_density(theta: Floats) -> Floats:
                values, total = rates(theta)
                return np.asarray(np.log(np.fmax(values / total, 1e-300)))

            return np.asarray(self.slopes(log_density) * self.data.effective_size**0.5, np.float32)

        return with_scores(self.data, drawn, scores(self.data), scores(drawn))

    @cached_property
    def toy(self) -> Callable[[np.random.Generator], tuple[Floats, Source]]:
        """Events from the fitted model, and the model fitted to them."""
        source, fit, count = self.source, self.fit, len(self.data)
        if isinstance(source, Generator):
            return lambda rng: (
                x := source.draw(count, rng),
                Generator(source.callbacks, x, source.grids),
            )
        model = source.rehearsed(count)
        if fit is None:
            return lambda rng: (model.draw(count, rng), model)
        cost, theta, is_total_fitted = fit.problem.cost, fit.theta, self.is_total_fitted

        def refitted(rng: np.random.Generator) -> tuple[Floats, Source]:
            mean = theta[model.yield_indices].sum()
            events = model.draw(count if is_total_fitted else max(2, rng.poisson(mean)), rng)
            seen = cost.data.filled(events) if isinstance(cost, Binned) else events
            return events, model.nearby(fit.problem.on(seen).minimum(theta).theta, count)

        return refitted

    @property
    def is_total_fitted(self) -> bool:
        """Whether the number of events leaves the fitted shape alone."""
        assert self.fit is not None
        return bool(self.fit.problem.is_free[self.model("").yield_indices].all())


def is_model(given: object) -> bool:
    return isinstance(given, Model | Fit | Callbacks) or is_distribution(given)


def is_plain(sample: Sample) -> bool:
    return sample.groups is None and (sample.weights is None or bool(np.all(sample.weights == 1)))


def fixed_note(remedy: str) -> str:
    return _FIXED_NOTE.format(remedy)


def _refitted(model: Any, sample: Sample, minuit: Any) -> tuple[Fit, tuple[str, ...]]:
    """Toys must be fitted as the data were, so the data are fitted here, from Minuit's values."""
    if not is_minuit(minuit) or isinstance(model, Fit):
        raise InputError("minuit= takes a Minuit object, beside the fs.Model that it fitted.")
    fixed = [n for n in as_model(model).names if n not in minuit.parameters or minuit.fixed[n]]
    fit = checked_fit(run_fit(model, sample, start=minuit, fixed=fixed))
    moved = [
        name
        for name in minuit.parameters
        if abs(fit.values[name] - minuit.values[name]) > 0.5 * fit.errors[name] > 0
    ]
    note = f"An unbinned fit from Minuit's values moved {', '.join(moved)}; that fit is tested."
    return fit, (note,) * bool(moved)


def check_same_counts(fit: Fit, counts: Counts) -> None:
    """Of a fit to this histogram, to the events in it, or to other bins of them."""
    cost = fit.problem.cost
    if isinstance(cost, Unbinned):
        _check_close(counts.filled(cost.rates.points, cost.counts), counts.sums)
    elif isinstance(cost, Binned) and np.array_equal(cost.data.bounds, counts.bounds):
        _check_close(cost.counts, counts.sums)
    elif not (isinstance(cost, Binned) and np.isclose(cost.counts.sum(), counts.sums.sum())):
        raise InputError(_OTHER_DATA)


def _check_close(first: Floats, second: Floats) -> None:
    """Another program may put an event on an edge into the other bin."""
    total = np.abs(first).sum()
    if np.abs(first - second).sum() > 2 + min(0.01 * total, 0.3 * total**0.5):
        raise InputError(_OTHER_DATA)


def _check_same_events(fit: Fit, sample: Sample) -> None:
    cost = fit.problem.cost
    if isinstance(cost, Binned):
        _check_close(cost.data.filled(sample.values, sample.weights), cost.counts)
        return
    assert isinstance(cost, Unbinned)
    fitted, values = cost.rates.points, sample.values
    is_same = fitted.shape == values.shape and cost.is_weighted <= (not is_plain(sample))
    if not is_same or not np.allclose(
        np.average(fitted, 0, cost.counts), sample.shares @ values, 1e-9, 1e-9 * values.std()
    ):
        raise InputError(_OTHER_DATA)
