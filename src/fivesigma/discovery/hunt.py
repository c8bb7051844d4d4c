"""From the best peak's likelihood ratio to its global and local p-values."""

import math
from typing import Any

import numpy as np

from fivesigma.core.seeds import Seed
from fivesigma.discovery.formulas import wilks_log_tail
from fivesigma.discovery.peaks import Peaks
from fivesigma.discovery.scanning import Spectrum
from fivesigma.discovery.spectra import TIE, Spectra
from fivesigma.discovery.upcrossings import euler_characteristics, upcrossing_tail
from fivesigma.null.methods import Asymptotic, Tilted, Toys
from fivesigma.null.spectral import LOG_BOUND, within_bound
from fivesigma.null.statistic import Tail
from fivesigma.null.toys import ToyRun

_FIRST_TOYS, _MORE_TOYS = 199, 999
# Toys that must reach the data: to stop there, and to make more plain ones worth while.
_ENOUGH, _SOME = 60, 10
# σ × skewness/6 is the error in log p of Wilks' theorem: allowed locally, and for upcrossings.
_LOCAL_ERROR, _CROSSING_ERROR = 0.1, 0.25
_GROSS_MARGIN = 10.0


class Hunt:
    def __init__(
        self, spectra: Spectra, peaks: Peaks, observed: Spectrum, best: int, seed: Seed
    ) -> None:
        self._spectra, self._best, self._seed = spectra, best, seed
        self._shape, self._cells = peaks.widths.shape, observed.cells
        self.q = q = float(observed.q[best])
        cells, shape, self._tilted_failures = self._cells, self._shape, 0

        def toy(rng: np.random.Generator) -> list[float]:
            spectrum = spectra.plain(cells, rng)
            if abs(spectrum.q[best] ** 0.5 - q**0.5) < spectrum.margins[best]:
                spectrum.refit(best)
            highest = spectrum.q[spectrum.highest(q)]
            return [highest, spectrum.q[best], *euler_characteristics(spectrum.q.reshape(shape))]

        self.toys = ToyRun(toy, seed)
        errors = np.clip(q**0.5, 3, 10) * spectra.skewness / 6
        self._trusts_wilks = errors[best] <= _LOCAL_ERROR
        self.trusts_crossings = bool(np.quantile(errors, 0.9) <= _CROSSING_ERROR)

    @property
    def n_failed(self) -> int:
        return self.toys.n_failed + self._tilted_failures

    def notes(self) -> tuple[str, ...]:
        return (f"{self.n_failed:,} toys failed and were thrown again.",) * bool(self.n_failed)

    def by_upcrossings(self) -> Tail:
        return upcrossing_tail(self.q, self.toys.values[:, 2:], self._shape)

    def _counted(self, column: int) -> Tail:
        values = self.toys.values[:, column]
        return Tail.from_counts(int((values >= self.q - TIE).sum()), len(values))

    def _tilted(self, cells: Any, rel_error: float, purpose: str) -> Tail:
        tail, failed = self._spectra.tilted_tail(self.q, cells, rel_error, self._seed, purpose)
        self._tilted_failures += failed
        return tail

    def global_tail(self, method: Toys | Asymptotic | Tilted | None) -> Tail:
        if isinstance(method, Toys):
            self.toys.run(method, np.array([self.q]), np.ones(1))
            return self._counted(0)
        self.toys.extend(_FIRST_TOYS)
        if isinstance(method, Asymptotic):
            return self.by_upcrossings()
        if wilks_log_tail(self.q, 1, True) + math.log(len(self._cells)) < LOG_BOUND - _GROSS_MARGIN:
            return Tail.from_log(LOG_BOUND, 0.0, "asymptotic", is_bound=True)
        rel_error, tail = (method or Tilted()).rel_error, self._counted(0)
        if (reached := tail.pvalue * (1 + _FIRST_TOYS) - 1) < _SOME:
            return within_bound(self._tilted(self._cells, rel_error, "tilted"))
        if method is not None or reached < _ENOUGH:
            self.toys.extend(
                max(_MORE_TOYS, int((1 / tail.pvalue - 1) / rel_error**2) * (method is not None))
            )
        return self._counted(0)

    def local_log_pvalue(self) -> float:
        asymptotic = wilks_log_tail(self.q, 1, True)
        if self._trusts_wilks or asymptotic < LOG_BOUND - _GROSS_MARGIN:
            return asymptotic
        if (counted := self._counted(1)).rel_error < 0.2:
            return counted.log_pvalue
        return self._tilted(self._cells[self._best :][:1], 0.1, "local").log_pvalue
