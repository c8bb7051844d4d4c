"""What every two-sample test does first and last: check its input, and word its result."""

from dataclasses import dataclass
from typing import Any

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.pairing import input_notes, paired_samples
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.null.methods import Method, check_method
from fivesigma.null.solve import Verdict
from fivesigma.twosample.design import Design, choose_design


@dataclass(frozen=True)
class Call:
    a: Sample
    b: Sample
    method: Method | None
    exchangeable: bool
    seed: Seed

    @classmethod
    def checked(
        cls, a: Any, b: Any, method: Method | None, exchangeable: bool, rng: RngLike
    ) -> "Call":
        check_method(method)
        return cls(*paired_samples(a, b), method, bool(exchangeable), Seed.of(rng))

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

    def result(
        self,
        test: str,
        design: Design,
        verdict: Verdict,
        settings: dict[str, Any] | None = None,
        notes: tuple[str, ...] = (),
    ) -> Result:
        tail = verdict.tail
        notes = (*input_notes(self.a, self.b), *design.notes, *notes, *tail.notes)
        if tail.pvalue > 0.99:
            notes += (
                "p is above 0.99: the samples agree better than independent ones usually do. "
                "Check that they share no events.",
            )
        method = None if self.method is None else repr(self.method)
        return tail.result(
            test,
            verdict.observed[verdict.best],
            design.labels.name,
            n_a=len(self.a),
            n_b=len(self.b),
            effective_n_a=self.a.effective_size,
            effective_n_b=self.b.effective_size,
            columns=self.a.names,
            notes=notes,
            seed=self.seed.value,
            settings=(settings or {}) | {"method": method, "exchangeable": self.exchangeable},
            null_distribution=verdict.null_distribution,
        )
