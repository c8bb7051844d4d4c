"""What every two-sample test does first and last: check its input, and word its result."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.pairing import input_notes, tested_samples
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.null.labels import SignFlips
from fivesigma.null.methods import Method, Sampled, check_method
from fivesigma.null.solve import Verdict, solve
from fivesigma.null.statistic import Statistic
from fivesigma.twosample import damping
from fivesigma.twosample.design import Design, choose_design
from fivesigma.twosample.strays import count_strays
from fivesigma.twosample.unweighting import unweighted


@dataclass(frozen=True)
class Call:
    a: Sample
    b: Sample
    method: Method | None
    exchangeable: bool
    seed: Seed
    given: tuple[Sample, Sample] | None = field(default=None, kw_only=True)  # before unweighting

    @classmethod
    def checked(
        cls, a: Any, b: Any, method: Method | None, exchangeable: bool, rng: RngLike
    ) -> Call:
        check_method(method)
        return cls(*tested_samples(a, b), method, bool(exchangeable), Seed.of(rng))

    def unweighted(self) -> Call:
        """With plain samples, where that is the better test and no other null was asked for."""
        if self.given or self.exchangeable or isinstance(self.method, Sampled):
            return self
        a, b = unweighted(self.a, self.b)
        return replace(self, a=a, b=b, given=(self.a, self.b))

    def one_variable(self) -> tuple[Floats, Floats]:
        if self.a.values.shape[1] != 1:
            raise InputError(
                f"this test takes one variable, and the samples have shape {self.a.values.shape}; "
                "pick a column, or use fs.compare or fs.energy_test."
            )
        return self.a.values[:, 0], self.b.values[:, 0]

    def design(self, points: Floats | None) -> Design:
        """`points`, shape (D, N), are the positions on which weights may depend."""
        return choose_design(self.a, self.b, points, self.method, self.exchangeable)

    def solved(self, statistic: Statistic, design: Design, counts_strays: bool = False) -> Verdict:
        """Strays are counted beside any flips, which a few events cannot move far, or damping."""
        strays = None
        if self.method is None and (counts_strays or isinstance(design.labels, SignFlips)):
            strays = count_strays(self.a, self.b, self._design_of_values)
        return solve(statistic, self.method, self.seed, strays)

    def _design_of_values(self) -> Design:
        return self.design(np.hstack([self.a.values.T, self.b.values.T]))

    def result(
        self,
        test: str,
        design: Design,
        verdict: Verdict,
        settings: dict[str, Any] | None = None,
        notes: tuple[str, ...] = (),
    ) -> Result:
        tail, (a, b) = verdict.tail, self.given or (self.a, self.b)
        if damping.NOTE in design.notes and tail.method != "counted":
            notes += damping.uncovered_notes(a, b)
        notes = (*input_notes(self.a, self.b), *design.notes, *notes, *tail.notes)
        method = None if self.method is None else repr(self.method)
        result = tail.result(
            test,
            verdict.observed[verdict.best],
            design.labels.name,
            n_a=len(a),
            n_b=len(b),
            effective_n_a=a.effective_size,
            effective_n_b=b.effective_size,
            columns=self.a.names,
            notes=notes,
            seed=self.seed.value,
            settings=(settings or {}) | {"method": method, "exchangeable": self.exchangeable},
            null_distribution=verdict.null_distribution,
        )
        return noting_agreement(result)


def noting_agreement(result: Result) -> Result:
    note = (
        "p is above 0.99: the samples agree better than independent ones usually do. Check that "
        "they share no events."
    )
    return replace(result, notes=(*result.notes, note)) if result.pvalue > 0.99 else result
