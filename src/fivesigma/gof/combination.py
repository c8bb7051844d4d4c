"""Several tests of one model, with one p-value."""

import math
from dataclasses import dataclass
from typing import Any, Self

from fivesigma.core.result import Result
from fivesigma.core.significance import format_from_log
from fivesigma.core.summary import sigma_text
from fivesigma.core.tables import Rows
from fivesigma.null.statistic import Tail


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Combination(Result):
    """`pvalue` allows for having run all the `parts`. `statistic` is the smallest of theirs."""

    parts: tuple[Result, ...]

    @classmethod
    def of(cls, parts: list[Result], tail: Tail, null: str) -> Self:
        first = parts[0]
        return cls(
            test=f"{len(parts)} tests together",
            statistic=min(part.pvalue for part in parts),
            null=null,
            parts=tuple(parts),
            **{
                name: getattr(first, name)
                for name in ("n_a", "effective_n_a", "columns", "seed", "n_failed")
            },
            **tail.fields(),
        )

    @classmethod
    def by_bonferroni(cls, parts: list[Result]) -> Self:
        best = min(parts, key=lambda part: part.log_pvalue)
        log_pvalue, error = best.log_pvalue + math.log(len(parts)), best.pvalue_error / best.pvalue
        tail = Tail.from_log(log_pvalue, error, best.method, best.n_draws, best.is_bound)
        return cls.of(parts, tail, f"{best.null}, with Bonferroni's factor")

    @classmethod
    def restore(cls, data: dict[str, Any]) -> Self:
        from fivesigma.gof.patterns import KResult

        parts = [(KResult if "radii" in part else Result).restore(part) for part in data["parts"]]
        return super().restore(data | {"parts": parts})

    def table(self) -> tuple[str, Rows]:
        title, rows = super().table()
        alone = [
            (
                "alone",
                f"{part.test}: p {'<' if part.is_bound else '='} {format_from_log(part.log_pvalue)}"
                f" ({sigma_text(part.log_pvalue, part.is_bound)})",
            )
            for part in self.parts
        ]
        return title, rows[:2] + alone + rows[3:]
