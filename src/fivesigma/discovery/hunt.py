"""From the best peak's likelihood ratio to its global and local p-values."""

from typing import Any

import numpy as np

from fivesigma.core.seeds import Seed
from fivesigma.discovery.formulas import wilks_log_tail
from fivesigma.discovery.importance import FIRST_TOYS, is_gross, staged_tail
from fivesigma.discovery.spectra import TIE
from fivesigma.discovery.surviving import Search
from fivesigma.discovery.upcrossings import euler_characteristics, upcrossing_tail
from fivesigma.null.methods import Asymptotic, Tilted, Toys
from fivesigma.null.statistic import Tail
from fivesigma.null.toys import ToyRun

# σ × skewness/6 is the error in log p of Wilks' theorem: allowed locally, and for upcrossings.
_LOCAL_ERROR, _CROSSING_ERROR = 0.1, 0.25


class Hunt:
    def __init__(self, search: Search, seed: Seed) -> None:
        spectra, best, q = search.spectra, search.best, search.q
        shape, cells = search.peaks.widths.shape, search.observed.cells
        self._spectra, self._best, self.q, self._seed = spectra, best, q, seed
        self._shape, self._cells, self._tilted_failures = shape, cells, 0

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
        if isinstance(method, Asymptotic):
            self.toys.extend(FIRST_TOYS)
            return self.by_upcrossings()

        def counted(total: int) -> Tail:
            self.toys.extend(total)
            return self._counted(0)

        return staged_tail(
            counted,
            lambda rel_error: self._tilted(self._cells, rel_error, "tilted"),
            is_gross(self.q, 1, len(self._cells)),
            method,
        )

    def local_log_pvalue(self) -> float:
        asymptotic = wilks_log_tail(self.q, 1, True)
        if self._trusts_wilks or is_gross(self.q, 1, 1):
            return asymptotic
        if (counted := self._counted(1)).rel_error < 0.2:
            return counted.log_pvalue
        return self._tilted(self._cells[self._best :][:1], 0.1, "local").log_pvalue
