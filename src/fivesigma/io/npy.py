"""NumPy's .npy and .npz files. Pickles are never loaded."""

import zipfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from fivesigma.core.arrays import Array, slices
from fivesigma.core.errors import InputError
from fivesigma.io.source import Chunk, Kind, Source

_MAX_UNNAMED_COLUMNS = 10_000


class NumpySource(Source):
    """One table as an array, or an archive with an array for each column."""

    def __init__(self, place: IO[bytes] | str, member: str | None) -> None:
        self._archive: Any = None
        self._columns: dict[str, Array] = {}
        loaded = np.load(
            place, mmap_mode="r" if isinstance(place, str) else None, allow_pickle=False
        )
        if isinstance(loaded, np.ndarray):
            self._use_table(loaded)
            return
        self._archive = loaded
        headers = {name: _header(loaded.zip, name) for name in loaded.files}
        tables = [name for name, (shape, dtype) in headers.items() if len(shape) > 1 or dtype.names]
        if member is None and len(headers) == 1 and (tables or "arr_0" in headers):
            member = next(iter(headers))
        if member in headers:
            self._use_table(loaded[member])
        elif member is not None or tables:
            self.close()
            raise InputError(f"name one array as FILE:ARRAY; the arrays are: {', '.join(headers)}.")
        else:
            self.declare({name: _kind(dtype) for name, (shape, dtype) in headers.items() if shape})

    def close(self) -> None:
        if self._archive is not None:
            self._archive.close()

    def _use_table(self, table: Array) -> None:
        if table.dtype.names and table.ndim == 1:
            self._columns = {name: table[name] for name in table.dtype.names}
        elif table.ndim == 1 or (table.ndim == 2 and table.shape[1] <= _MAX_UNNAMED_COLUMNS):
            columns = table[None] if table.ndim == 1 else table.T
            self._columns = {str(index): column for index, column in enumerate(columns)}
            self.has_names = False
        else:
            raise InputError(
                f"the array has shape {table.shape}; save it as (n,) or (n, D), a row an event."
            )
        self.declare(
            {n: _kind(c.dtype) if c.ndim == 1 else "list" for n, c in self._columns.items()}
        )

    def chunks(self, columns: list[str]) -> Iterator[Chunk]:
        arrays = {name: (self._columns or self._archive)[name] for name in columns}
        lengths = {name: len(array) for name, array in arrays.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"the columns differ in length ({lengths}); select ones that match.")
        total = lengths[columns[0]]
        for part in slices(total, 1 << 20):
            table = {name: _column(array[part]) for name, array in arrays.items()}
            yield table, (part.stop - part.start) / total


def _column(values: Array) -> Array:
    if values.dtype.kind == "S":
        return np.char.decode(values, errors="backslashreplace")
    if values.dtype.kind == "M":
        return np.where(np.isnat(values), "", values.astype(str))
    return values


def _header(archive: zipfile.ZipFile, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    with archive.open(f"{name}.npy") as stream:
        is_first_version = np.lib.format.read_magic(stream) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0
            if is_first_version
            else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = read(stream)
    return shape, dtype


def _kind(dtype: np.dtype[Any]) -> Kind:
    return "number" if dtype.kind in "biuf" else "text" if dtype.kind in "SUM" else "list"
