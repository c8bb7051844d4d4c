"""The outcome of `compare`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

from fivesigma.comparing.overlay import Overlay
from fivesigma.core.errors import InputError
from fivesigma.core.names import find_name
from fivesigma.core.renderers import renderer
from fivesigma.core.result import Result
from fivesigma.core.significance import sigma_from_log
from fivesigma.core.stored import Stored
from fivesigma.core.summary import (
    effect_text,
    is_noise,
    percent,
    sigma_text,
    size_text,
    verdict_rows,
)
from fivesigma.core.tables import Rows, Tabulated
from fivesigma.core.version import __version__
from fivesigma.twosample.location import Location

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LISTED_VARIABLES = 12


@dataclass(frozen=True, eq=False)
class Variable:
    """One column. `pvalue` is corrected for all variables; `result` is its best test, uncorrected.

    `effect_size` is the most by which a cut on it treats the samples differently: 0.02 means
    that it can keep 2% more of one. More than `effect_limit` is excluded at 95% confidence.
    `shift` is the difference of the means, a − b, in pooled standard deviations, and None for
    categories.
    """

    derived: ClassVar[tuple[str, ...]] = ("sigma",)

    name: str
    pvalue: float
    log_pvalue: float
    is_bound: bool
    effect_size: float
    shift: float | None
    result: Result
    overlay: Overlay
    effect_limit: float | None = None

    @property
    def sigma(self) -> float:
        return sigma_from_log(self.log_pvalue)

    @property
    def effect_text(self) -> str:
        """The size if it is significant, and else its limit."""
        if is_noise(self.log_pvalue, self.effect_limit):
            return f"< {percent(self.effect_limit or 0.0)}"
        return percent(self.effect_size)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Both histograms, above their pulls."""
        axes: Axes = renderer("plot.variable", "plot_variable")(self, ax=ax)
        return axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Stored, Tabulated):
    """`pvalue` is one verdict, corrected over the variables, the joint test and the map.

    `variables` are ranked, most significant first, and `comparison["pt"]` finds one. `statistic`
    is that of `joint`, the energy test; both are None if every column is a category. The map,
    `location`, has an entry for each event and is not stored in JSON. `unmatched` are the columns
    that only one sample has, which no p-value can speak for.
    """

    unstored: ClassVar[tuple[str, ...]] = ("location",)

    statistic: float | None
    pvalue: float
    log_pvalue: float
    pvalue_error: float
    is_bound: bool
    decided_by: str
    n_a: int
    n_b: int
    effective_n_a: float
    effective_n_b: float
    variables: tuple[Variable, ...]
    joint: Result | None
    map_pvalue: float | None
    notes: tuple[str, ...]
    seed: int
    settings: Mapping[str, Any]
    version: str = __version__
    location: Location | None = None
    unmatched: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", MappingProxyType(dict(self.settings)))

    @property
    def sigma(self) -> float:
        return sigma_from_log(self.log_pvalue)

    @property
    def ranking(self) -> dict[str, list[Any]]:
        """The variables as columns, for `pandas.DataFrame`."""
        names = ("name", "pvalue", "sigma", "is_bound", "effect_size", "shift", "effect_limit")
        return {name: [getattr(variable, name) for variable in self.variables] for name in names}

    def __getitem__(self, name: str) -> Variable:
        names = [variable.name for variable in self.variables]
        if (found := find_name(str(name), names)) is None:
            raise InputError(f"no variable {name!r} was compared; there are: {', '.join(names)}.")
        return self.variables[names.index(found)]

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report: one page that needs no other file and no network."""
        renderer("report.comparison", "write_report")(self, path)

    @classmethod
    def restore(cls, data: dict[str, Any]) -> Self:
        for variable in data["variables"]:
            del variable["sigma"]
            variable |= {
                "result": Result.restore(variable["result"]),
                "overlay": Overlay(**variable["overlay"]),
            }
        data["variables"] = tuple(Variable(**variable) for variable in data["variables"])
        data["joint"] = data["joint"] and Result.restore(data["joint"])
        return super().restore(data)

    def summary_rows(self) -> Rows:
        a, b = size_text(self.n_a, self.effective_n_a), size_text(self.n_b, self.effective_n_b)
        rows = verdict_rows(self.log_pvalue, self.pvalue_error, self.is_bound)
        rows += [("led by", self.decided_by), ("events", f"a: {a}; b: {b}")]
        if self.unmatched:
            rows.append(
                (
                    "columns differ",
                    f"{len(self.unmatched)} in one sample only, which p ignores",
                )
            )
        if (joint := self.joint) is not None:
            significance = sigma_text(joint.log_pvalue, joint.is_bound)
            text = f"{significance} with {joint.kernel}, T = {joint.statistic:.6g}"
            rows.append(("joint test", "; ".join(filter(None, [text, effect_text(joint)]))))
        if self.map_pvalue is not None:
            rows.append(("map", f"p = {self.map_pvalue:.3g} for its most extreme event"))
        return rows

    def table(self) -> tuple[str, Rows]:
        rows = [
            *self.summary_rows(),
            (
                "variables",
                "significance (corrected), effect size, shift of the mean",
            ),
        ]
        for variable in self.variables[:_LISTED_VARIABLES]:
            shift = "categories" if variable.shift is None else f"{variable.shift:+.2g} std"
            significance = sigma_text(variable.log_pvalue, variable.is_bound)
            rows.append(
                (
                    f"  {variable.name}",
                    f"{significance:>9}  {variable.effect_text:>7}  {shift}",
                )
            )
        if rest := self.variables[_LISTED_VARIABLES:]:
            rows.append((f"  {len(rest)} more", ", ".join(variable.name for variable in rest)))
        if any(
            variable.effect_text.startswith("<") for variable in self.variables[:_LISTED_VARIABLES]
        ):
            rows.append(("  <", "a larger effect is excluded at 95% confidence"))
        rows += [("seed", str(self.seed)), *(("note", note) for note in self.notes)]
        return "Comparison of two samples", rows
