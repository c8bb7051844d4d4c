"""Are p-values flat, as they must be when the hypothesis is true?"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.checks.diagnosis import MEANINGS, Diagnosis, diagnose
from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError, whole_number
from fivesigma.core.functions import parameters
from fivesigma.core.renderers import renderer
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.significance import sigma_from_log
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.core.stored import read_only
from fivesigma.core.summary import verdict_rows
from fivesigma.core.tables import Rows, Tabulated
from fivesigma.null.mixture import ChiSquareMixture
from fivesigma.null.spectral import LOG_BOUND
from fivesigma.null.toys import ToyRun

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_PVALUES = 10
# Only a histogram less likely than this gets a diagnosis other than flat.
_FLAT_ABOVE = 0.01
_MIN_EXPECTED = 5
_SMALLEST_SHARE = 0.02


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Uniformity(Tabulated):
    """`diagnosis` is "flat", "low", "high", "spike" or "masked"."""

    statistic: float
    pvalue: float
    log_pvalue: float
    is_bound: bool
    diagnosis: Diagnosis
    pvalues: Floats
    n_failed: int = 0  # toys that raised an error, and were thrown again
    seed: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def sigma(self) -> float:
        return sigma_from_log(self.log_pvalue)

    def rejection_rate(self, level: float) -> float:
        return float(np.mean(self.pvalues <= level))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The histogram, on the band that a flat one would fill."""
        axes: Axes = renderer("plot.uniformity", "plot_uniformity")(self, ax=ax)
        return axes

    def table(self) -> tuple[str, Rows]:
        rows = [
            ("shape", MEANINGS[self.diagnosis]),
            *verdict_rows(self.log_pvalue, 0, self.is_bound),
        ]
        for level in (0.05, 0.01):
            error = math.sqrt(level * (1 - level) / len(self.pvalues))
            rows.append(
                (f"p ≤ {level}", f"{self.rejection_rate(level):.2%}, for {level:.0%} ± {error:.2%}")
            )
        rows += [] if self.seed is None else [("seed", str(self.seed))]
        rows += [("note", note) for note in self.notes]
        return f"Uniformity of {len(self.pvalues):,} p-values", rows


def check_uniform(pvalues: ArrayLike) -> Uniformity:
    """Are these independent p-values uniform and, if not, what does their shape suggest?

    The test is Anderson–Darling on a grid of round numbers, so p-values from 99, 199 or 999
    draws count as uniform.

    >>> check_uniform(np.linspace(0, 1, 500) ** 2).diagnosis
    'low'
    """
    values = Sample({"pvalues": pvalues}).values.ravel()
    if len(values) < MIN_PVALUES or values.min() < 0 or values.max() > 1:
        raise InputError(f"pvalues must be at least {MIN_PVALUES} numbers from 0 to 1.")
    count = len(values)
    grid = np.concatenate([[0.001, 0.005], np.arange(1, 100) / 100])
    grid = grid[np.minimum(grid, 1 - grid) * count >= _MIN_EXPECTED - 1e-9]
    if np.sum(values == values.min()) > 1:  # the floor of a sampled p-value
        grid = grid[grid >= min(values.min(), 0.01) - 1e-12]
    below = np.searchsorted(np.sort(values), grid + 1e-12)
    edges = np.concatenate([[0.0], grid, [1.0]])
    weights = np.sqrt((edges[2:] - edges[:-2]) / 2 / (grid * (1 - grid)))
    statistic = float(count * np.sum((weights * (below / count - grid)) ** 2))
    bridge = np.minimum.outer(grid, grid) - np.outer(grid, grid)
    scales = np.linalg.eigvalsh(bridge * np.outer(weights, weights))
    log_pvalue = ChiSquareMixture(scales, np.ones(len(grid))).log_tail(statistic - scales.sum())
    diagnosis: Diagnosis = "spike"
    counts = np.diff(np.concatenate([[0.0], below, [count]]))
    if log_pvalue <= math.log(_FLAT_ABOVE):
        diagnosis = diagnose(edges, counts)
    # The grid cannot tell 1e-12 from 0.001, so the smallest p-value gets a small share of its own.
    log_smallest = math.log(max(values.min(), 1e-300) * count / _SMALLEST_SHARE)
    log_pvalue = min(0.0, log_pvalue - math.log1p(-_SMALLEST_SHARE), log_smallest)
    return Uniformity(
        statistic=statistic,
        pvalue=math.exp(max(log_pvalue, LOG_BOUND)),
        log_pvalue=max(log_pvalue, LOG_BOUND),
        is_bound=log_pvalue < LOG_BOUND,
        diagnosis="flat" if log_pvalue > math.log(_FLAT_ABOVE) else diagnosis,
        pvalues=read_only(values),
    )


def calibrate(
    test: Callable[..., Any],
    generate: Callable[[np.random.Generator], Any],
    *,
    n: int = 1000,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Uniformity:
    """Run `test` on `n` of your own toys, and check that its p-values are uniform.

    `generate(rng)` makes one toy under the null hypothesis; a tuple is unpacked into the test's
    arguments. `test` returns a p-value or a result that has one, and gets `rng` if it takes it.
    A toy that raises an error is thrown again, and counted in `n_failed`.

    >>> from fivesigma import ks_test
    >>> calibrate(ks_test, lambda rng: (rng.random(40), rng.random(51)), n=100, rng=1).diagnosis
    'flat'
    """
    count, seed = whole_number("n", n, MIN_PVALUES, 100_000_000), Seed.of(rng)
    if not (callable(test) and callable(generate)):
        raise InputError("calibrate takes two functions: the test, and generate(rng).")
    takes_rng = "rng" in parameters(test)

    def toy(generator: np.random.Generator) -> float:
        data = generate(generator)
        arguments = data if isinstance(data, tuple) else (data,)
        return _pvalue_of(test(*arguments, **({"rng": generator} if takes_rng else {})))

    with running_on(executor):
        run = ToyRun(toy, seed, retried=Exception)
        pvalues = run.extend(count)[:, 0]
    return replace(check_uniform(pvalues), n_failed=run.n_failed, seed=seed.value, notes=run.notes)


def _pvalue_of(outcome: Any) -> float:
    value = getattr(outcome, "pvalue", outcome)
    if (
        np.ndim(value)
        or not isinstance(value, int | float | np.number | np.ndarray)
        or not 0 <= value <= 1
    ):
        raise InputError(f"the test returned {str(value)[:60]}, which is not one p-value.")
    return float(value)
