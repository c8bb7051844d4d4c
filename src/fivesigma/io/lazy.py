"""Files that are read a piece at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from fivesigma.core.errors import InputError
from fivesigma.core.sample import Sample
from fivesigma.io.files import PathsLike, find_files
from fivesigma.io.integers import as_variable
from fivesigma.io.reading import check_positions, listed_names, number_columns, selected_chunks


class Files:
    """A sample that stays on disk, for `stream_test`. The arguments are those of `read`."""

    def __init__(
        self,
        paths: PathsLike,
        *,
        columns: str | Sequence[str | int],
        cut: str | None = None,
        weights: str | None = None,
        drop_nonfinite: bool = False,
    ) -> None:
        # Workers may have another working directory.
        self.files = [each.absolute() for each in find_files(paths)]
        self.columns, self.cut, self.weights = tuple(listed_names(columns)), cut, weights
        self._drops = drop_nonfinite

    def pieces(self, index: int, with_numbers: bool = False) -> Iterator[Sample | int]:
        """Of one file. A number is that many events, all dropped for NaN or inf."""
        outputs = [*self.columns, *[self.weights] * (self.weights is not None)]
        with self.files[index].opened() as source:
            if index and not source.has_names:
                with self.files[0].opened() as first:
                    width = len(first.kinds)
                check_positions(source, self.files[0], width)
            numbers = number_columns(source) if with_numbers else []
            for exact, _, _ in selected_chunks(source, [*map(str, outputs), *numbers], self.cut):
                arrays = [as_variable(array) for array in exact[: len(outputs)]]
                if any(array.dtype.kind == "U" for array in arrays):
                    raise InputError("a column is text; stream_test takes numbers.")
                is_lost = self._drops and not np.all([np.isfinite(x) for x in arrays], axis=0).any()
                if is_lost or not len(arrays[0]):
                    yield len(arrays[0])
                    continue
                table = dict(zip(numbers, map(as_variable, exact[len(outputs) :]), strict=True))
                yield Sample(
                    table | dict(zip(self.columns, arrays, strict=False)),
                    columns=self.columns if numbers else None,
                    weights=arrays[-1] if self.weights else None,
                    drop_nonfinite=self._drops,
                )

    def __repr__(self) -> str:
        return f"Files({len(self.files)} files; columns {', '.join(self.columns)})"
