"""The outcome of a test, and its stored form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.renderers import renderer
from fivesigma.core.significance import sigma_from_log
from fivesigma.core.stored import Stored, read_only
from fivesigma.core.summary import result_rows
from fivesigma.core.tables import Rows, Tabulated
from fivesigma.core.version import __version__

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class ScanPoint:
    """One kernel of a scan. `local_sigma` is asymptotic and has no trials factor: a guide only."""

    kernel: str
    width: float | None
    share: float
    engine: str
    statistic: float
    local_sigma: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Stored, Tabulated):
    """What a test found, how it found it, and what is needed to repeat it.

    `pvalue` is the upper tail of `statistic`, with any trials factor included, and `sigma` is its
    one-sided significance. If `is_bound`, the true p-value is smaller. `null` names the
    hypothesis's random model, and `method` how its tail was evaluated. Fields that do not apply
    to a test are None or empty.
    """

    test: str
    statistic: float
    pvalue: float
    log_pvalue: float
    pvalue_error: float
    is_bound: bool
    null: str
    method: str
    n_draws: int = 0
    n_failed: int = 0  # toys whose fit failed, and that were thrown again
    n_a: int = 0
    n_b: int = 0
    effective_n_a: float = 0.0
    effective_n_b: float = 0.0
    columns: tuple[str, ...] = ()
    seed: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    effect_size: float | None = None
    effect_limit: float | None = None  # the size that is excluded at 95% confidence
    effect_meaning: str | None = None  # a sentence, with {} for the size
    scales: tuple[float, ...] | None = None
    kernel: str | None = None
    width: float | None = None
    engine: str | None = None
    kernel_kept: float | None = None
    scan: tuple[ScanPoint, ...] = ()
    ndf: int | None = None
    pulls: Floats | None = None  # of each bin, positive where a is in excess; NaN if it is empty
    bin_bounds: Floats | None = None  # shape (bins, columns, 2)
    version: str = __version__
    null_distribution: Floats = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        for name in ("null_distribution", "pulls", "bin_bounds"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, read_only(getattr(self, name)))
        object.__setattr__(self, "settings", MappingProxyType(dict(self.settings)))

    @property
    def sigma(self) -> float:
        return sigma_from_log(self.log_pvalue)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The null distribution, and the observed value."""
        axes: Axes = renderer("plot.null_distribution", "plot_null_distribution")(self, ax=ax)
        return axes

    @classmethod
    def restore(cls, data: dict[str, Any]) -> Self:
        data["scan"] = tuple(
            ScanPoint(**(point | {"local_sigma": float(point["local_sigma"])}))
            for point in data["scan"]
        )
        return super().restore(data)

    def table(self) -> tuple[str, Rows]:
        return self.test, result_rows(self)
