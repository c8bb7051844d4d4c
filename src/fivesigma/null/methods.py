"""The ways to a p-value that a user can ask for."""

import os
from dataclasses import KW_ONLY, dataclass, field
from typing import get_args

from fivesigma.core.errors import InputError, positive_number, whole_number

MAX_DRAWS = 100_000_000


@dataclass(frozen=True)
class Sampled:
    n: int = 999
    _: KW_ONLY
    checkpoint: str | os.PathLike[str] | None = field(default=None, repr=False)
    shard: tuple[int, int] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", whole_number("n", self.n, 1, MAX_DRAWS))
        if self.checkpoint is not None and not isinstance(self.checkpoint, str | os.PathLike):
            raise InputError(f"checkpoint={self.checkpoint!r} must be the path of a file.")
        if self.shard is None:
            return
        if not isinstance(self.shard, tuple | list) or len(self.shard) != 2:
            raise InputError(f"shard={self.shard!r} must be (K, N), for job K of N.")
        count = whole_number("the number of shards", self.shard[1], 1, 100_000)
        object.__setattr__(self, "shard", (whole_number("shard", self.shard[0], 1, count), count))
        if self.checkpoint is None:
            raise InputError("a shard needs a file of its own to save to; give checkpoint too.")


@dataclass(frozen=True)
class Permutation(Sampled):
    """`n` random relabellings, or all of them if there are no more than that.

    Exact for any sample size. p = (1 + draws that reach T)/(1 + n), so it is never zero.
    With `checkpoint`, a file, a run that was killed resumes, and a finished one can be extended.
    `shard=(K, N)` does the Kth of N parts, for `fs.merge` to join.
    """


@dataclass(frozen=True)
class Multiplier(Sampled):
    """`n` random flips of the signs of the events' weights: the null for weighted events."""


@dataclass(frozen=True)
class Toys(Sampled):
    """`n` experiments generated from the model, each fitted and tested as the data were.

    `checkpoint` and `shard` are those of `Permutation`.
    """


@dataclass(frozen=True)
class Asymptotic:
    """The large-sample null: for two samples, a weighted sum of χ² variables.

    The result's error and notes say so if the events are too few for it.
    """


@dataclass(frozen=True)
class Tilted:
    """The resampling p-value itself, to a relative error of `rel_error`, however small it is.

    Uses importance sampling, or multilevel splitting where that is poor. Past 10σ it gives a bound.
    """

    rel_error: float = 0.1

    def __post_init__(self) -> None:
        if not 0.001 <= positive_number("rel_error", self.rel_error) <= 1:
            raise InputError(f"rel_error={self.rel_error!r} is out of range; give 0.001 to 1.")


Method = Permutation | Multiplier | Asymptotic | Tilted


def check_method(method: object, allowed: tuple[type, ...] = get_args(Method)) -> None:
    if method is not None and not isinstance(method, allowed):
        names = ", ".join(f"fs.{kind.__name__}()" for kind in allowed)
        raise InputError(f"method={method!r} does not apply here; use {names} or None.")
