"""The outcome of a bump hunt."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fivesigma.core.arrays import Floats
from fivesigma.core.renderers import renderer
from fivesigma.core.stored import read_only
from fivesigma.core.tables import Rows
from fivesigma.discovery.upcrossings import Excess

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bump(Excess):
    """The best peak has `n_signal` events at `position`, with `width`.

    `q` is −2Δ ln L at `positions` and `widths`, all of shape (positions, widths). `spectrum` has
    a row each for the data, the background alone, and the fit with the peak, in bins of `edges`.
    `background` says which shape was used: the one given, with `extra_terms` more parameters.
    """

    position: float
    n_signal: float
    positions: Floats
    widths: Floats
    q: Floats
    edges: Floats
    spectrum: Floats
    background: str = ""
    extra_terms: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("positions", "widths", "q", "edges", "spectrum"):
            object.__setattr__(self, name, read_only(getattr(self, name)))

    def where(self) -> Rows:
        scanned = (
            f"{self.q.size} peaks from {self.positions.min():.6g} to {self.positions.max():.6g}"
        )
        best = f"{self.n_signal:,.1f} events at grid point {self.position:.6g}"
        best += f", with width {self.width:g}"
        rows = [("best peak", best), ("background", self.background), ("scan", scanned)]
        return [(label, text) for label, text in rows if text]

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The spectrum, above the local p-value along the scan."""
        axes: Axes = renderer("plot.bump", "plot_bump")(self, ax=ax)
        return axes
