"""One recorded seed, and an independent stream from it for each purpose."""

import secrets
import zlib
from dataclasses import dataclass

import numpy as np

from fivesigma.core.errors import whole_number

# JSON readers hold whole numbers exactly up to 2**53.
_SEED_LIMIT = 2**53


@dataclass(frozen=True)
class Seed:
    value: int
    is_given: bool = True

    @classmethod
    def of(cls, rng: RngLike) -> Seed:
        if isinstance(rng, Seed):  # one call inside another
            return rng
        if rng is None:
            return cls(secrets.randbelow(2**32), is_given=False)
        if isinstance(rng, np.random.Generator):
            return cls(int(rng.integers(_SEED_LIMIT)))
        return cls(whole_number("rng", rng, 0))

    def generator(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(purpose.encode()), self.value])

    def numbered(self, purpose: str, *numbers: int) -> np.random.Generator:
        """For millions of streams, whose names' checksums would collide."""
        key = (zlib.crc32(purpose.encode()), *numbers)
        return np.random.default_rng(np.random.SeedSequence(self.value, spawn_key=key))

    def key(self, purpose: str) -> np.uint64:
        """The start of a counter-based stream, for compiled code."""
        return self.generator(purpose).integers(2**64, dtype=np.uint64)


RngLike = int | np.integer | np.random.Generator | Seed | None
