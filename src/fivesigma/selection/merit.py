"""The best cuts for a figure of merit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError, positive_number
from fivesigma.core.pairing import check_weights, paired_samples
from fivesigma.core.renderers import renderer
from fivesigma.core.repeats import with_repeats_grouped
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.tables import Rows, Tabulated
from fivesigma.intervals.profile import ONE_SIGMA
from fivesigma.selection.boxes import Merit, Search
from fivesigma.selection.efficiency import efficiency_of
from fivesigma.selection.estimate import Estimate, propagated
from fivesigma.selection.folds import random_folds, with_copies_grouped
from fivesigma.selection.performance import accepted
from fivesigma.selection.populations import Domain, as_sample, populations
from fivesigma.selection.regions import Acceptance

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MeritName = Literal["asimov", "s/sqrt(s+b)", "punzi"]

_FEWEST_IN_A_HALF = 5
_NO_BACKGROUND = "next to no background event passes, so half of one was assumed"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BestCut(Tabulated):
    """`region` was chosen on half of each sample, and its figures come from the other half.

    `scan` has rows of a cut and its merit, for the first half.
    """

    region: Acceptance
    name: str
    merit: Estimate
    efficiency: Estimate
    contamination: Estimate
    scan: Floats
    scanned: str
    seed: int

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The merit against the cut that gains most."""
        axes: Axes = renderer("plot.selection", "plot_best_cut")(self, ax=ax)
        return axes

    def table(self) -> tuple[str, Rows]:
        figures = {
            self.name: self.merit,
            "efficiency": self.efficiency,
            "contamination": self.contamination,
        }
        rows = [("cut", repr(self.region)), *((name, repr(x)) for name, x in figures.items())]
        return "Best cut", [*rows, ("seed", str(self.seed))]


def best_cut(
    signal: Any,
    background: Any,
    *,
    n_background: float,
    n_signal: float | None = None,
    merit: MeritName = "asimov",
    sigma: float = 5.0,
    cl: float = ONE_SIGMA,
    domain: Domain = None,
    rng: RngLike = None,
) -> BestCut:
    """The lower and upper cut on each variable that give the best figure of merit.

    `n_signal` and `n_background` are the yields expected before any cut. "asimov" is the median
    significance of a discovery, "s/sqrt(s+b)" the precision of a yield, and "punzi" is
    ε/(sigma/2 + √B), which needs no `n_signal`. The figures come from events that did not choose.

    >>> from scipy import stats
    >>> best = best_cut(stats.norm(2), stats.norm(0), n_signal=100, n_background=1000, rng=1)
    >>> round(best.region.low, 1), round(best.merit, 1)
    (2.3, 8.5)
    """
    seed, total = Seed.of(rng), positive_number("n_background", n_background)
    figure = _merit(merit, n_signal, total, positive_number("sigma", sigma))
    sources = populations(domain, signal=signal, background=background)
    first, second = paired_samples(*map(as_sample, sources))
    if all(each.sample for each in sources):
        first, second = with_copies_grouped(first, second)
    elif sources[0].sample:  # the points that stand for a density are no events
        first = with_repeats_grouped(first)
    elif sources[1].sample:
        second = with_repeats_grouped(second)
    choosing, judging = [first, second], [first, second]
    for side, homes in enumerate(random_folds(first, second, 2, seed)):
        if sources[side].sample is not None:
            sample = choosing[side]
            if min(np.bincount(homes, minlength=2)) < _FEWEST_IN_A_HALF:
                raise InputError(
                    f"{len(sample)} events are too few to choose a cut and to judge it."
                )
            choosing[side], judging[side] = (
                sample.select(sample.names, homes == k) for k in (0, 1)
            )
            check_weights(choosing[side], "half of a sample")
    one_event = 0.0 if sources[1].sample is None else 2 / second.effective_size
    search = Search(choosing[0], choosing[1], figure, one_event)
    box = search.best_box()
    region, (scanned, scan) = search.region(box), search.scan(box)
    kept, passed = (
        efficiency_of(region.accepts(sample), sample, cl)
        if each.sample
        else accepted(region, each, cl)
        for sample, each in zip(judging, sources, strict=True)
    )
    found = propagated(lambda e, b: float(figure(e, max(b, one_event / 2))), kept, passed)
    return BestCut(
        region=region,
        name=merit,
        merit=Estimate(
            found, found.lower, found.upper, (_NO_BACKGROUND,) * (passed < one_event / 2)
        ),
        efficiency=kept,
        contamination=passed,
        scan=scan,
        scanned=scanned,
        seed=seed.value,
    )


def _merit(name: str, n_signal: float | None, n_background: float, sigma: float) -> Merit:
    if name not in ("asimov", "s/sqrt(s+b)", "punzi"):
        raise InputError(f"merit={name!r} is unknown; use 'asimov', 's/sqrt(s+b)' or 'punzi'.")
    signal = 1.0 if name == "punzi" else positive_number("n_signal", n_signal)

    def figure(efficiency: Any, contamination: Any) -> Any:
        s, b = signal * np.maximum(efficiency, 0), np.maximum(n_background * contamination, 1e-12)
        if name == "asimov":
            return np.sqrt(np.maximum(2 * ((s + b) * np.log1p(s / b) - s), 0))
        return s / (sigma / 2 + np.sqrt(b)) if name == "punzi" else s / np.sqrt(s + b)

    return figure
