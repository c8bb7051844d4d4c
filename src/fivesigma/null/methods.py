"""The ways to a p-value that a user can ask for."""

from dataclasses import dataclass

from fivesigma.core.errors import InputError, positive_number, whole_number

MAX_DRAWS = 100_000_000


@dataclass(frozen=True)
class Sampled:
    n: int = 999

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", whole_number("n", self.n, 1, MAX_DRAWS))


@dataclass(frozen=True)
class Permutation(Sampled):
    """`n` random relabellings, or all of them if there are no more than that.

    Exact for any sample size. p = (1 + draws that reach T)/(1 + n), so it is never zero.
    """


@dataclass(frozen=True)
class Multiplier(Sampled):
    """`n` random flips of the signs of the events' weights: the null for weighted events."""


@dataclass(frozen=True)
class Asymptotic:
    """The large-sample null, a weighted sum of χ² variables, from the kernel's eigenvalues.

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


def check_method(method: object) -> None:
    if method is not None and not isinstance(method, Method):
        raise InputError(
            f"method={method!r} is unknown; use None, fs.Permutation(999), fs.Multiplier(999), "
            "fs.Asymptotic() or fs.Tilted()."
        )
