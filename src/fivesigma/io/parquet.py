"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fivesigma.core.arrays import Array
from fivesigma.io.source import Chunk, Kind, Source


class ParquetSource(Source):
    def __init__(self, path: Path) -> None:
        self._file = pq.ParquetFile(pa.OSFile(str(path)))
        # pandas stores an unnamed index under this name.
        fields = [f for f in self._file.schema_arrow if not f.name.startswith("__index_level_")]
        self.kinds = {field.name: _kind(field.type) for field in fields}

    def close(self) -> None:
        self._file.close(force=True)

    def chunks(self, columns: list[str]) -> Iterator[Chunk]:
        for batch in self._file.iter_batches(1 << 19, columns=columns):
            table = {name: self._array(name, batch[name]) for name in columns}
            yield table, len(batch) / self._file.metadata.num_rows

    def _array(self, name: str, column: Any) -> Array:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if self.kinds[name] == "text":
            column = column.cast(pa.string()).fill_null("")
        elif column.null_count or pa.types.is_decimal(column.type):
            column = column.cast(pa.float64(), safe=False)
        return np.asarray(column.to_numpy(zero_copy_only=False))


def _kind(datatype: Any) -> Kind:
    if pa.types.is_dictionary(datatype):
        return _kind(datatype.value_type)
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    if any(is_kind(datatype) for is_kind in numeric):
        return "number"
    return "list" if pa.types.is_nested(datatype) else "text"
