"""What a region accepts of signal and of background, and the tail probability of a measurement."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError, finite_number
from fivesigma.core.renderers import renderer
from fivesigma.core.repeats import with_many_repeats_grouped
from fivesigma.core.sample import Sample, effective_size
from fivesigma.core.tables import Rows, Tabulated
from fivesigma.gof.empirical import quantiles
from fivesigma.intervals.profile import ONE_SIGMA
from fivesigma.selection.efficiency import efficiency_of
from fivesigma.selection.estimate import Estimate
from fivesigma.selection.populations import (
    Domain,
    Population,
    Response,
    as_points,
    population,
    populations,
)
from fivesigma.selection.purity import purity
from fivesigma.selection.regions import Acceptance, as_acceptance

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Side = Literal["upper", "lower", "two-sided", "density"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Performance(Tabulated):
    """`contamination` is the share of background accepted: the worst, if there are several."""

    region: Acceptance
    efficiency: Estimate
    contaminations: dict[str, Estimate]
    populations: dict[str, Population]

    @property
    def contamination(self) -> Estimate:
        if not self.contaminations:
            raise InputError("no background was given, so only the efficiency is known.")
        return max(self.contaminations.values())

    @property
    def type_i(self) -> Estimate:
        """α: the share of signal that is rejected."""
        return self.efficiency.complement()

    @property
    def type_ii(self) -> Estimate:
        """β: the contamination."""
        return self.contamination

    @property
    def power(self) -> Estimate:
        return self.contamination.complement()

    def purity(self, n_signal: float, n_background: float) -> Estimate:
        return purity(self.efficiency, self.contamination, n_signal, n_background)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The distributions, and where the region lies."""
        axes: Axes = renderer("plot.selection", "plot_performance")(self, ax=ax)
        return axes

    def table(self) -> tuple[str, Rows]:
        rows = [("region", repr(self.region)), ("efficiency", repr(self.efficiency))]
        rows.append(("Type I rate", repr(self.type_i)))
        if len(self.contaminations) > 1:
            rows += [(f"accepted of {name}", repr(x)) for name, x in self.contaminations.items()]
        if self.contaminations:
            rows += [
                ("contamination", f"{self.contamination!r}, the Type II rate"),
                ("power", repr(self.power)),
            ]
        return "Performance", rows


def performance(
    region: Any,
    signal: Any,
    background: Any = None,
    *,
    domain: Domain = None,
    cl: float = ONE_SIGMA,
) -> Performance:
    """The efficiency, the rates of Type I and Type II errors, the contamination and the power.

    `region` is a `Cut` or another region, or a function from events to True or False. `signal` and
    `background` are each a scipy distribution, a `Model`, a `Conditional`, a function on `domain`,
    or a control sample, which gives intervals. A list of backgrounds gives the worst case.

    >>> from scipy import stats
    >>> from fivesigma import Cut
    >>> result = performance(Cut(high=1), stats.norm(0), stats.norm(3))
    >>> round(result.efficiency, 4), round(result.power, 4)
    (0.8413, 0.9772)
    """
    acceptance, given = as_acceptance(region), alternatives(background)
    source, *others = populations(domain, signal=signal, **given)
    backgrounds = dict(zip(given, others, strict=True))
    return Performance(
        region=acceptance,
        efficiency=accepted(acceptance, source, cl),
        contaminations={name: accepted(acceptance, each, cl) for name, each in backgrounds.items()},
        populations={"signal": source, **backgrounds},
    )


def alternatives(background: Any) -> dict[str, Any]:
    """A list of distributions or samples is several; a list of numbers or rows is one sample."""
    if background is None:
        return {}
    is_several = isinstance(background, list | tuple) and not any(
        np.isscalar(x) or isinstance(x, list | tuple) for x in background[:1]
    )
    if not is_several or not background:
        return {"background": background}
    return {f"background {k + 1}": x for k, x in enumerate(background)}


def accepted(region: Acceptance, source: Population, cl: float) -> Estimate:
    if source.sample is not None:
        return efficiency_of(
            region.accepts(source.sample), with_many_repeats_grouped(source.sample), cl
        )
    model, edges = source.model, region.edges()
    names = source.columns
    if model is None or edges is None or source.dimensions > 1:
        points, shares = source.weighted_points
        return Estimate(
            float(np.clip(shares @ region.accepts(Sample(points, columns=names)), 0, 1))
        )
    ends = np.unique(np.clip([*edges, -np.inf, np.inf], -1e300, 1e300))
    below, above = model.cdf(ends), model.sf(ends)
    pieces = np.where(below[1:] < 0.5, np.diff(below), -np.diff(above))
    return Estimate(
        float(pieces @ region.accepts(Sample(ends[1:] / 2 + ends[:-1] / 2, columns=names)))
    )


def tail_probability(
    x: Any,
    hypothesis: Any,
    *,
    side: Side = "upper",
    centre: float | None = None,
    domain: Domain = None,
) -> Any:
    """Prob(x): the chance, if the hypothesis is true, of a measurement this bad or worse.

    `side` says what is worse: "upper", "lower", "two-sided" (further from `centre`, by default the
    median) or "density" (of lower density, in any dimension). `hypothesis` is as in `performance`.
    From a control sample, x counts as one more event, so the result is never zero; for one x it
    is then an `Estimate`.

    >>> from scipy import stats
    >>> round(tail_probability(2.0, stats.norm(), side="two-sided"), 4)
    0.0455
    """
    source = population(hypothesis, domain, "of the hypothesis")
    points = as_points(x, source.dimensions, source.columns)
    if side not in ("upper", "lower", "two-sided", "density"):
        raise InputError(
            f"side={side!r} is unknown; use 'upper', 'lower', 'two-sided' or 'density'."
        )
    middle = None if centre is None else finite_number("centre", centre)
    if isinstance(source, Response):
        values = _of_response(source, points, side, middle)
    elif side != "density" and source.dimensions > 1:
        raise InputError("several variables have no upper or lower side; use side='density'.")
    elif side != "density" and (law := source.model or getattr(source, "law", None)):
        values = _of_law(law, points[:, 0], side, middle)
    else:
        return _by_counting(source, points, side, middle, np.ndim(x) == (source.dimensions > 1))
    return (
        float(values[0]) if len(values) == 1 and np.ndim(x) == (source.dimensions > 1) else values
    )


def _of_law(law: Any, x: Floats, side: Side, centre: float | None) -> Floats:
    def above(values: Floats) -> Floats:
        return np.asarray(law.sf(values) + (law.pmf(values) if hasattr(law, "pmf") else 0))

    if side != "two-sided":
        return above(x) if side == "upper" else np.asarray(law.cdf(x))
    median = law.median() if hasattr(law, "median") else quantiles(law, np.array([0.5]))
    middle = median if centre is None else centre
    return np.asarray(
        np.minimum(above(middle + np.abs(x - middle)) + law.cdf(middle - np.abs(x - middle)), 1)
    )


def _of_response(source: Response, points: Floats, side: Side, centre: float | None) -> Floats:
    if side == "density":
        raise InputError("for a Conditional, use side='upper', 'lower' or 'two-sided'.")
    return _of_law(source.law_at(points[:, 1]), points[:, 0], side, centre)


def _by_counting(
    source: Population, points: Floats, side: Side, centre: float | None, is_single: bool
) -> Any:
    reference, shares = source.weighted_points
    if side == "two-sided" and centre is None:
        centre = weighted_level(reference[:, 0], shares, 0.5)

    def badness(at: Floats) -> Floats:
        if side == "density":
            return -source.log_density(at).round(10)  # so that equal chances stay equal
        return (
            np.abs(at[:, 0] - (centre or 0.0))
            if side == "two-sided"
            else at[:, 0] * (1 if side == "upper" else -1)
        )

    known, asked = badness(reference), badness(points)
    order = np.argsort(-known)
    tails = np.append(0, np.cumsum(shares[order]))[
        np.searchsorted(-known[order], -asked, side="right")
    ]
    if source.sample is None:
        return float(min(tails[0], 1)) if is_single else tails.clip(0, 1)
    one = 1 / effective_size(shares)
    tails = (tails + one) / (1 + one)
    if not is_single:
        return tails
    counted = efficiency_of(known >= asked[0], source.sample, ONE_SIGMA)
    return Estimate(tails[0], counted.lower, counted.upper, counted.notes)


def weighted_level(scores: Floats, shares: Floats, kept: float) -> float:
    """The highest score at which a cut keeps at least this share."""
    order = np.argsort(-scores)
    return float(
        scores[order[np.argmax(np.cumsum(shares[order]) >= min(kept, shares.sum()) - 1e-12)]]
    )
