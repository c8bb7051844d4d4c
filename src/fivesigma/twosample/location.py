"""The map of where two samples differ."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.renderers import renderer
from fivesigma.core.significance import pvalue
from fivesigma.core.tables import Rows, Tabulated

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Location(Tabulated):
    """One entry for each pooled event, a's first.

    `contributions` are the shares T_i, which sum to `statistic`. `pvalues` are global: each is
    the chance that any event, at any width tried, stands out as much in either direction.
    `excess` is +1 where sample a is the denser one, and −1 where b is.
    """

    contributions: Floats
    pvalues: Floats
    excess: Array
    statistic: float
    values: Floats
    columns: tuple[str, ...]
    n_a: int
    n_b: int
    kernel: str
    width: float | None
    null: str
    n_draws: int
    seed: int
    notes: tuple[str, ...]
    sides: tuple[str, str] = ("a", "b")  # what to call them

    def __post_init__(self) -> None:
        for array in (self.contributions, self.pvalues, self.excess, self.values):
            array.flags.writeable = False

    @property
    def pvalue(self) -> float:
        """Of the most extreme event."""
        return float(self.pvalues.min())

    @property
    def bands(self) -> Array:
        """0, or the 1σ, 2σ or 3σ that each event passes: two-sided, so 2σ is p ≤ 0.0455."""
        limits = pvalue([1.0, 2.0, 3.0], two_sided=True)
        return np.asarray(sum((self.pvalues <= limit).astype(np.int8) for limit in limits))

    def plot(
        self, x: str | int | None = None, y: str | int | None = None, *, ax: Axes | None = None
    ) -> Axes:
        """The events in bands, in two columns: by default those that show the difference best."""
        axes: Axes = renderer("plot.location", "plot_location")(self, x, y, ax=ax)
        return axes

    def table(self) -> tuple[str, Rows]:
        bands = self.bands
        is_bound = self.pvalue <= 1 / (1 + self.n_draws)
        rows = [
            ("p-value", f"{'≤ ' * is_bound}{self.pvalue:.3g} for the most extreme event, global")
        ]
        for band in (3, 2, 1):
            a, b = (int(((bands >= band) & (self.excess == side)).sum()) for side in (1, -1))
            text = (
                f"{a:,} events where {self.sides[0]} is in excess, {b:,} where {self.sides[1]} is"
            )
            rows.append((f"past {band}σ", text))
        rows += [("kernel", self.kernel), ("null", f"{self.null}; {self.n_draws:,} draws")]
        rows += [("seed", str(self.seed)), *(("note", note) for note in self.notes)]
        return "Where the samples differ", rows
