"""One score for a whole scan, so that one p-value carries its trials factor.

The score is the largest of the members' log(share/p), with p each one's large-sample tail. That
tail is blind to the labels, so resampling the score is exact whether or not it is accurate.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.seeds import Seed
from fivesigma.core.threads import threaded_map
from fivesigma.null.labels import SignFlips
from fivesigma.null.skew import evidence_ratio
from fivesigma.null.spectrum import Spectrum, find_spectrum
from fivesigma.null.statistic import Statistic


class Scan:
    def __init__(self, statistic: Statistic, seed: Seed) -> None:
        self.statistic, self.seed = statistic, seed
        self.members = range(len(statistic.shares))
        self._log_shares = np.log(statistic.shares)

    def find_spectra(self, members: Sequence[int], block: int, coarse: bool) -> list[Spectrum]:
        def find(member: int) -> Spectrum | None:
            rng = self.seed.generator(f"spectrum {member}")
            operator = self.statistic.operator(member, coarse)
            return None if operator is None else find_spectrum(operator, block, rng)

        return [found for found in threaded_map(find, members, "Finding the null") if found]

    @cached_property
    def spectra(self) -> list[Spectrum]:
        """Empty if the statistic is no quadratic form."""
        return self.find_spectra(self.members, self.statistic.probes, coarse=True)

    def sharpen(self) -> None:
        """More eigenvalues and probes, for a result that turned out to need them."""
        self.spectra = self.find_spectra(self.members, 48, coarse=True)

    @cached_property
    def evidence_ratios(self) -> Floats:
        """For each member, what is left of its log p once heavy events are allowed for."""
        if not isinstance(self.statistic.labels, SignFlips):
            return np.ones(len(self.members))
        each = map(self.statistic.terms, self.members)
        return np.array([1.0 if terms is None else evidence_ratio(terms) for terms in each])

    def observed(self, coarse: bool = False) -> Floats:
        """The values to hold against the null."""
        values = self.statistic.observed(coarse).copy()
        for member in np.flatnonzero((self.evidence_ratios < 1) & (values > 0)):
            ratio = self.evidence_ratios[member]
            if not self.spectra:
                values[member] *= ratio ** (self.statistic.degree / 2)
                continue
            mixture = self.spectra[member].mixture
            typical, surprise = mixture.surprise([0.0, values[member]])
            values[member] = mixture.value_at(typical + ratio * (surprise - typical))
        return values

    def member_scores(self, values: Floats) -> Floats:
        if len(self.members) == 1:
            return values
        surprises = [s.mixture.surprise(values[..., k]) for k, s in enumerate(self.spectra)]
        scores: Floats = np.stack(surprises, axis=-1) + self._log_shares
        return scores

    def best(self, values: Floats) -> int:
        return int(self.member_scores(values).argmax())

    def levels(self, values: Floats) -> Floats:
        """The value at which each member alone would reach the score of `values`."""
        if len(self.members) == 1:
            return values
        needed = self.member_scores(values).max() - self._log_shares
        levels = [s.mixture.value_at(x) for s, x in zip(self.spectra, needed, strict=True)]
        levels[self.best(values)] = values[self.best(values)]  # spared the round trip's rounding
        return np.array(levels)

    @cached_property
    def thresholds(self) -> Floats:
        """A draw counts against the observation if any member reaches its threshold."""
        return self.levels(self.observed()) - self.statistic.tolerance()

    def reached(self, values: Floats) -> Array:
        return values >= self.thresholds
