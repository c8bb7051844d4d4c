"""A confidence interval."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.renderers import renderer
from fivesigma.core.stored import Stored, read_only
from fivesigma.core.summary import rounded
from fivesigma.core.tables import Rows, Tabulated

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Interval(Stored, Tabulated):
    """`scan` has rows of a value and its −2Δ ln L, and `critical` rows of a value and the
    −2Δ ln L at which it is rejected. `x in interval` tells whether x is covered.
    """

    derived: ClassVar[tuple[str, ...]] = ()

    name: str
    estimate: float
    lower: float
    upper: float
    cl: float
    method: str
    scan: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    critical: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    observed: float | None = None  # for Feldman and Cousins, with its background or its error
    background: float | None = None
    error: float | None = None
    n_failed: int = 0
    seed: int | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("scan", "critical"):
            object.__setattr__(self, name, read_only(getattr(self, name)).reshape(-1, 2))
        for name in ("estimate", "lower", "upper"):  # the stored form spells infinity out
            object.__setattr__(self, name, float(getattr(self, name)))

    def __contains__(self, value: float) -> bool:
        return self.lower <= value <= self.upper

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The likelihood scan and the level that cuts it or, for Feldman and Cousins, the belt."""
        axes: Axes = renderer("plot.interval", "plot_interval")(self, ax=ax)
        return axes

    def table(self) -> tuple[str, Rows]:
        unit = (self.upper - self.lower) / 20
        lower, upper = rounded(self.lower, unit), rounded(self.upper, unit)
        rows = [
            ("interval", f"{lower} to {upper}, at {100 * self.cl:.7g}% CL"),
            ("estimate", rounded(self.estimate, unit)),
            ("method", self.method),
            *([] if self.seed is None else [("seed", str(self.seed))]),
            *(("note", note) for note in self.notes),
        ]
        return f"Interval for {self.name}", rows
