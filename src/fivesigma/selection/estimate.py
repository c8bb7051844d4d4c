"""Numbers that know their uncertainty."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from fivesigma.core.arrays import Floats
from fivesigma.core.renderers import renderer
from fivesigma.core.summary import rounded
from fivesigma.core.tables import Rows, Tabulated

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Estimate(float):
    """A float with the ends of its confidence interval, `lower` and `upper`, and `notes`.

    >>> Estimate(0.8, 0.75, 0.83)
    0.800 (0.750 to 0.830)
    """

    lower: float
    upper: float
    notes: tuple[str, ...]

    def __new__(
        cls,
        value: float,
        lower: float | None = None,
        upper: float | None = None,
        notes: tuple[str, ...] = (),
    ) -> Self:
        made = super().__new__(cls, value)
        made.lower, made.upper = (float(value if end is None else end) for end in (lower, upper))
        made.notes = notes
        return made

    @property
    def error(self) -> float:
        """Half the interval's length."""
        return (self.upper - self.lower) / 2

    def complement(self) -> Estimate:
        return Estimate(1 - self, 1 - self.upper, 1 - self.lower, self.notes)

    def __repr__(self) -> str:
        value, lower, upper = (
            rounded(float(x), self.error) for x in (self, self.lower, self.upper)
        )
        return "; ".join([f"{value} ({lower} to {upper})" if self.error else value, *self.notes])


def propagated(function: Any, first: Estimate, second: Estimate) -> Estimate:
    """Of a function that rises or falls with each of two independent estimates (Zou and Donner)."""
    value = function(float(first), float(second))
    shifts = [function(end, float(second)) - value for end in (first.lower, first.upper)]
    shifts += [function(float(first), end) - value for end in (second.lower, second.upper)]
    down, up = (sum(shift**2 for shift in shifts if shift * sign > 0) ** 0.5 for sign in (-1, 1))
    return Estimate(
        value, value - down, value + up, tuple(dict.fromkeys(first.notes + second.notes))
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BinnedEstimate(Tabulated):
    """A value and its interval in each bin of a variable. An empty bin's efficiency is NaN."""

    name: str
    edges: Floats
    values: Floats
    lower: Floats
    upper: Floats
    notes: tuple[str, ...] = ()

    @property
    def errors(self) -> Floats:
        return (self.upper - self.lower) / 2

    def plot(self, *, ax: Axes | None = None) -> Axes:
        axes: Axes = renderer("plot.selection", "plot_binned")(self, ax=ax)
        return axes

    def table(self) -> tuple[str, Rows]:
        columns = zip(self.edges, self.edges[1:], self.values, self.lower, self.upper, strict=False)
        rows = [
            (f"{low:.4g} to {high:.4g}", repr(Estimate(*numbers)))
            for low, high, *numbers in columns
        ]
        return f"{self.name.capitalize()} in bins", rows + [("note", note) for note in self.notes]
