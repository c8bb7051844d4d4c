"""What a reader of one format offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal

from fivesigma.core.arrays import Array

Kind = Literal["number", "text", "list"]
# Some rows of the asked columns, and the fraction of the file that they make up.
Chunk = tuple[dict[str, Array], float]


class Source(ABC):
    kinds: dict[str, Kind]  # every column, in the file's order
    has_names = True

    @abstractmethod
    def chunks(self, columns: list[str]) -> Iterator[Chunk]: ...

    def close(self) -> None:  # noqa: B027
        """Release the file, if one is held open."""
