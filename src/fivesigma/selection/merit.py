"""The best cuts for a figure of merit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.errors import InputError, positive_number
from fivesigma.core.pairing import paired_samples
from fivesigma.core.renderers import renderer
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.tables import Rows, Tabulated
from fivesigma.intervals.profile import ONE_SIGMA
from fivesigma.selection.efficiency import efficiency_of
from fivesigma.selection.estimate import Estimate, propagated
from fivesigma.selection.folds import split
from fivesigma.selection.performance import check_dimensions
from fivesigma.selection.populations import Domain, population
from fivesigma.selection.regions import Acceptance, Cut

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MeritName = Literal["asimov", "s/sqrt(s+b)", "punzi"]
Merit = Callable[[Any, Any], Any]

_FOLDS = 5
_LEVELS = 250
_SWEEPS = 4
# A further cut must gain this much, or it only follows noise.
_WORTHWHILE = 1.003


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BestCut(Tabulated):
    """`region` was chosen on all the events. The figures are those of the same choice made on
    four fifths of them, and judged on the rest, in turn. `scan` has rows of a cut and its merit.
    """

    region: Acceptance
    name: str
    merit: Estimate
    efficiency: Estimate
    contamination: Estimate
    scan: Floats
    scanned: str
    seed: int

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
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
    sources = population(signal, domain), population(background, domain, "background")
    check_dimensions(*sources)
    first, second = paired_samples(
        *(
            each.sample or Sample(each.weighted_points[0], weights=each.weighted_points[1])
            for each in sources
        )
    )
    search = _Search(
        first, second, figure, 0.0 if sources[1].sample is None else 1 / second.effective_size
    )
    everything = [np.ones(len(s), bool) for s in (first, second)]
    box = search.best_box(everything)
    passed = search.inside(box)
    if any(each.sample for each in sources):
        folds, _ = split(first, second, _FOLDS, seed)
        for fold in range(_FOLDS):
            held = [
                (own == fold) & (each.sample is not None)
                for own, each in zip(folds, sources, strict=True)
            ]
            judged = search.inside(search.best_box([~rows for rows in held]))
            passed = [np.where(*arrays) for arrays in zip(held, judged, passed, strict=True)]
    kept, accepted = (
        efficiency_of(flags, sample, cl) if each.sample else Estimate(float(sample.shares @ flags))
        for flags, sample, each in zip(passed, (first, second), sources, strict=True)
    )
    found = propagated(lambda e, b: float(figure(e, max(b, search.one_event / 2))), kept, accepted)
    few = "next to no background event passes, so half of one was assumed"
    scanned, scan = search.scan(box)
    return BestCut(
        region=search.region(box),
        name=merit,
        merit=Estimate(found, found.lower, found.upper, (few,) * (accepted < search.one_event / 2)),
        efficiency=kept,
        contamination=accepted,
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


class _Search:
    """Moves one side of a box at a time, along each variable's quantiles."""

    def __init__(self, signal: Sample, background: Sample, figure: Merit, one_event: float) -> None:
        self._samples, self._figure, self.one_event = (signal, background), figure, one_event
        self._edges = [self._quantiles(column) for column in range(len(signal.names))]
        self._cells = [
            np.array(
                [
                    np.searchsorted(e, x, side="right")
                    for e, x in zip(self._edges, s.values.T, strict=True)
                ],
                np.int16,
            )
            for s in self._samples
        ]

    def _quantiles(self, column: int) -> Floats:
        """Values of the signal, more of them in its tails. A cut goes just below one."""
        signal = self._samples[0]
        step = len(signal) // 300_000 | 1
        values, sizes = signal.values[::step, column], np.abs(signal.shares[::step])
        order = np.argsort(values)
        levels = np.sin(np.linspace(0, np.pi / 2, _LEVELS + 1)[:-1]) ** 2
        chosen = values[order[np.searchsorted(np.cumsum(sizes[order]), levels * sizes.sum())]]
        return np.unique(np.append(chosen, np.nextafter(values.max(), np.inf)))

    def _whole(self) -> Indices:
        return np.array([[0, len(edges)] for edges in self._edges])

    def inside(self, box: Indices, besides: int | None = None) -> list[Array]:
        cut = [k for k in np.flatnonzero((box != self._whole()).any(axis=1)) if k != besides]
        return [
            np.asarray(((cells[cut] >= box[cut, :1]) & (cells[cut] <= box[cut, 1:])).all(axis=0))
            for cells in self._cells
        ]

    def _merits(self, box: Indices, column: int, weights: Sequence[Floats]) -> Floats:
        """For each lowest and highest cell of this column, with the other cuts as they are."""
        shares = []
        for cells, own, rows in zip(self._cells, weights, self.inside(box, column), strict=True):
            sums = np.append(
                0, np.cumsum(np.bincount(cells[column], own * rows, len(self._edges[column]) + 1))
            )
            shares.append(np.triu(sums[1:] - sums[:-1, None]))
        # One more background event than was seen: an empty window is usually luck.
        return np.asarray(self._figure(shares[0], shares[1].clip(0) + self.one_event))

    def best_box(self, used: list[Array]) -> Indices:
        weights = [
            s.shares * rows / (s.shares @ rows) for s, rows in zip(self._samples, used, strict=True)
        ]
        box = self._whole()
        for _ in range(_SWEEPS if len(box) > 1 else 1):
            for column in range(len(box)):
                merits = self._merits(box, column, weights)
                last = len(merits) - 1
                options = [
                    (0, last),
                    (int(merits[:, last].argmax()), last),
                    (0, int(merits[0].argmax())),
                    divmod(int(merits.argmax()), last + 1),
                ]
                gains = [
                    merits[option] / _WORTHWHILE**cuts
                    for option, cuts in zip(options, (0, 1, 1, 2), strict=True)
                ]
                box[column] = options[int(np.argmax(gains))]
        return box

    def region(self, box: Indices) -> Acceptance:
        cuts: list[Acceptance] = []
        for column, ((low, high), edges) in enumerate(zip(box, self._edges, strict=True)):
            ends = (
                edges[low - 1] if low else -math.inf,
                np.nextafter(edges[high], -np.inf) if high < len(edges) else math.inf,
            )
            if low or high < len(edges):
                names = self._samples[0].columns
                cuts.append(Cut(float(ends[0]), float(ends[1]), names[column] if names else column))
        return reduce(Acceptance.__and__, cuts) if cuts else Cut()

    def scan(self, box: Indices) -> tuple[str, Floats]:
        tables = [
            self._merits(box, column, [s.shares for s in self._samples])
            for column in range(len(box))
        ]
        column = int(np.argmin([merits[0, -1] for merits in tables]))
        (low, high), merits, edges = box[column], tables[column], self._edges[column]
        is_lower = merits[0, high] <= merits[low, -1]
        values = merits[1:, high] if is_lower else merits[low, :-1]
        name = f"{'lower' if is_lower else 'upper'} cut on {self._samples[0].names[column]}"
        return name, np.column_stack([edges, values])[values > 0]
