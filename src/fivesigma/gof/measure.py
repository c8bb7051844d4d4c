"""What each test of a model supplies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.binning import BinsLike
from fivesigma.core.result import Result
from fivesigma.gof.hypothesis import Hypothesis, Source
from fivesigma.null.methods import Method
from fivesigma.null.statistic import Tail
from fivesigma.pairs.metric import ScaleLike


@dataclass(frozen=True)
class Options:
    bins: BinsLike | None = None
    kernel: Any = None
    k: int = 10
    radius: float | None = None
    scale: ScaleLike = "std"
    n_model: int | None = None


class Measure(ABC):
    """Large values reject."""

    title: str
    shares: Floats = np.ones(1)  # of its members, if it is a scan

    def __init__(self, name: str, hypothesis: Hypothesis, options: Options) -> None:
        self.name, self.hypothesis, self.options = name, hypothesis, options

    def prepare_toys(self) -> None:  # noqa: B027
        """Make the choices that the data and all toys share."""

    @abstractmethod
    def values(self, events: Floats, source: Source, rng: np.random.Generator) -> Floats:
        """One for each member, and then any that `described` needs."""

    def direct(self, method: Method | None) -> Result | None:
        """Without toys: where that is right, or else only if a method is asked for."""
        return None

    def log_bound(self) -> float:
        """A cautious log p, for where toys run out."""
        return 0.0

    def described(self, result: Result, best: int, observed: Floats, toys: Floats) -> Result:
        return result

    def result(self, tail: Tail, statistic: float, null: str, **others: Any) -> Result:
        data = self.hypothesis.data
        return tail.result(
            self.title,
            statistic,
            null,
            n_a=len(data),
            effective_n_a=data.effective_size,
            columns=data.names,
            seed=self.hypothesis.seed.value,
            **others,
        )
