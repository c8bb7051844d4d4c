"""What a reader of one format offers."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Literal

from fivesigma.core.arrays import Array
from fivesigma.core.names import count_name, find_name

Kind = Literal["number", "text", "list"]
# Some rows of the asked columns, and the fraction of the file that they make up. A missing number
# is NaN, and missing text is "".
Chunk = tuple[dict[str, Array], float]
# The names that lead to a column, from the outermost branch or struct.
Route = tuple[str, ...]

# What pandas and Dask call an index that has no name.
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: \d+(\.\d+)?")


class Source(ABC):
    kinds: dict[str, Kind]  # the variables, in the file's order
    readable: dict[str, Kind]  # with the indices and counts, which are read only by name
    counts: dict[str, str]  # by its name, the jagged column whose lengths each count holds
    has_names = True

    @abstractmethod
    def chunks(self, columns: list[str]) -> Iterator[Chunk]: ...

    def close(self) -> None:  # noqa: B027
        """Release the file, if one is held open."""

    def declare(
        self,
        kinds: Mapping[str, Kind],
        routes: Mapping[str, Route] | None = None,
        fractional: Collection[str] = (),
        jagged: Collection[str] = (),
    ) -> None:
        """An index with fractions counts no rows, so it is a variable."""
        self.counts = {count_name(name): name for name in jagged if count_name(name) not in kinds}
        self.readable = {**kinds, **dict.fromkeys(self.counts, "number")}
        self.kinds = {n: k for n, k in kinds.items() if n in fractional or not _INDEX.fullmatch(n)}
        self._endings: dict[str, list[str]] = defaultdict(list)
        for name, route in (routes or {}).items():
            for start in range(len(route)):
                ending = ".".join(step.rstrip(".") for step in route[start:])
                self._endings[ending].append(name)

    def meanings(self, name: str) -> list[str]:
        """The columns that a name could mean. A nested one answers to the end of its route."""
        if name in self.readable:
            return [name]
        dotted = name.replace("./", ".").replace("/", ".")
        if dotted in self._endings:
            return self._endings[dotted]
        if found := find_name(name, self.readable):
            return [found]
        return self._endings[found] if (found := find_name(dotted, self._endings)) else []

    def find(self, name: str) -> str | None:
        meanings = self.meanings(name)
        return meanings[0] if len(meanings) == 1 else None
